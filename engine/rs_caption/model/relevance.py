"""What the angle between a tile's vector and a text's vector means.

Every model's search head is trained to this scale, so layers from different models rank together,
and a score can say that nothing matches. Stored layers depend on it: never change it.
"""

from typing import Any, TypeVar

SHARPNESS = 40.0
MIDPOINT = 0.15

Cosines = TypeVar("Cosines", bound=Any)


def log_odds(cosines: Cosines) -> Cosines:
    """That the tile shows what the text says. For NumPy arrays and tensors alike."""
    return SHARPNESS * (cosines - MIDPOINT)
