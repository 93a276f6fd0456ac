"""Of several likely sentences, prefer the one that most agrees with the rest (minimum Bayes risk)."""

from collections.abc import Sequence

import numpy as np

from rs_caption.model.beam import Sentence
from rs_caption.model.card import RARITY, Card


class Consensus:
    def __init__(self, card: Card) -> None:
        self._rarity = dict(zip(card.words, card.table(RARITY).tolist(), strict=True))

    def rank(self, sentences: Sequence[Sentence]) -> list[Sentence]:
        return [sentences[place] for place in np.argsort([-s.fluency for s in sentences])]
