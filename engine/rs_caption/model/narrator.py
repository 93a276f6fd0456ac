"""From the encoder's features to ranked sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rs_caption.model import beam
from rs_caption.model.attributes import Lexicon
from rs_caption.model.backend import Backend, Floats
from rs_caption.model.beam import Sentence
from rs_caption.model.card import Card
from rs_caption.model.confidence import signals
from rs_caption.model.consensus import Consensus
from rs_caption.model.planning import Beliefs, is_coarse
from rs_caption.model.wording import REPEATABLE, has_slip

# Beside the worth of a true sentence, which is 1.
FLUENCY_WEIGHT, SLIP, REPETITION = 0.05, 0.5, 0.03

Claims = dict[tuple[str, ...], frozenset[int]]


@dataclass(frozen=True)
class Account:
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
        self._consensus = Consensus(card) if card.decoding.consensus else None

    def narrate(
        self,
        features: Sequence[Any],
        resolutions_m: Sequence[float | None],
        grey: Sequence[bool],
        briefs: int,
    ) -> list[Account]:
        card = self._card
        coarse = np.array([is_coarse(card, resolution) for resolution in resolutions_m], np.float32)
        seen = self._backend.perceive(features, coarse)
        beliefs = [
            Beliefs(card, *about_chip)
            for about_chip in zip(seen.present, seen.main, seen.voices, resolutions_m, strict=True)
        ]
        asked = [belief.briefs(briefs) for belief in beliefs]
        found = beam.search(self._backend, card, self._vocabulary, seen.memory, asked, grey)
        return [self._account(*about_chip) for about_chip in zip(beliefs, found, seen.vector, strict=True)]

    def _account(self, beliefs: Beliefs, sentences: list[Sentence], vector: Floats) -> Account:
        lexicon = self._card.lexicon
        claims = {s.words: lexicon.most_specific(lexicon.claims(" ".join(s.words))) for s in sentences}
        rank = self._by_worth if self._card.decoding.planned else self._by_likelihood
        ranked = rank(beliefs, sentences, claims)
        return Account(ranked, signals(beliefs, ranked[0], claims[ranked[0].words]), beliefs.tags(), vector)

    def _by_likelihood(self, beliefs: Beliefs, sentences: list[Sentence], claims: Claims) -> list[Sentence]:
        ranked = sorted(sentences, key=lambda sentence: sentence.fluency, reverse=True)
        different: dict[frozenset[str], Sentence] = {}
        for sentence in self._consensus.rank(ranked) if self._consensus else ranked:
            different.setdefault(frozenset(sentence.words) - REPEATABLE, sentence)
        return list(different.values())

    def _by_worth(self, beliefs: Beliefs, sentences: list[Sentence], claims: Claims) -> list[Sentence]:
        lexicon = self._card.lexicon

        def merit(sentence: Sentence) -> tuple[bool, float]:
            slip = SLIP * has_slip(sentence.words)
            if not sentence.brief.plan:  # a data set's voice leads, and the decoder judges it best
                return True, sentence.fluency - slip
            repetition = REPETITION * _names_a_thing_twice(lexicon, sentence.words)
            style = FLUENCY_WEIGHT * sentence.fluency - slip - repetition
            return False, beliefs.worth(claims[sentence.words]) + style

        different: dict[frozenset[int], Sentence] = {}
        for sentence in sorted(sentences, key=merit, reverse=True):
            different.setdefault(claims[sentence.words], sentence)
        best, *others = different.values()
        return [best, *(other for other in others if not has_slip(other.words))]


def _names_a_thing_twice(lexicon: Lexicon, words: Sequence[str]) -> bool:
    named = [attribute for attribute, _ in lexicon.mentions(" ".join(words))]
    return len(set(named)) < len(named)
