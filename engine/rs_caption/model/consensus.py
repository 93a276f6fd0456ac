"""Of several likely sentences, prefer the one that most agrees with the rest (minimum Bayes risk)."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.beam import Sentence
from rs_caption.model.card import RARITY, Card

LONGEST_RUN = 4
LENGTH_SPREAD = 6
# Below 1, since a decoder is surer of its favourite than people are of theirs.
SHARPNESS = 0.5


class Consensus:
    """Agreement is measured much as CIDEr does: by shared runs of words, the rare ones counting most."""

    def __init__(self, card: Card) -> None:
        self._rarity = dict(zip(card.words, card.table(RARITY).tolist(), strict=True))

    def rank(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        lengths = np.array([len(sentence.words) for sentence in sentences])
        log_chances = np.array([sentence.fluency for sentence in sentences]) * (lengths + 1)
        agreement = sum(self._cosines(sentences, size) for size in range(1, LONGEST_RUN + 1))
        agreement *= np.exp(-0.5 * ((lengths[:, None] - lengths) / LENGTH_SPREAD) ** 2)
        support = agreement @ np.exp(SHARPNESS * (log_chances - log_chances.max()))
        return [sentences[place] for place in np.argsort(-support, kind="stable")]

    def _cosines(self, sentences: Sequence[Sentence], size: int) -> NDArray[np.float64]:
        runs = [
            [s.words[start : start + size] for start in range(len(s.words) - size + 1)] for s in sentences
        ]
        columns = {
            run: column for column, run in enumerate(dict.fromkeys(run for own in runs for run in own))
        }
        counts = np.array(
            [np.bincount([columns[run] for run in own], minlength=len(columns)) for own in runs]
        )
        vectors = counts * np.array([max(map(self._rarity.__getitem__, run)) for run in columns])
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-9
        return vectors @ vectors.T
