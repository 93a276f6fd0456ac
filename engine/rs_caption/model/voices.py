"""The styles of sentence that the decoder learns, one for each source of training sentences."""

from enum import IntEnum


class Voice(IntEnum):
    MAP = 0
    """Grid tiles: what is there, without colours or counts."""
    LAND_COVER = 1
    """Tiles too coarse to show objects."""
    RSICD = 2
    UCM = 3


LEARNT_VOICE = len(Voice)
"""That of the user's corrections, which a second writer speaks."""
