"""Reads any mix of data sets."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rs_caption.model.pictures import read_picture
from rs_caption.training.data.image import CaptionedImage
from rs_caption.training.data.splits import shuffled_splits
from rs_caption.training.datasets import read_dataset


def read_data(
    locations: Sequence[Path],
    protocol: str = "official",
    report: Callable[[str, int, int], None] | None = None,
) -> list[CaptionedImage]:
    images = []
    for location in locations:
        listed = read_dataset(location)
        splits = [image.split for image in listed]
        if protocol == "random":
            splits = shuffled_splits([image.path.stem for image in listed])
        for place, (image, split) in enumerate(zip(listed, splits, strict=True)):
            read = partial(read_picture, image.path)
            name = str(image.path)
            images.append(CaptionedImage(name, file_key(name), place, split, image.captions, None, read))
    return images


def uncorrected_tiles(locations: Sequence[Path], count: int) -> list[CaptionedImage]:
    return []


def file_key(path: str) -> str:
    status = os.stat(path)  # noqa: PTH116
    facts = os.path.abspath(path), status.st_size, status.st_mtime_ns
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:24]
