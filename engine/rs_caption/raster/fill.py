"""Fills the part of a chip that has no imagery. Black or a flat colour there would be captioned as water."""

import numpy as np
from numpy.typing import NDArray

from .pixels import Mask

_MOST_FOLDS = 24


def fill_gaps(pixels: NDArray[np.uint8], valid: Mask) -> NDArray[np.uint8]:
    """Unfolds the imagery across its edges like a mirror, which keeps its texture and adds nothing new."""
    if valid.all():
        return pixels
    sources = np.arange(valid.size, dtype=np.int32).reshape(valid.shape)
    known = valid.copy()
    for fold in range(_MOST_FOLDS):
        if known.all():
            break
        _fold(*((sources.T, known.T) if fold % 2 else (sources, known)))
    return pixels.reshape(-1, 3)[np.where(known, sources, valid.argmax())]


def _fold(sources: NDArray[np.int32], known: Mask) -> None:
    """Mirrors each row's known pixels about the nearest edge, as far as they reach."""
    width = known.shape[1]
    open_rows = np.flatnonzero(known.any(axis=1) & ~known.all(axis=1))
    have, columns = known[open_rows], np.arange(width, dtype=np.int16)
    before = np.maximum.accumulate(np.where(have, columns, -2 * width), axis=1)
    after = np.minimum.accumulate(np.where(have, columns, 3 * width)[:, ::-1], axis=1)[:, ::-1]
    mirrored = np.where(columns - before <= after - columns, 2 * before + 1, 2 * after - 1) - columns
    row, column = np.nonzero(~have & (mirrored >= 0) & (mirrored < width))
    row, origin = open_rows[row], mirrored[row, column]
    usable = known[row, origin]
    row, column, origin = row[usable], column[usable], origin[usable]
    sources[row, column], known[row, column] = sources[row, origin], True
