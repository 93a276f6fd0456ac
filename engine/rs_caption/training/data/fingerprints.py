"""A few bytes that know a picture again after it was renamed, resized or saved in another format."""

import hashlib
import json
import os
import sqlite3
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import PurePath

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from tqdm import tqdm

from rs_caption.cache import cache_folder
from rs_caption.errors import InputError
from rs_caption.model.chips import Chip
from rs_caption.training.data.image import CaptionedImage
from rs_caption.training.progress import Report

FINGERPRINT = np.dtype([("colour", np.uint8, 3), ("pattern", np.uint8, 18), ("name", "S3")])
"""The mean colour; the signs of the 12 by 12 coarsest cosines; a hash of the file's name, less its suffix."""

_SIDE = 32
_COSINES = np.cos(np.pi * np.outer(np.arange(1, 13), np.arange(_SIDE) + 0.5) / _SIDE) / 4
_LEAST_CONTRAST = 2.0
# Compression flips up to a dozen signs. Different pictures of RSICD and UCM are 15 or more apart.
_MOST_FLIPPED, _MOST_COLOUR_SHIFT = 12, 4
_IMAGES_AT_ONCE = 256
_STAGE = "Checking images"


def fingerprint(chip: Chip, name: str) -> bytes:
    image, path = Image.fromarray(chip), PurePath(name)
    grey = image.convert("L").convert("F").resize((_SIDE, _SIDE), Image.Resampling.BOX)
    weights = _COSINES @ np.asarray(grey) @ _COSINES.T
    pattern = np.packbits(weights > 0).tobytes()
    if np.median(np.abs(weights)) < _LEAST_CONTRAST:
        # All calm water looks alike, so a plain picture is known only by its name and exact pixels.
        pattern = _hash(_hash(path.name) + chip.tobytes())[: len(pattern)]
    return image.reduce(image.size).tobytes() + pattern + _hash(path.stem.casefold())[:3]


def alike(one: np.void, others: NDArray[np.void]) -> NDArray[np.void]:
    """Those of `others`, which are in order of redness, that are the same picture."""
    colour = one["colour"].astype(np.int16)
    ends = np.clip(colour[0] + [-_MOST_COLOUR_SHIFT, _MOST_COLOUR_SHIFT], 0, 255).astype(np.uint8)
    reds = others["colour"][:, 0]
    near = others[reds.searchsorted(ends[0]) : reds.searchsorted(ends[1], "right")]
    near = near[np.abs(near["colour"] - colour).max(axis=1) <= _MOST_COLOUR_SHIFT]
    return near[np.bitwise_count(near["pattern"] ^ one["pattern"]).sum(axis=1) <= _MOST_FLIPPED]


def fingerprints_of(
    images: Sequence[CaptionedImage], report: Report | None = None
) -> dict[str, bytes | InputError]:
    """By key. An image is read whole, and only the first time; one that cannot be gives its error."""
    with closing(sqlite3.connect(cache_folder("fingerprints") / "1.sqlite", timeout=60)) as cache:
        cache.execute("CREATE TABLE IF NOT EXISTS prints (key TEXT PRIMARY KEY, print BLOB) WITHOUT ROWID")
        query = "SELECT key, print FROM prints WHERE key IN (SELECT value FROM json_each(?))"
        found = dict(cache.execute(query, [json.dumps([image.key for image in images])]))
        new = [image for image in images if image.key not in found]
        bar = tqdm(desc=_STAGE, total=len(new), leave=False, delay=1, disable=True if report else None)
        with bar, ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
            for start in range(0, len(new), _IMAGES_AT_ONCE):
                batch = new[start : start + _IMAGES_AT_ONCE]
                done = dict(pool.map(_attempt, batch))
                with cache:
                    sound = [row for row in done.items() if isinstance(row[1], bytes)]
                    cache.executemany("REPLACE INTO prints VALUES (?, ?)", sound)
                found |= done
                bar.update(len(batch))
                if report:
                    report(_STAGE, start + len(batch), len(new))
    return found


def _attempt(image: CaptionedImage) -> tuple[str, bytes | InputError]:
    try:
        return image.key, fingerprint(image.read(), image.name)
    except InputError as error:
        return image.key, InputError(str(error))  # without its traceback, which holds pixels


def _hash(content: str | bytes) -> bytes:
    return hashlib.sha256(
        content if isinstance(content, bytes) else content.encode(errors="replace")
    ).digest()
