"""Real imagery, as it is and as other sensors and days would show it."""

import zlib
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageFilter

from rs_caption.models.preprocessing import Pixels, prepared, resized
from rs_caption.raster.photos import is_photo, is_plain_tiff, read_photo
from rs_caption.raster.picture import read_picture

SIZE = 224
Canvas = NDArray[np.floating]
"""RGB from 0 to 255, not yet rounded."""


@dataclass(frozen=True)
class Crop:
    image: str
    x: int
    y: int
    size: int
    data: Path = field(repr=False)
    """Left out of the key to its features, so that the data may move."""

    @property
    def seed(self) -> int:
        return zlib.crc32(f"{self.image} {self.x} {self.y} {self.size} 0".encode())

    def read(self) -> Pixels:
        return picture(self.data / self.image)[self.y : self.y + self.size, self.x : self.x + self.size]


@lru_cache(maxsize=4)
def picture(path: Path) -> Pixels:
    return read_photo(path) if is_photo(path) or is_plain_tiff(path) else read_picture(path).pixels


def plain(crop: Crop) -> Pixels:
    return prepared(crop.read(), SIZE)


def noisy(crop: Crop) -> Pixels:
    return to_chip(
        plain(crop) + np.random.default_rng(crop.seed).integers(-1, 2, (SIZE, SIZE, 3)).astype("f4")
    )


def degraded(crop: Crop) -> Pixels:
    rng = np.random.default_rng(crop.seed)
    chip = turned(crop, rng)
    if rng.random() < 0.4:
        chip = _tilted(chip, rng.uniform(-30, 30))
    return photographed(chip.astype(np.float32), rng)


def dim(crop: Crop) -> Pixels:
    rng = np.random.default_rng([crop.seed, 2])
    return photographed(through_air(turned(crop, rng).astype(np.float32), rng), rng, recolour=False)


def through_air(canvas: Canvas, rng: np.random.Generator) -> Canvas:
    """Dark and flat, with the air's own light added, as satellites deliver it before any stretch."""
    air = rng.uniform(5, 60) * np.array([1, rng.uniform(1, 1.3), rng.uniform(0.9, 1.45)])
    return np.asarray(canvas * rng.uniform(0.25, 0.6) + air)


def softened(crop: Crop) -> Pixels:
    """With about half its pixels a side, as imagery that was resampled finer than it was taken."""
    rng = np.random.default_rng([crop.seed, 1])
    return _from_few(turned(crop, rng), round(rng.uniform(90, 140)), rng)


def mishandled(crop: Crop) -> Pixels:
    """As the default settings of other programs leave imagery. Some chips have two such faults."""
    rng = np.random.default_rng([crop.seed, 3])
    chip = turned(crop, rng)
    faults, shares = zip(*_FAULTS.items(), strict=True)
    for index in sorted(rng.choice(len(faults), rng.choice([1, 1, 2]), replace=False, p=shares)):
        chip = faults[index](chip, rng)
    return prepared(chip, SIZE)


def _stretched(chip: Pixels, rng: np.random.Generator) -> Pixels:
    """Each band by itself, which shifts the colours and clips both ends."""
    low, high = np.percentile(chip, [rng.uniform(0.5, 6), rng.uniform(88, 99.5)], (0, 1))
    gains = np.minimum(255 / (high - low + 1), rng.uniform(1.8, 4))
    return to_chip((chip - (low + high) / 2) * gains + rng.uniform(100, 150))


def _overexposed(chip: Pixels, rng: np.random.Generator) -> Pixels:
    return to_chip(chip * min(rng.uniform(1.3, 2), 225 / (chip.mean() + 1)))


def _paletted(chip: Pixels, rng: np.random.Generator) -> Pixels:
    return np.asarray(Image.fromarray(chip).quantize(int(rng.integers(24, 100))).convert("RGB"))


def _compressed(chip: Pixels, rng: np.random.Generator) -> Pixels:
    """JPEG's blocks are enlarged with the imagery."""
    few = Image.fromarray(resized(chip, int(rng.integers(100, 190))))
    return resized(np.asarray(_through_jpeg(few, int(rng.integers(45, 85)))), SIZE)


