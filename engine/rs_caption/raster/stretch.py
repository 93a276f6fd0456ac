"""Turns a scene's values into the colours of an ordinary 8-bit photograph."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .pixels import Values

_STEPS = 4095
_DARKEST_MEDIAN = 0.3


@dataclass(frozen=True)
class Stretch:
    black: tuple[float, ...]
    white: tuple[float, ...]
    gamma: float = 1.0

    def apply(self, values: Values) -> NDArray[np.uint8]:
        curve = np.rint(255 * np.linspace(0, 1, _STEPS + 1) ** self.gamma).astype(np.uint8)
        colours = np.empty(values.shape, np.uint8)
        for band, (black, white) in enumerate(zip(self.black, self.white, strict=True)):
            with np.errstate(over="ignore", invalid="ignore"):
                steps = (values[band].astype(np.float32) - black) * (_STEPS / (white - black)) + 0.5
                colours[band] = curve.take(steps.clip(0, _STEPS).astype(np.uint16), mode="clip")
        return colours


def fit_stretch(pixels: Values) -> Stretch:
    """`pixels` is (bands, n): imagery from all over the scene."""
    if pixels.size == 0:
        return Stretch((0.0,) * len(pixels), (1.0 if pixels.dtype.kind == "f" else 4095.0,) * len(pixels))
    return widened_8_bit(pixels) or _by_histogram(pixels.astype(np.float64))


def widened_8_bit(pixels: Values) -> Stretch | None:
    """A finished photograph that was saved in a wider type still has at most 256 evenly spaced levels."""
    levels = np.unique(pixels).astype(np.float64)
    if not 16 <= len(levels) <= 256:
        return None
    rough = np.diff(levels)
    count = np.rint(rough / rough[rough < 1.5 * np.median(rough)].mean()).sum()
    step = (levels[-1] - levels[0]) / count
    positions = (levels - levels[0]) / step
    if count > 255 or np.abs(positions - np.rint(positions)).max() > 0.3:
        return None
    if levels[0] >= 0 and levels[-1] / step < 255.5:
        black = levels[0] - round(levels[0] / step) * step
    elif step > 1.5 or pixels.dtype.kind == "f":
        black = levels[0] - (255 - count) // 2 * step
    else:
        return None  # a narrow run of whole numbers is just a dull scene
    return Stretch((float(black),) * len(pixels), (float(black + 255 * step),) * len(pixels))


def _by_histogram(pixels: Values) -> Stretch:
    dark, middle, bright = np.percentile(pixels, [0.1, 50, 99.9], axis=1)
    black = np.full(len(pixels), dark.min())
    span = max((bright - black).max(), 1e-9)
    median = float(np.clip((middle - black).mean() / span, 0.01, 0.99))
    gamma = max(0.45, math.log(_DARKEST_MEDIAN) / math.log(median)) if median < _DARKEST_MEDIAN else 1.0
    return Stretch(tuple(black.tolist()), tuple((black + span).tolist()), gamma)
