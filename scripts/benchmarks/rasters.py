"""Compressed test rasters of any size, filled by repeating one picture."""

import math
from pathlib import Path

import numpy as np
import rasterio
from numpy.typing import NDArray
from PIL import Image
from rasterio.transform import from_origin
from rasterio.windows import Window

Picture = NDArray[np.uint8]
"""(3, height, width)"""

TILE = 224
_ROWS_AT_ONCE = 256


def load_picture(path: Path | None) -> Picture:
    if path:
        with rasterio.open(path) as dataset:
            return dataset.read((1, 2, 3), window=Window(0, 0, 4096, 4096))
    chance = np.random.default_rng(0)
    fields = Image.fromarray(chance.integers(50, 190, (16, 16, 3), np.uint8))
    pixels = np.asarray(fields.resize((1500, 1500), Image.Resampling.NEAREST))
    return (pixels + chance.integers(0, 24, pixels.shape, np.uint8)).transpose(2, 0, 1)


def write_raster(path: Path, picture: Picture, tiles: int, *, is_tiled: bool = True, number: int = 0) -> Path:
    """About square, with at least that many tiles. Each `number` has a place and pixels of its own."""
    rows = next(rows for rows in range(math.isqrt(tiles), 0, -1) if -tiles % rows <= tiles // 100)
    height, width = rows * TILE, math.ceil(tiles / rows) * TILE
    place = from_origin(480_000 + number % 50 * width / 2, 5_000_000 - number // 50 * height / 2, 0.5, 0.5)
    profile = {"crs": "EPSG:32633", "transform": place, "compress": "deflate", "zlevel": 1, "tiled": is_tiled}
    picture, copies = np.roll(picture, -number * 97, 2), math.ceil(width / picture.shape[2])
    path.parent.mkdir(exist_ok=True)
    with rasterio.open(
        path,
        "w",
        "GTiff",
        width,
        height,
        3,
        dtype="uint8",
        bigtiff="if_safer",
        num_threads="all_cpus",
        **profile,
    ) as out:
        for top in range(0, height, _ROWS_AT_ONCE):
            lines = (np.arange(top, min(top + _ROWS_AT_ONCE, height)) + number * 53) % picture.shape[1]
            band = np.tile(picture[:, lines], copies)[..., :width]
            out.write(band, window=Window(0, top, width, len(lines)))
    return path
