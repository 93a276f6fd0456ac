"""What people wrote about the training images that are most like a chip."""

from typing import NamedTuple

import numpy as np

from rs_caption.model.backend import Floats, Integers
from rs_caption.model.card import PRECEDENTS, Card

NEIGHBOURS = 128
KERNEL_SHARPNESS, RIDGE = 1.5, 0.5


class Witnesses(NamedTuple):
    sentences: Integers
    """Filled up with STOP."""
    weights: Floats


class Precedents(NamedTuple):
    projection: Floats
    centre: Floats
    """A summary's place is the direction of `summary @ projection - centre`."""
    places: Floats
    """A row an image."""
    sentences: Integers
    owners: Integers
    """The image of each sentence."""
    shares: Floats
    """How much of its image's captions each sentence is."""

    @classmethod
    def of(cls, card: Card) -> "Precedents":
        stored = card.tables()
        tables = (stored[PRECEDENTS + name] for name in cls._fields)
        return cls._make(table.astype("f4" if table.dtype.kind == "f" else "i8") for table in tables)

    def near(self, summary: Floats) -> Witnesses:
        """Weighted by kernel ridge regression, so that a crowd of near copies does not outvote the rest."""
        place = summary @ self.projection - self.centre
        likeness = self.places @ (place / (np.linalg.norm(place) + 1e-9))
        nearest = np.argsort(-likeness, kind="stable")[:NEIGHBOURS]
        among = _kernel(self.places[nearest] @ self.places[nearest].T) + RIDGE * np.eye(len(nearest))
        by_image = np.zeros(len(self.places), np.float32)
        by_image[nearest] = np.linalg.solve(among, _kernel(likeness[nearest]))
        (rows,) = by_image[self.owners].nonzero()
        return Witnesses(self.sentences[rows], by_image[self.owners[rows]] * self.shares[rows])


def _kernel(cosines: Floats) -> Floats:
    return np.exp(KERNEL_SHARPNESS * (cosines - 1))
