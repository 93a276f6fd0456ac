"""Reads many windows of one sheet in one pass, a page at a time.

A pixel of a patch is the mean of a fixed square of stored pixels, so it is the same whatever is read with it.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from rasterio.io import DatasetReader
from rasterio.windows import Window

from .look import Look
from .masking import read_imagery
from .storage import Storage

Box = tuple[int, int, int, int]
"""Left, top, right and bottom."""
Patch = NDArray[np.uint8]
"""Red, green and blue, each multiplied by alpha, and then alpha: (4, height, width)."""

_PAGE_PIXELS = 1 << 20
_PAGE_SIDE = 1024


class Level(NamedTuple):
    overview: int | None
    reduction: int
    """How many of the overview's pixels are then averaged, each way."""


def choose_level(storage: Storage, shrink: float) -> Level:
    """The coarsest level that is still as fine as a chip, whose pixel spans `shrink` of the raster's."""
    shrink *= 1.01
    fitting = [(factor, index) for index, factor in enumerate(storage.overviews) if factor <= shrink]
    factor, overview = max(fitting) if fitting else (1, None)
    return Level(overview, max(1, int(shrink / factor)))


def read_patches(
    dataset: DatasetReader, storage: Storage, look: Look, reduction: int, boxes: Sequence[Box]
) -> list[Patch]:
    """Boxes are in reduced pixels and may pass the edge."""
    width, height = math.ceil(dataset.width / reduction), math.ceil(dataset.height / reduction)
    page_width = page_height = max(1, _PAGE_SIDE // reduction)
    if storage.is_striped:
        page_width = max(1, min(width, _PAGE_PIXELS // reduction**2))
        page_height = max(1, _PAGE_PIXELS // reduction**2 // page_width)
    pages: dict[tuple[int, int], dict[int, Box]] = defaultdict(dict)
    for index, box in enumerate(boxes):
        left, top, right, bottom = _overlap(box, (0, 0, width, height))
        if left < right and top < bottom:
            rows = range(top - top % page_height, bottom, page_height)
            for y, x in product(rows, range(left - left % page_width, right, page_width)):
                pages[y, x][index] = _overlap(
                    (left, top, right, bottom), (x, y, x + page_width, y + page_height)
                )
    patches = [np.zeros((4, bottom - top, right - left), np.uint8) for left, top, right, bottom in boxes]
    for _, parts in sorted(pages.items()):
        lefts, tops, rights, bottoms = zip(*parts.values(), strict=True)
        page = min(lefts), min(tops), max(rights), max(bottoms)
        colours, alpha = _read_page(dataset, storage, look, reduction, page)
        for index, part in parts.items():
            target = _view(patches[index], boxes[index], part)
            target[:3], target[3:] = _view(colours, page, part), _view(alpha, page, part)
    return patches


def _overlap(one: Box, other: Box) -> Box:
    return max(one[0], other[0]), max(one[1], other[1]), min(one[2], other[2]), min(one[3], other[3])


def _view(patch: Patch, box: Box, part: Box) -> Patch:
    """Of a patch that fills the box."""
    return patch[:, part[1] - box[1] : part[3] - box[1], part[0] - box[0] : part[2] - box[0]]


def _read_page(
    dataset: DatasetReader, storage: Storage, look: Look, reduction: int, box: Box
) -> tuple[Patch, Patch]:
    """Its colours, and its alpha."""
    left, top, right, bottom = (edge * reduction for edge in box)
    window = Window.from_slices((top, min(bottom, dataset.height)), (left, min(right, dataset.width)))
    values, valid = read_imagery(dataset, storage, window)
    colours = look.colours(values)
    if not valid.all():
        colours = colours * valid
    factor = min(reduction, max(valid.shape))
    return _reduced(colours, factor), _reduced(valid[None].view(np.uint8) * np.uint8(255), factor)


def _reduced(planes: Patch, factor: int) -> Patch:
    if factor == 1:
        return planes
    return np.stack([np.asarray(Image.fromarray(plane).reduce(factor)) for plane in planes])
