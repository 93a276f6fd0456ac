"""A chip in the making: sheets are painted on it one by one."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import shapely
from affine import Affine
from numpy.typing import NDArray
from rasterio.features import geometry_mask
from shapely.geometry.base import BaseGeometry

from .fill import fill_gaps
from .pixels import Mask
from .scene import Scene
from .tiles import Tile

_OPAQUE_ENOUGH = 128


@dataclass(frozen=True, eq=False)
class Chip:
    tile: Tile
    pixels: NDArray[np.uint8]
    """(size, size, 3), red first and north up."""
    geometry: BaseGeometry
    """The tile cut to the scene, in the scene's CRS."""
    square: BaseGeometry
    """The ground that the pixels show."""
    valid_share: float
    """Of `geometry`, or of the feature that the tile was made for."""
    source: str
    datetime: datetime | None

    @property
    def resolution_m(self) -> float:
        return self.tile.resolution_m


class Canvas:
    def __init__(self, scene: Scene, tile: Tile) -> None:
        self.scene, self.tile = scene, tile
        self.bounds = scene.plane.slide_inside(tile.bounds)
        self._outline = scene.plane.cut(tile.bounds)
        self._rgba: NDArray[np.uint8] | None = None
        self._coverage = np.zeros((tile.size, tile.size), np.uint16)
        self._source: tuple[str, datetime | None] = scene.name, None
        self._most_painted = 0

    @property
    def is_full(self) -> bool:
        return bool(self._coverage.min() >= 255)

    def paint(self, rgba: NDArray[np.uint8], source: str, taken: datetime | None) -> None:
        """Under what is there already."""
        shows = rgba[..., 3] > (0 if self._rgba is None else self._rgba[..., 3])
        self._coverage = np.minimum(self._coverage + rgba[..., 3], 255)
        if self._rgba is None:
            self._rgba = rgba
        else:
            self._rgba[shows] = rgba[shows]
        painted = int(np.count_nonzero(shows))
        if painted > self._most_painted:
            self._most_painted, self._source = painted, (source, taken)

    def finish(self) -> Chip | None:
        """None if the tile has no imagery."""
        if self._rgba is None or self._outline.is_empty:
            return None
        valid, shape = self._coverage >= _OPAQUE_ENOUGH, self.tile.shape
        pixels, share = np.ascontiguousarray(self._rgba[..., :3]), 1.0
        if not valid.all():
            share = self._share(valid, self._outline if shape is None else shape & self._outline)
            if share == 0:
                return None
            pixels = fill_gaps(pixels, valid)
        if shape is not None and shape.area > 0:
            share *= min(1.0, (shape & self._outline).area / shape.area)
        geometry, square = map(self.scene.from_plane, (self._outline, shapely.box(*self.bounds)))
        return Chip(self.tile, pixels, geometry, square, max(round(share, 4), 0.0001), *self._source)

    def _share(self, valid: Mask, shape: BaseGeometry) -> float:
        if shape.is_empty:
            return 0.0
        left, bottom, right, top = self.bounds
        middles = (np.arange(self.tile.size) + 0.5) / self.tile.size
        xs, ys = left + middles * (right - left), top - middles * (top - bottom)
        west, south, east, north = shape.bounds
        inside = ((ys > south) & (ys < north))[:, None] & (xs > west) & (xs < east)
        if inside.any() and not shape.equals(shape.envelope):
            transform = Affine(xs[1] - xs[0], 0, left, 0, ys[1] - ys[0], top)
            inside = geometry_mask([shape], valid.shape, transform, invert=True)
        if not inside.any():  # a point, or a sliver between the pixels' middles
            points = shapely.get_coordinates(shape.segmentize((right - left) / self.tile.size))
            inside[np.abs(ys - points[:, 1:]).argmin(axis=1), np.abs(xs - points[:, :1]).argmin(axis=1)] = (
                True
            )
        return float(valid[inside].mean())
