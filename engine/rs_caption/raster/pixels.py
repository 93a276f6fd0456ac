"""Reads a window's values together with the mask that the file declares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from rasterio.io import DatasetReader
from rasterio.windows import Window

from .storage import Storage

Values = NDArray[Any]
"""Bands first: one for grey, or red, green and blue."""
Mask = NDArray[np.bool_]

_LOWEST_MEASUREMENT = -9000  # -9999, -32768 and the like mean "no data" even where nothing says so


def read_values(dataset: DatasetReader, storage: Storage, window: Window) -> tuple[Values, Mask]:
    indexes = list(storage.bands.indexes)
    values = dataset.read(indexes, window=window)
    valid = _differs_from_nodata(values, storage.nodata)
    if storage.has_mask:
        valid &= dataset.read_masks(indexes[0], window=window) > 0
    if values.dtype.kind != "u":
        valid &= (np.isfinite(values) & (values > np.float32(_LOWEST_MEASUREMENT))).all(axis=0)
    if storage.palette is not None:
        colours = storage.palette.take(values[0].astype(np.intp), axis=1, mode="clip")
        return colours[:3], valid & (colours[3] > 0)
    return values, valid


def _differs_from_nodata(values: Values, nodata: float | None) -> Mask:
    if nodata is None:
        return np.ones(values.shape[1:], bool)
    with np.errstate(over="ignore"):
        differs = values != nodata
    # Deep shadow has 0 in one band and a bright roof 255, but 65535 in one band is a gap.
    return differs.any(axis=0) if nodata == 0 or values.dtype == np.uint8 else differs.all(axis=0)
