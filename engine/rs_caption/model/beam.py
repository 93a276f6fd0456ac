"""Beam search over a batch of chips, with several briefs a chip, for either back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.backend import Backend, Floats
from rs_caption.model.card import Card
from rs_caption.model.planning import Brief
from rs_caption.model.vocabulary import STOP, Vocabulary

# Log probability lost for each planned attribute that a sentence leaves out.
OMISSION = 4.0
# And for three words that no training sentence has in a row. It is finite, so that no beam dead-ends.
UNHEARD_OF = 40.0


@dataclass(frozen=True)
class Sentence:
    brief: Brief
    words: tuple[str, ...]
    fluency: float
    """The search's score, a word."""
    attention: Floats
    """(words, regions)"""


def search(
    backend: Backend,
    card: Card,
    vocabulary: Vocabulary,
    memory: Sequence[Any],
    briefs: Sequence[Sequence[Brief]],
    grey: Sequence[bool],
) -> list[list[Sentence]]:
    """For each chip, the sentences that its briefs' beams ended with."""
    beams = _Beams(card, vocabulary, briefs, grey)
    while not beams.done.all():
        beams.advance(backend, memory)
    rows_by_chip = beams.rows.reshape(len(briefs), -1).tolist()
    return [[beams.sentence(row) for row in rows if np.isfinite(beams.scores[row])] for rows in rows_by_chip]


class _Beams:
    """Arrays have one row a beam; a brief's beams lie together, the best first."""

    def __init__(
        self, card: Card, vocabulary: Vocabulary, briefs: Sequence[Sequence[Brief]], grey: Sequence[bool]
    ) -> None:
        self.vocabulary, self.decoding, self.chips = vocabulary, card.decoding, len(briefs)
        rows = [brief for own in briefs for brief in own for _ in range(card.decoding.beams)]
        self.briefs, self.rows = rows, np.arange(len(rows))
        self.voices = np.array([brief.voice for brief in rows], np.int64)
        # One more column, for the words that name no attribute.
        self.allowed = np.array([[*brief.allowed, True] for brief in rows])
        self.unsaid = np.zeros(self.allowed.shape, np.float32)
        for row, brief in enumerate(rows):
            self.unsaid[row, list(brief.plan)] = 1
        colourless = np.repeat(grey, len(rows) // self.chips) | [
            b.plan != frozenset() and card.decoding.planned for b in rows
        ]
        colourless &= card.decoding.guarded
        self.banned = np.outer(colourless, vocabulary.colours)
        self.scores = np.where(self.rows % card.decoding.beams, -np.inf, 0).astype(np.float32)
        self.words = np.full(len(rows), STOP, np.int64)
        self.previous = self.words.copy()
        self.done = np.zeros(len(rows), bool)
        self.state = np.zeros((len(rows), 2 * card.sizes.decoder), np.float32)
        self.history: list[tuple[NDArray[np.int64], NDArray[np.int64], Floats]] = []

    def advance(self, backend: Backend, memory: Sequence[Any]) -> None:
        so_far = (self.words, self.voices, self.unsaid[:, :-1], self.state)
        step = backend.step(memory, *(self._by_chip(array) for array in so_far))
        gains, attention, state = (array.reshape(len(self.rows), -1) for array in step)
        claims = self.vocabulary.claims[self.words]
        totals = (self.scores[:, None] + self._constrained(gains, claims)).reshape(-1, self._choices)
        picks = _top(totals, self.decoding.beams)
        self.scores = np.take_along_axis(totals, picks, 1).ravel()
        places = picks + self._choices * self.rows[: len(picks), None]
        parents, chosen = np.divmod(places.ravel(), len(self.vocabulary))
        self.previous, self.words = self.words[parents], chosen
        self.state, self.unsaid, self.banned = state[parents], self.unsaid[parents], self.banned[parents]
        self.unsaid[self.rows, claims[parents, self.words]] = 0
        self.banned[self.rows, self.words] |= self.vocabulary.once_only[self.words] & self.decoding.guarded
        self.done = (self.words == STOP) | np.isinf(self.scores)
        self.history.append((parents, self.words, attention))

    def sentence(self, row: int) -> Sentence:
        brief = self.briefs[row]
        score, words, attention = float(self.scores[row]), [], []
        for parents, said, attended in reversed(self.history):
            word, row = said[row], int(parents[row])
            if word != STOP:
                words.append(self.vocabulary.words[word])
                attention.append(attended[row])
        return Sentence(brief, tuple(words[::-1]), score / (len(words) + 1), np.stack(attention[::-1]))

    def _by_chip(self, array: NDArray[Any]) -> NDArray[Any]:
        return np.ascontiguousarray(array).reshape(self.chips, -1, *array.shape[1:])

    @property
    def _choices(self) -> int:
        return self.decoding.beams * len(self.vocabulary)

    def _constrained(self, gains: Floats, claims: NDArray[np.int16]) -> Floats:
        if self.decoding.guarded:
            heard_of = self.vocabulary.followers(self.voices, self.previous, self.words)
            gains = np.where(heard_of, gains, gains - UNHEARD_OF)
        gains[self.banned | ~self.allowed[self.rows[:, None], claims]] = -np.inf
        gains[:, STOP] -= OMISSION * self.unsaid.sum(1) if self.history else np.inf
        gains[self.done | (len(self.history) >= self.decoding.max_words), STOP + 1 :] = -np.inf
        gains[self.done, STOP] = 0
        return gains


def _top(totals: Floats, number: int) -> NDArray[np.int64]:
    """The places of each row's largest values. For so few, this beats a partition."""
    left, picks = totals.copy(), []
    for _ in range(number):
        picks.append(left.argmax(1))
        left[np.arange(len(left)), picks[-1]] = -np.inf
    return np.stack(picks, 1)
