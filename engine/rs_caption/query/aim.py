"""How to put a subject to image vectors, which were trained on the things that show from above.

A vector gives some answer to any text. For a text far from all that the head was taught, that answer is
noise, and among a million tiles some of the noise would be hits.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from rs_caption.cache import cache_folder
from rs_caption.model.digest import digest
from rs_caption.model.phrasings import PHRASES
from rs_caption.model.relevance import quantise
from rs_caption.query import vectors
from rs_caption.query.parsing import Subject
from rs_caption.query.vectors import Floats, Vectors
from rs_caption.query.words import stems_of

FAMILIAR_COSINE = 0.62
DOUBT_PER_COSINE = 35.0
SHORT_TERMS = 2
"""A subject of up to this many terms is drawn halfway to the phrasings nearest to it."""
_NEAREST_SPREAD = 0.05


@dataclass(frozen=True)
class Aim:
    for_texts: Vectors
    for_images: Vectors
    doubt: float
    """To take from an image's log odds."""


def aim_at(subject: Subject, *, is_in_layer: bool) -> Aim:
    """Words that the layer uses are familiar too: its model may know more than the default one."""
    own = vectors.encode(subject.text)
    phrasings, scales = _phrasings()
    nearness = vectors.cosines(phrasings, scales, own)
    strangeness = max(0.0, FAMILIAR_COSINE - float(nearness.max()))
    has_known_word = is_in_layer or any(_taught_stems().intersection(t.stems) for t in subject.terms)
    doubt = 0.0 if has_known_word else DOUBT_PER_COSINE * strangeness
    if strangeness or len(subject.terms) > SHORT_TERMS:
        return Aim(own, own, doubt)
    weights = np.exp((nearness - nearness.max()) / _NEAREST_SPREAD)
    nearest = np.einsum("p,pd", weights * scales / weights.sum(), phrasings)
    return Aim(own, quantise(own * vectors.inverse_lengths(own) + nearest), doubt)


@cache
def _taught_stems() -> frozenset[str]:
    return frozenset(stems_of(" ".join(PHRASES)))


@cache
def _phrasings() -> tuple[Vectors, Floats]:
    name = f"{digest(str(PHRASES).encode())}.npy"
    try:
        encoded = np.load(cache_folder("phrasings") / name)
    except (OSError, ValueError, EOFError):
        encoded = vectors.encode_all(PHRASES)
        with suppress(OSError):
            np.save(cache_folder("phrasings") / name, encoded)
    return encoded, vectors.inverse_lengths(encoded)
