"""What the attribute head makes of a batch of chips, less what cannot be seen at each one's resolution."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.backend import Flags, Integers, Perception
from rs_caption.model.card import Card

# A thing less likely than this to be a main one only pads the sentence.
PADDING = 0.15
TAGGED = 0.5

Doubles = NDArray[np.float64]


class Beliefs:
    """Arrays are (chips, attributes)."""

    def __init__(self, card: Card, seen: Perception, resolutions_m: Sequence[float | None]) -> None:
        lexicon, decoding = card.lexicon, card.decoding
        self._names, self._coverage_weight = lexicon.names, decoding.coverage_weight
        by_resolution = {resolution: lexicon.visible(resolution) for resolution in set(resolutions_m)}
        visible = np.array([by_resolution[resolution] for resolution in resolutions_m])
        self.voices = seen.voices
        self.sayable = visible & (seen.present >= decoding.gate)
        self.present = (seen.present * visible).astype(np.float64)
        main = (np.minimum(seen.main, seen.present) * visible).astype(np.float64)
        attributes = np.arange(len(lexicon))
        self.families = np.array([lexicon.family(attribute) for attribute in attributes.tolist()], np.int64)
        self._family_main = main[:, self.families]
        self._gain = main * (1 + decoding.specific_bonus * (self.families != attributes))
        self.ranked = np.argsort(np.where(visible, -self._gain, np.inf), axis=1, kind="stable")
        """Those most surely what the chip is about come first."""

    def ranked_from(self, likelihood: float) -> Flags:
        """The places in `ranked` of those at least this likely or, where none is, the first place."""
        likely = np.take_along_axis(self.present, self.ranked, 1) >= likelihood
        likely[~likely.any(1), :1] = True
        return likely

    def tags(self) -> list[tuple[str, ...]]:
        names = np.array(self._names, object)[self.ranked].tolist()
        return list(map(tuple, map(compress, names, self.ranked_from(TAGGED).tolist())))

    def judge(self, named: Flags, among: Integers | None = None) -> tuple[Doubles, Doubles]:
        """The truth and worth of sentences: (chips, sentences, flags), for all attributes or some a chip.

        Truth is the chance of naming a main thing, and nothing absent.
        """
        named = np.ascontiguousarray(named.swapaxes(-1, -2))  # NumPy is slow to reduce a short last axis
        present, main, gain = (
            (values if among is None else np.take_along_axis(values, among, 1))[..., None]
            for values in (self.present, self._family_main, self._gain)
        )
        truth = np.where(named, present, 1).prod(1) * (1 - np.where(named, 1 - main, 1).prod(1))
        return truth, truth + self._coverage_weight * np.where(named, gain - PADDING, 0).sum(1)
