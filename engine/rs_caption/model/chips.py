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
    if posed:
        turned = standard_pose(chip).apply(chip)
        chip = np.empty(turned.shape, np.uint8)
        for colour in range(3):  # several times as fast as NumPy's copy of three bytes at a time
            chip[..., colour] = turned[..., colour]
    return np.ascontiguousarray(chip) if chip.shape[:2] == (size, size) else resized(chip, size)


def is_grey(chip: Chip) -> bool:
    red, green, blue = chip[0, 0].tolist()
    if max(abs(red - green), abs(blue - green)) > GREY_TOLERANCE:  # one pixel settles most chips
        return False
    red, green, blue = chip[::4, ::4].astype(np.int16).transpose(2, 0, 1)
    return bool(max(np.abs(red - green).max(), np.abs(blue - green).max()) <= GREY_TOLERANCE)