def _blocky(chip: Pixels, rng: np.random.Generator) -> Pixels:
    """Warped to a finer grid by nearest neighbour."""
    few, side = Image.fromarray(resized(chip, int(rng.integers(64, 190)))), int(rng.integers(SIZE, 2 * SIZE))
    return resized(np.asarray(few.resize((side, side), Image.Resampling.NEAREST)), SIZE)


def _jagged(chip: Pixels, rng: np.random.Generator) -> Pixels:
    return _tilted(chip, rng.uniform(-12, 12), Image.Resampling.NEAREST)


_FAULTS = {
    _stretched: 0.25,
    _overexposed: 0.1,
    _paletted: 0.08,
    _compressed: 0.17,
    _blocky: 0.32,
    _jagged: 0.08,
}


def enlarged(crop: Crop, zoom: float) -> Pixels:
    """From few pixels, as a narrow feature's chips are. `zoom` takes the middle alone."""
    rng = np.random.default_rng(crop.seed)
    chip, margin = turned(crop, rng), round(SIZE * (1 - 1 / zoom) / 2)
    return _from_few(chip[margin : SIZE - margin, margin : SIZE - margin], round(rng.uniform(44, 100)), rng)


def _from_few(chip: Pixels, side: int, rng: np.random.Generator) -> Pixels:
    return prepared(to_chip(_recoloured(resized(chip, side).astype(np.float32), rng)), SIZE)


def turned(crop: Crop, rng: np.random.Generator, size: int = SIZE) -> Pixels:
    return resized(np.rot90(crop.read(), int(rng.integers(4)))[:: rng.choice([-1, 1])], size)


def photographed(canvas: Canvas, rng: np.random.Generator, *, recolour: bool = True) -> Pixels:
    """With some sensor's colour, sharpness, noise and compression."""
    image = Image.fromarray(to_chip(_recoloured(canvas, rng) if recolour else canvas))
    if rng.random() < 0.25:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.4, 1.5)))
    elif rng.random() < 0.45:
        image = image.filter(ImageFilter.UnsharpMask(rng.uniform(1, 2.5), int(rng.integers(40, 160)), 0))
    grain = rng.normal(0, rng.uniform(0, 4) * rng.random(), (SIZE, SIZE, 1))
    image = Image.fromarray(to_chip(np.asarray(image) + grain))
    if rng.random() < 0.4:
        image = _through_jpeg(image, int(rng.integers(45, 92)))
    return np.asarray(image)


def _through_jpeg(image: Image.Image, quality: int) -> Image.Image:
    image.save(compressed := BytesIO(), "JPEG", quality=quality)
    return Image.open(compressed)


def to_chip(canvas: Canvas) -> Pixels:
    return np.clip(canvas + 0.5, 0, 255).astype(np.uint8)


def _recoloured(canvas: Canvas, rng: np.random.Generator) -> Canvas:
    grey = canvas.mean(2, keepdims=True)
    if rng.random() < 0.1:
        canvas = np.broadcast_to(grey, canvas.shape)
    else:
        canvas = (grey + (canvas - grey) * rng.uniform(0.6, 1.5)) * rng.normal(1, 0.04, 3)
    canvas = canvas.mean() + (canvas - canvas.mean()) * rng.uniform(0.75, 1.35)
    canvas = 255 * np.clip(canvas / 255, 0, 1) ** np.exp(rng.normal(0, 0.22))
    haze = rng.uniform(0, 0.35) if rng.random() < 0.2 else 0
    return canvas * (1 - haze) + haze * rng.uniform(170, 230)


def _tilted(chip: Pixels, degrees: float, resampling: Image.Resampling = Image.Resampling.BICUBIC) -> Pixels:
    margin = SIZE // 4
    mirrored = np.pad(chip, ((margin, margin), (margin, margin), (0, 0)), "reflect")
    tilted = Image.fromarray(mirrored).rotate(degrees, resampling)
    return np.asarray(tilted)[margin:-margin, margin:-margin]
