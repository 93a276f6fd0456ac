"""Ordinary pictures, with no place on the map, as chips."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rs_caption.errors import InputError
from rs_caption.model.chips import Chip

MAX_PIXELS = 80_000_000
DEEP_MODES = ("I", "F")  # and I;16: one channel of more than eight bits
PHOTO_SUFFIXES = {".avif", ".bmp", ".gif", ".jfif", ".jpeg", ".jpg", ".png", ".webp"}
_BITS_TAG, _GEOTIFF_TAG = 258, 34735


def is_ordinary(path: Path) -> bool:
    """Whether `read_picture` shows it rightly. A raster's bands, bit depth and mask need GDAL."""
    if path.suffix.lower() in PHOTO_SUFFIXES:
        return True
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=["TIFF"]) as stored:
            tags = stored.tag_v2  # type: ignore[attr-defined]
            is_small = stored.width * stored.height <= MAX_PIXELS
            return is_small and _GEOTIFF_TAG not in tags and max(tags.get(_BITS_TAG, (1,))) <= 8
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def read_picture(path: Path) -> Chip:
    """Upright and in RGB, with transparent parts white, as a viewer shows it."""
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as stored:
            if stored.width * stored.height > MAX_PIXELS:
                raise Image.DecompressionBombError
            image = ImageOps.exif_transpose(stored)
    except Image.DecompressionBombError:
        raise InputError(
            f"{path} has over {MAX_PIXELS:,} pixels. Use `rs-caption caption`, which cuts it into tiles."
        ) from None
    except UnidentifiedImageError:
        raise InputError(
            f"{path} is not a picture such as PNG, JPEG or 8-bit TIFF. For rasters, use `rs-caption caption`."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', None) or error}.") from error
    if image.mode.startswith(DEEP_MODES):
        image = _stretched(image)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert("RGB"))


def _stretched(image: Image.Image) -> Image.Image:
    values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
    white = max(float(np.percentile(values, 99.5)), 1e-6)
    return Image.fromarray((255 * np.clip(values / white, 0, 1)).astype(np.uint8))
