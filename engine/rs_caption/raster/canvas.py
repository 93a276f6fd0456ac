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
from .geometry import Bounds, Floats
from .pixels import Mask
from .resample import lattice
from .scene import Scene
from .tiles import Tile
from .turning import outline_of

_OPAQUE_ENOUGH = 128


@dataclass(frozen=True, eq=False)
class Chip:
    tile: Tile
    pixels: NDArray[np.uint8]
    """(size, size, 3), red first. North is up, within 45 degrees where the tile is turned."""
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
    def __init__(self, scene: Scene, tile: Tile, bounds: Bounds) -> None:
        self.scene, self.tile = scene, tile
        self.bounds = outline_of(tile.turned).bounds if tile.turned else scene.plane.slide_inside(bounds)
        self._rgba = np.zeros((4, 1, 1), np.uint8)  # until it is painted on
        self._coverage = self._rgba[3]
        self._source: tuple[str, datetime | None] = scene.name, None
        self._most_painted = 0

    @property
    def is_full(self) -> bool:
        return bool(self._coverage.min() >= 255)

    @property
    def valid(self) -> Mask:
        return self._coverage >= _OPAQUE_ENOUGH

    @property
    def square(self) -> BaseGeometry:
        return outline_of(self.tile.turned) if self.tile.turned else shapely.box(*self.bounds)

    def lattice(self, curved: bool) -> Floats:
        """Points of the chip, on the plane."""
        if not self.tile.turned:
            return lattice(self.bounds, curved)
        matrix = np.reshape(self.tile.turned[:6], (2, 3))
        return lattice((0, 1, 1, 0), curved) @ matrix[:, :2].T + matrix[:, 2]

    def paint(self, rgba: NDArray[np.uint8], source: str, taken: datetime | None) -> None:
        """Under what is there already. `rgba` is (4, size, size)."""
        shows = rgba[3] > self._rgba[3]
        if self._most_painted:
            self._coverage = self._coverage + np.minimum(rgba[3], 255 - self._coverage)
            self._rgba = np.where(shows, rgba, self._rgba)
        else:
            self._rgba, self._coverage = rgba, rgba[3]
        painted = int(np.count_nonzero(shows))
        if painted > self._most_painted:
            self._most_painted, self._source = painted, (source, taken)

    def towards_imagery(self) -> "Canvas | None":
        """For a tile that is mostly collar: a canvas that holds its imagery and more of what adjoins it."""
        valid = self.valid
        if self.tile.shape is not None or not 0 < np.count_nonzero(valid) < valid.size / 2:
            return None
        left, bottom, right, top = self.bounds
        east = _lean(valid) * (right - left)
        south = _lean(valid.T) * (top - bottom)
        moved = Canvas(self.scene, self.tile, (left + east, bottom - south, right + east, top - south))
        return moved if east or south else None

    def finish(self, other: "Canvas | None") -> Chip | None:
        """None if the tile has no imagery. The pixels come from the other canvas if it has more."""
        valid, shape = self.valid, self.tile.shape
        if not valid.any() or (outline := self.scene.plane.cut(self.tile.bounds)).is_empty:
            return None
        inside = outline if shape is None else shape & outline
        share = 1.0 if valid.all() else self._share(valid, inside)
        if share == 0:
            return None
        if shape is not None and shape.area > 0:
            share *= min(1.0, inside.area / shape.area)
        shown = other if other and other.valid.sum() > valid.sum() else self
        pixels = fill_gaps(np.stack(list(shown._rgba[:3]), axis=-1), shown.valid)
        geometry, square = map(self.scene.from_plane, (outline, shown.square))
        return Chip(self.tile, pixels, geometry, square, max(round(share, 4), 0.0001), *self._source)

    def _share(self, valid: Mask, shape: BaseGeometry) -> float:
        if shape.is_empty:
            return 0.0
        left, bottom, right, top = self.bounds
        width, height = (right - left) / self.tile.size, (top - bottom) / self.tile.size
        transform = Affine(width, 0, left, 0, -height, top)
        if self.tile.turned:
            transform = self.tile.turned @ Affine.scale(1 / self.tile.size)
        inside = geometry_mask([shape], valid.shape, transform, invert=True)
        if not inside.any():  # a sliver between the pixels' middles
            inside = geometry_mask([shape.buffer(max(width, height))], valid.shape, transform, invert=True)
        return float(valid[inside].mean())


def _lean(valid: Mask) -> float:
    """The share of a side to move by, so that imagery at one end comes to the other."""
    occupied = valid.max(axis=0)
    first, last = np.flatnonzero(occupied)[[0, -1]].tolist()
    if occupied[0] == occupied[-1]:
        return 0.0
    return (first if occupied[-1] else last + 1 - len(occupied)) / len(occupied)
