"""From the encoder's features to ranked sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rs_caption.model import beam
from rs_caption.model.backend import Array, Backend, Floats
from rs_caption.model.beam import Sentence
from rs_caption.model.beliefs import Beliefs
from rs_caption.model.card import Card
from rs_caption.model.confidence import signals
from rs_caption.model.consensus import Consensus
from rs_caption.model.planning import are_coarse, make_briefs
from rs_caption.model.ranking import Drafts
from rs_caption.model.word_tables import WordTables


class Account(NamedTuple):
    """All that the model has to say about one chip."""

    sentences: list[Sentence]
    """The best first; no two name the same things."""
    signals: tuple[float, ...]
    """Of the best one's truth."""
    tags: tuple[str, ...]
    vector: Floats


class Narrator:
    def __init__(self, card: Card, backend: Backend) -> None:
        self._card, self._backend, self._vocabulary = card, backend, card.vocabulary()
        self._tables = WordTables(self._vocabulary, backend.arrays)
        self._consensus = Consensus(card) if card.decoding.consensus else None

    def narrate(
        self,
        features: Sequence[Array],
        resolutions_m: Sequence[float | None],
        grey: Sequence[bool],
        briefs: int,
        attention: bool = False,
    ) -> list[Account]:
        card = self._card
        seen = self._backend.perceive(features, are_coarse(card, resolutions_m).astype(np.float32))
        beliefs = Beliefs(card, seen, resolutions_m)
        asked = make_briefs(card, beliefs, resolutions_m, grey, briefs)
        found = beam.search(self._backend, card, self._tables, seen.memory, asked, attention)
        drafts, accounts = Drafts(card, self._vocabulary, beliefs, asked, found), []
        if card.decoding.planned:
            rankings = [drafts.by_merit(chip) for chip in range(len(grey))]
        else:
            summaries = enumerate(self._backend.arrays.get(features[1]))
            rankings = [drafts.by_likelihood(chip, self._consensus, summary) for chip, summary in summaries]
        for ranking, tags, vector in zip(rankings, beliefs.tags(), seen.vector, strict=True):
            best, truth = ranking[0]
            accounts.append(
                Account([sentence for sentence, _ in ranking], signals(truth, best.fluency), tags, vector)
            )
        return accounts
