"""From the encoder's features to ranked sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rs_caption.model import beam
from rs_caption.model.backend import Array, Backend, Floats
from rs_caption.model.beam import Found, Sentence
from rs_caption.model.beliefs import Beliefs
from rs_caption.model.card import Card
from rs_caption.model.confidence import signals
from rs_caption.model.consensus import Consensus
from rs_caption.model.planning import Briefs, are_coarse, make_briefs
from rs_caption.model.vocabulary import STOP
from rs_caption.model.word_tables import WordTables
from rs_caption.model.wording import REPEATABLE, has_slip

# Beside the worth of a true sentence, which is 1.
FLUENCY_WEIGHT, SLIP, REPETITION = 0.05, 0.5, 0.03


class Account(NamedTuple):
    """All that the model has to say about one chip."""

    sentences: list[Sentence]
    """The best first; no two name the same things."""
    signals: tuple[float, ...]
    """Of the best one's truth."""
    tags: tuple[str, ...]
    vector: Floats


class _Draft(NamedTuple):
    sentence: Sentence
    claims: bytes
    truth: float
    leads: bool
    """A data set's voice does, and the decoder judges it best."""
    merit: float


class Narrator:
    def __init__(self, card: Card, backend: Backend) -> None:
        self._card, self._backend, self._vocabulary = card, backend, card.vocabulary()
        self._tables = WordTables(self._vocabulary, backend.arrays)
        self._spellings = np.array(card.words, object)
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
        rank = _by_merit if card.decoding.planned else self._by_likelihood
        rankings = map(rank, self._drafts(beliefs, asked, found))
        return [
            Account([d.sentence for d in ranked], signals(ranked[0].truth, ranked[0].sentence.fluency), *rest)
            for ranked, *rest in zip(rankings, beliefs.tags(), seen.vector, strict=True)
        ]

    def _drafts(self, beliefs: Beliefs, briefs: Briefs, found: Found) -> list[list[_Draft]]:
        """Each chip's. All that arrays can tell is worked out for the whole batch."""
        chips, width = len(briefs.voices), self._card.decoding.beams
        mentions = self._vocabulary.mentions(found.words)
        claims = mentions > 0
        for kind, parent in self._card.lexicon.parents.items():
            claims[:, parent] &= mentions[:, kind] == 0
        named = claims.reshape(chips, len(claims) // chips, -1)
        truth, worth = (values.ravel() for values in beliefs.judge(named))
        lengths = (found.words != STOP).sum(1)
        fluency = found.scores / (lengths + 1)
        leads = ~briefs.plans.any(2).repeat(width)
        merit = np.where(
            leads, fluency, worth + FLUENCY_WEIGHT * fluency - REPETITION * (mentions > 1).any(1)
        )

        rows = np.flatnonzero(np.isfinite(found.scores))
        columns = (
            self._spellings[found.words],
            lengths,
            briefs.voices.repeat(width),
            fluency,
            truth,
            leads,
            merit,
        )
        drafts: list[list[_Draft]] = [[] for _ in range(chips)]
        beams_a_chip = named.shape[1]
        for row, words, length, voice, ease, *verdict in zip(
            rows.tolist(), *(column[rows].tolist() for column in columns), strict=True
        ):
            attended = None if found.attention is None else found.attention[row, :length]
            sentence = Sentence(tuple(words[:length]), voice, ease, attended)
            drafts[row // beams_a_chip].append(_Draft(sentence, claims[row].tobytes(), *verdict))
        return drafts

    def _by_likelihood(self, drafts: list[_Draft]) -> list[_Draft]:
        by_words = {draft.sentence.words: draft for draft in drafts}
        ranked = sorted((draft.sentence for draft in drafts), key=lambda s: s.fluency, reverse=True)
        different: dict[frozenset[str], _Draft] = {}
        for sentence in self._consensus.rank(ranked) if self._consensus else ranked:
            different.setdefault(frozenset(sentence.words) - REPEATABLE, by_words[sentence.words])
        return list(different.values())


def _by_merit(drafts: list[_Draft]) -> list[_Draft]:
    judged = [(draft, has_slip(draft.sentence.words)) for draft in drafts]
    judged.sort(key=lambda pair: (pair[0].leads, pair[0].merit - SLIP * pair[1]), reverse=True)
    different: dict[bytes, tuple[_Draft, bool]] = {}
    for draft, slips in judged:
        different.setdefault(draft.claims, (draft, slips))
    (best, _), *others = different.values()
    return [best, *(other for other, slips in others if not slips)]
