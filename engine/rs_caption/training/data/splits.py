"""Which images are trained on, and which are held out."""

import hashlib
from collections.abc import Sequence

PROTOCOLS = ("official", "random")
TRAIN, VALIDATION, TEST = "train", "val", "test"


def lot(name: str) -> float:
    """A draw from 0 to 1 that depends on the name alone, on any machine and in any release."""
    return int.from_bytes(hashlib.sha256(name.encode(errors="replace")).digest()[:8]) / 2**64


def split_at(share: float) -> str:
    return TRAIN if share < 0.8 else VALIDATION if share < 0.9 else TEST


def shuffled_splits(names: Sequence[str]) -> list[str]:
    """Exactly 80, 10 and 10 in a hundred, whatever order the names come in."""
    ranks = {name: rank for rank, name in enumerate(sorted(set(names), key=lot))}
    return [split_at(ranks[name] / len(ranks)) for name in names]
