"""Splits a plane into belts, running west to east, in each of which all tiles have one size in map units."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from .geometry import Bounds, Floats, ground_axes, parse_crs, unit_m, world_width
from .plane import Plane

_SCALE_DRIFT = 0.005
_SCALE_SAMPLE_M = 2000
_SNAP = 0.003


@dataclass(frozen=True)
class Steps:
    """Numbered intervals along one axis, in map units east or south of the grid's origin."""

    start: float
    size: float
    step: float
    numbers: range

    @property
    def end(self) -> float:
        """Where one more would start."""
        return self.start + len(self.numbers) * self.step

    def position(self, number: int) -> float:
        return self.start + (number - self.numbers.start) * self.step

    def touching(self, low: float, high: float, margin: float) -> range:
        """Those that reach into low..high by more than `margin` of their size."""
        first = math.floor((low - self.start - self.size * (1 - margin)) / self.step) + 1
        last = math.ceil((high - self.start - self.size * margin) / self.step)
        return self.numbers[max(first, 0) : max(last, 0)]

    def nearest(self, position: float) -> int:
        index = round((position - self.start - self.size / 2) / self.step)
        return self.numbers[min(max(index, 0), len(self.numbers) - 1)]


@dataclass(frozen=True)
class Belt:
    across: Steps
    down: Steps

    def bounds(self, frame: Bounds, row: int, column: int) -> Bounds:
        left, top = frame[0] + self.across.position(column), frame[3] - self.down.position(row)
        return left, top - self.down.size, left + self.across.size, top


@dataclass(frozen=True)
class Layout:
    plane: Plane
    side_m: float
    overlap: float
    margin: float
    """A tile that something enters by less than this share of its side only touches it."""

    @lru_cache(maxsize=8)  # noqa: B019 (the world has a thousand belts, and each click asks for them)
    def belts(self) -> list[Belt]:
        """From north to south. Those in the frame stay the same when a mosaic outgrows it."""
        _, bottom, _, top = self.plane.frame
        _, south, _, north = self.plane.footprint.bounds
        belts: list[Belt] = []

        def add(belt: Belt, start: float, first_row: int, index: int) -> None:
            rows = range(first_row, first_row + len(belt.down.numbers))
            belts.insert(index, replace(belt, down=replace(belt.down, start=start, numbers=rows)))

        for belt in self._lay(top, bottom):
            add(belt, belt.down.start, belt.down.numbers.start, len(belts))
        if south < bottom and top - belts[-1].down.end > south:
            for belt in self._lay(top - belts[-1].down.end, south):
                add(belt, belts[-1].down.end, belts[-1].down.numbers.stop, len(belts))
        if north > top:
            for belt in self._lay(top, north + self.overlap * belts[0].down.size):
                first, rows = belts[0].down, len(belt.down.numbers)
                add(belt, first.start - rows * belt.down.step, first.numbers.start - rows, 0)
        return belts

    def _lay(self, from_y: float, to_y: float) -> Iterator[Belt]:
        length = abs(to_y - from_y)
        samples = min(2 + math.ceil(length * unit_m(self.plane.crs) / _SCALE_SAMPLE_M), 20_000)
        depths, scales = np.linspace(0, length, samples), self._scales(np.linspace(from_y, to_y, samples))
        drifts = np.append(0, np.abs(np.diff(np.log(scales))).max(axis=0).cumsum())
        depth, row = 0.0, 0
        while True:
            end = float(np.interp(np.interp(depth, depths, drifts) + _SCALE_DRIFT, drifts, depths))
            end = max(end, depth + self.side_m / float(np.interp(depth, depths, scales[1])))
            x_scale, y_scale = (float(np.interp((depth + end) / 2, depths, scale)) for scale in scales)
            size, step = self._size_and_step(y_scale, axis=1)
            needed = self._count(length - depth, size, step)
            rows = needed if end >= length else min(needed, max(1, math.floor((end - depth) / step)))
            yield Belt(self._columns(x_scale), Steps(depth, size, step, range(row, row + rows)))
            if rows == needed:
                return
            depth, row = depth + rows * step, row + rows

    def _scales(self, ys: Floats) -> Floats:
        crs, (left, _, right, _) = self.plane.crs, self.plane.frame
        if parse_crs(crs).is_geographic and (turn := world_width(crs)):
            ys = ys.clip(-turn / 4 * 0.9999, turn / 4 * 0.9999)
        return np.stack(ground_axes(np.column_stack([np.full_like(ys, (left + right) / 2), ys]), crs)[:2])

    def _columns(self, scale: float) -> Steps:
        size, step = self._size_and_step(scale, axis=0)
        west, _, east, _ = np.subtract(self.plane.footprint.bounds, self.plane.frame[0]).tolist()
        first = min(0, math.floor((west + self.margin * size) / step))
        return Steps(first * step, size, step, range(first, self._count(east, size, step)))

    def _size_and_step(self, scale: float, axis: int) -> tuple[float, float]:
        """Tiles end on whole pixels where that hardly changes their size: no slivers, and no blur."""
        size = self.side_m / scale
        if self.plane.pixel:
            pixel = self.plane.pixel[axis]
            pixels = round(size / pixel)
            if abs(pixels * pixel / size - 1) <= _SNAP:
                return pixels * pixel, max(1, round(pixels * (1 - self.overlap))) * pixel
        return size, size * (1 - self.overlap)

    def _count(self, length: float, size: float, step: float) -> int:
        return max(0, math.ceil((length - size * (1 + self.margin)) / step)) + 1
