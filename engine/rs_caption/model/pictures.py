"""Ordinary pictures, with no place on the map, as chips."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from rs_caption.errors import InputError
from rs_caption.model.chips import Chip

MAX_PIXELS = 80_000_000
DEEP_MODES = ("I", "F")  # and I;16: one channel of more than eight bits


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
