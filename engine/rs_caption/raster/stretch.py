"""Turns a scene's values into the colours of an ordinary 8-bit photograph."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .pixels import Values

_STEPS = 4095
_HAZE_REMOVED = 0.9
_USUAL_BRIGHTNESS = 0.5  # of a photograph's 70th percentile
_DARKEST = 0.07
_LINEAR_LIGHT = 1 / 2.2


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
    return (pixels.dtype != np.uint8 and widened_8_bit(pixels)) or _by_histogram(pixels.astype(np.float64))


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
    """All bands get the same gain, which keeps the hues."""
    dark, upper, light, brightest = np.percentile(pixels, [0.1, 70, 98, 99.9], axis=1)
    # The darkest pixels of a scene that is all sea or all forest are not black, and their colour is no haze.
    contrast, cast = (light - dark).mean(), np.ptp(dark)
    variety = min(1.0, contrast / cast) if cast else 1.0
    is_hazy = (np.diff(dark) >= 0).all()
    black = dark.min() + _HAZE_REMOVED * variety * is_hazy * (dark - dark.min())
    black -= (1 - variety) * min(cast, max(dark.min(), 0))
    # A few clouds or glints may burn out, so that the ground is not left dim.
    span = min((brightest - black).max(), 1.6 * (light - black).max()) / (0.4 + 0.6 * variety)
    if span < (flattest := max(0.1 * abs(upper.mean()), 1e-9)):
        black, span = black - (flattest - span) / 2, flattest
    brightness = float(np.clip((upper - black).mean() / span, 0.01, _USUAL_BRIGHTNESS))
    gamma = max(_LINEAR_LIGHT, math.log(_USUAL_BRIGHTNESS) / math.log(brightness)) ** variety
    toe = span * _DARKEST ** (1 / gamma)
    return Stretch(tuple((black - toe).tolist()), tuple((black + span).tolist()), gamma)
