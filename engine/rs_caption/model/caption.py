"""What a model says about one chip."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Caption:
    text: str
    confidence: float
    tags: tuple[str, ...]
    """What the attribute head sees, most certain first."""
    alternatives: tuple[str, ...]
    vector: bytes
    """384 signed bytes: a direction in the query encoder's space, for search. Only the direction counts."""
    attention: NDArray[np.float32] | None = None
    """For each word of `text.split()`, the weights of the chip's regions: (words, rows, columns)."""
