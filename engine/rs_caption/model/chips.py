"""Chips as the encoder takes them."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from rs_caption.model.orientation import standard_pose

Chip = NDArray[np.uint8]
"""RGB, as (rows, columns, 3)."""

# JPEG leaves this much colour in a grey photograph.
GREY_TOLERANCE = 3


def resized(chip: Chip, size: int) -> Chip:
    return np.asarray(Image.fromarray(chip).resize((size, size), Image.Resampling.BICUBIC))


def prepared(chip: Chip, size: int, posed: bool = True) -> Chip:
    return resized(standard_pose(chip).apply(chip) if posed else chip, size)


def is_grey(chip: Chip) -> bool:
    red, green, blue = chip[::4, ::4].astype(np.int16).transpose(2, 0, 1)
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= GREY_TOLERANCE)
