"""Splits a plane into belts, running west to east, in each of which all tiles have one size in map units."""

import math
from dataclasses import dataclass

import numpy as np

from .geometry import Bounds, ground_axes, parse_crs, unit_m, world_width
from .plane import Plane

_SCALE_DRIFT = 0.005
_SCALE_SAMPLE_M = 2000
_SNAP = 0.003


@dataclass(frozen=True)
class Steps:
    """Intervals along one axis, measured from the grid's origin."""

    start: float
    size: float
    step: float
    count: int

    def touching(self, low: float, high: float, margin: float) -> range:
        """Those that reach into low..high by more than `margin`."""
        first = math.floor((low + margin - self.start - self.size) / self.step) + 1
        last = math.ceil((high - margin - self.start) / self.step)
        return range(max(first, 0), min(last, self.count))

    def nearest(self, position: float) -> int:
        return min(max(round((position - self.start - self.size / 2) / self.step), 0), self.count - 1)


@dataclass(frozen=True)
class Belt:
    first_row: int
    across: Steps
    down: Steps
    margin: float
    """A tile that something enters by less than this share of its side only touches it."""

    def bounds(self, frame: Bounds, row: int, column: int) -> Bounds:
        left = frame[0] + column * self.across.step
        top = frame[3] - self.down.start - (row - self.first_row) * self.down.step
        return left, top - self.down.size, left + self.across.size, top


def lay_belts(plane: Plane, side_m: float, overlap: float, pixel_m: float) -> list[Belt]:
    left, bottom, right, top = plane.frame
    height, margin = top - bottom, min(0.001, 0.4 * pixel_m / side_m) if plane.pixel else 0.0001
    depths = np.linspace(0, height, min(2 + math.ceil(height * unit_m(plane.crs) / _SCALE_SAMPLE_M), 20_000))
    ys = top - depths
    if parse_crs(plane.crs).is_geographic and (turn := world_width(plane.crs)):
        ys = ys.clip(-turn / 4 * 0.9999, turn / 4 * 0.9999)
    scales = np.stack(ground_axes(np.column_stack([np.full_like(ys, (left + right) / 2), ys]), plane.crs)[:2])
    pixel_x, pixel_y = plane.pixel or (None, None)
    belts: list[Belt] = []
    depth, row = 0.0, 0
    while True:
        here = np.array([np.interp(depth, depths, scale) for scale in scales])
        drifted = (np.abs(scales / here[:, None] - 1).max(axis=0) > _SCALE_DRIFT) & (depths > depth)
        end = depths[drifted.argmax() - 1] if drifted.any() else height
        end = max(end, depth + side_m / here[1])
        x_scale, y_scale = (float(np.interp((depth + end) / 2, depths, scale)) for scale in scales)
        across = _steps(0.0, right - left, side_m / x_scale, overlap, pixel_x, margin)
        down = _steps(depth, height, side_m / y_scale, overlap, pixel_y, margin)
        rows = max(1, math.floor((end - depth) / down.step))
        if end >= height or rows >= down.count:
            return [*belts, Belt(row, across, down, margin)]
        belts.append(Belt(row, across, Steps(depth, down.size, down.step, rows), margin))
        depth, row = depth + rows * down.step, row + rows


def _steps(
    start: float, end: float, size: float, overlap: float, pixel: float | None, margin: float
) -> Steps:
    """Tiles end on whole pixels where that hardly changes their size: no slivers, and no needless blur."""
    step = size * (1 - overlap)
    if pixel and abs(round(size / pixel) * pixel / size - 1) <= _SNAP:
        size = round(size / pixel) * pixel
        step = max(1, round(size * (1 - overlap) / pixel)) * pixel
    return Steps(start, size, step, max(0, math.ceil((end - start - size * (1 + margin)) / step)) + 1)
