"""Drawn chips. Each function's arguments fix its pixels, and say enough to label it unseen."""

from collections.abc import Sequence

import numpy as np
from numpy.random import Generator, default_rng
from PIL import Image

from rs_caption.model.chips import Chip, resized
from rs_caption.training.scenes import nature
from rs_caption.training.scenes.nature import blend, fractal, share_mask
from rs_caption.training.scenes.views import SIZE, Canvas, Crop, photographed, to_chip, turned

Ground = Crop | None
"""A crop of real imagery, or drawn water."""

LandCover = tuple[str, tuple[Crop, ...]]
"""An attribute's name, and crops that show nothing else."""

_COLUMNS, _ROWS = np.meshgrid(*[np.linspace(-1.7, 1.7, SIZE)] * 2)


def open_water(seed: int) -> Chip:
    random = default_rng(seed)
    return photographed(nature.water(random), random, recolour=random.random() < 0.3)


def cloud(ground: Ground, share: float, seed: int) -> Chip:
    random = default_rng(seed)
    canvas = nature.clouded(
        _painted(ground, random), share, random, puffy=share < 1 and random.random() < 0.12
    )
    return photographed(canvas, random, recolour=random.random() < 0.3)


def snow(ground: Crop, share: float, relief: float, seed: int) -> Chip:
    random = default_rng(seed)
    canvas = nature.snowed(_painted(ground, random), share, relief, random)
    return photographed(canvas, random, recolour=random.random() < 0.3)


def blank(ground: Crop, seed: int) -> Chip:
    random = default_rng(seed)
    return to_chip(nature.washed_out(_painted(ground, random), random))


def half_empty(ground: Ground, seed: int) -> Chip:
    random = default_rng(seed)
    chip = photographed(_painted(ground, random), random).astype(np.float32)
    collar = share_mask(_slope(random), random.uniform(0.15, 0.6), 0.01)
    return to_chip(blend(chip, float(random.choice([0, 255])), collar))


def adjoining(first: Ground, second: Ground, seed: int) -> Chip:
    random = default_rng(seed)
    border = _slope(random) + random.uniform(0, 0.5) * fractal(random, 1.7)
    mask = share_mask(border, random.uniform(0.25, 0.5), random.uniform(0.02, 0.12))
    return photographed(blend(_painted(first, random), _painted(second, random), mask), random)


def from_orbit(covers: Sequence[LandCover], seed: int) -> Chip:
    """Land cover at some 10 to 100 m a pixel; each cover lies on part of those before it."""
    random = default_rng(seed)
    return photographed(_land(covers, random), random)


def cumulus(covers: Sequence[LandCover], share: float, seed: int) -> Chip:
    random = default_rng(seed)
    canvas = nature.under_cumulus(_land(covers, random), share, random)
    return photographed(canvas, random, recolour=random.random() < 0.3)


def _land(covers: Sequence[LandCover], random: Generator) -> Canvas:
    canvas = _cover(*covers[0], random)
    for name, crops in covers[1:]:
        share = random.uniform(0.22, 0.42)
        if name == "cloud":
            canvas = nature.clouded(canvas, share, random, puffy=True)
        elif name == "snow":
            canvas = nature.snowed(canvas, 2 * share, 0.7, random)
        elif name == "river":
            bends = np.abs(_slope(random) + 0.45 * fractal(random, 2.3))
            canvas = blend(canvas, _cover(name, crops, random), share_mask(-bends, share**2 / 1.3, 0.03))
        else:
            edge = fractal(random, 1.9 if name == "water" else 1.5)
            canvas = blend(canvas, _cover(name, crops, random), share_mask(edge, share, 0.08))
    return canvas


def _painted(ground: Ground, random: Generator) -> Canvas:
    return turned(ground, random).astype(np.float32) if ground else nature.water(random)


def _slope(random: Generator) -> Canvas:
    angle = random.uniform(0, 2 * np.pi)
    return np.asarray(_COLUMNS * np.cos(angle) + _ROWS * np.sin(angle))[..., None]


def _cover(name: str, crops: Sequence[Crop], random: Generator) -> Canvas:
    if not crops:
        return nature.water(random, ripples=False)
    if name in ("mountains", "desert", "bare land"):  # these look alike at any scale
        return _painted(crops[0], random)
    side = int(random.integers(10, 40))
    pieces = np.stack([resized(crop.read(), side) for crop in crops]).astype(np.float32)
    parcelled = name == "farmland"
    pieces += (pieces.mean((0, 1, 2)) - pieces.mean((1, 2), keepdims=True)) * (0.3 if parcelled else 0.95)
    count = 3 * SIZE // (2 * side) + 1
    rows = [
        np.hstack([np.rot90(random.choice(pieces), int(random.integers(4))) for _ in range(count)])
        for _ in range(count)
    ]
    staggered = np.vstack([np.roll(row, random.integers(side), 1) for row in rows])
    tilted = Image.fromarray(to_chip(staggered)).rotate(random.uniform(0, 90), Image.Resampling.BICUBIC)
    margin = (tilted.width - SIZE) // 2
    shading = 1 + random.uniform(0.03, 0.12 if parcelled else 0.2) * fractal(random, 1.2)
    return np.asarray(np.asarray(tilted)[margin : margin + SIZE, margin : margin + SIZE] * shading)
