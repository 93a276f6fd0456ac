"""Images that are files."""

import hashlib
import os
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from rs_caption.errors import InputError
from rs_caption.model import pictures
from rs_caption.model.chips import Chip
from rs_caption.training.data.image import Entry

MAX_INDEX_BYTES = 400_000_000
LONGEST_SIDE = 1024
_NAMES_TRIED = 40


def read_index(path: Path) -> bytes:
    """The file that lists a data set's images and captions."""
    try:
        if path.stat().st_size > MAX_INDEX_BYTES:
            raise InputError(
                f"{path} is over {MAX_INDEX_BYTES // 10**6} MB, which is too large for a list of captions."
            )
        return path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. Name a data set's folder or file."
        ) from error


def folder_holding(names: Sequence[str], candidates: Iterable[Path]) -> Path:
    """The one with most of the files. Where none has any, the first that exists, for the message."""
    candidates = list(candidates)
    tried = names[:: max(1, len(names) // _NAMES_TRIED)]
    return max(
        [*filter(Path.is_dir, candidates)] or candidates[:1],
        key=lambda folder: sum(os.path.isfile(folder / name) for name in tried),  # noqa: PTH113
    )


def file_entry(folder: Path, name: str, image_id: int, group: str) -> Entry:
    # Not pathlib, which would take most of the time on a large data set.
    path = os.path.join(folder, name)  # noqa: PTH118
    try:
        status = os.stat(path)  # noqa: PTH116
        facts = os.path.abspath(path), status.st_size, status.st_mtime_ns  # noqa: PTH100
        key = hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
    except (OSError, ValueError):
        key = f"missing {path!a}"
    return Entry(path, key, partial(_read, path), image_id, group)


def _read(name: str) -> Chip:
    path = Path(name)
    if not os.path.isfile(path):  # noqa: PTH113
        raise InputError(f"{name}: there is no such file.")
    if not (pictures.is_photo(path) or pictures.is_plain_tiff(path)):
        from rs_caption import raster  # GDAL is slow to import, and no published set needs it

        return raster.read_picture(path).pixels
    image = Image.fromarray(pictures.read_picture(path))
    image.thumbnail((LONGEST_SIDE, LONGEST_SIDE))  # callers hold many at once
    return np.asarray(image)
