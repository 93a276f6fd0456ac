"""Which of a chip's beams to offer, and in what order."""

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.backend import Floats
from rs_caption.model.beam import Found, Sentence
from rs_caption.model.beliefs import Beliefs
from rs_caption.model.card import Card
from rs_caption.model.consensus import Consensus
from rs_caption.model.planning import Briefs
from rs_caption.model.vocabulary import STOP, Vocabulary
from rs_caption.model.wording import REPEATABLE, has_slip

# Beside the worth of a true sentence, which is 1.
FLUENCY_WEIGHT, SLIP, REPETITION = 0.05, 0.5, 0.03

Ranking = list[tuple[Sentence, float]]
"""The best first, each with its chance of being true."""


class Drafts:
    """A batch's beams, a row each. Arrays judge them all, and only the contenders are spelt out."""

    def __init__(
        self, card: Card, vocabulary: Vocabulary, beliefs: Beliefs, briefs: Briefs, found: Found
    ) -> None:
        chips, width = len(briefs.voices), card.decoding.beams
        mentions = vocabulary.mentions(found.words)
        claims = mentions > 0
        for kind, parent in card.lexicon.parents.items():
            claims[:, parent] &= mentions[:, kind] == 0
        truth, worth = beliefs.judge(claims.reshape(chips, len(claims) // chips, -1))
        lengths = (found.words != STOP).sum(1)
        fluency = found.scores / (lengths + 1)
        # A data set's voice leads, and the decoder judges it best.
        leads = ~briefs.plans.any(2).repeat(width) | (not card.decoding.planned)
        style = FLUENCY_WEIGHT * fluency - REPETITION * (mentions > 1).any(1)
        merit = np.where(leads, fluency, worth.ravel() + style)

        self._by_chip = _best_first(merit.reshape(chips, -1), leads.reshape(chips, -1))
        self._words, self._attention, self._claims = vocabulary.spelt(found.words), found.attention, claims
        self._lengths, self._voices = lengths.tolist(), briefs.voices.repeat(width).tolist()
        self._fluency, self._truth = fluency.tolist(), truth.ravel().tolist()
        self._leads, self._merit = leads.tolist(), merit.tolist()

    def by_merit(self, chip: int) -> Ranking:
        """No two name the same things, and only the first can have a slip."""
        best: dict[bytes, tuple[tuple[bool, float], bool, Sentence, float]] = {}
        for row in self._by_chip[chip]:
            claims = self._claims[row].tobytes()
            rival = best.get(claims)
            if rival is None or rival[1]:  # only a slip lets a later one past
                sentence = self._sentence(row)
                slips = has_slip(sentence.words)
                standing = self._leads[row], self._merit[row] - SLIP * slips
                if rival is None or standing > rival[0]:
                    best[claims] = standing, slips, sentence, self._truth[row]
        first, *others = sorted(best.values(), key=lambda contender: contender[0], reverse=True)
        return [first[2:], *((sentence, truth) for _, slips, sentence, truth in others if not slips)]

    def by_likelihood(self, chip: int, consensus: Consensus | None, summary: Floats) -> Ranking:
        """No two have the same telling words."""
        rows = self._by_chip[chip]
        sentences = list(map(self._sentence, rows))
        truths = {sentence.words: self._truth[row] for sentence, row in zip(sentences, rows, strict=True)}
        different: dict[frozenset[str], Sentence] = {}
        for sentence in consensus.rank(sentences, summary) if consensus else sentences:
            different.setdefault(frozenset(sentence.words) - REPEATABLE, sentence)
        return [(sentence, truths[sentence.words]) for sentence in different.values()]

    def _sentence(self, row: int) -> Sentence:
        length = self._lengths[row]
        attention = None if self._attention is None else self._attention[row, :length]
        return Sentence(
            tuple(self._words[row, :length].tolist()), self._voices[row], self._fluency[row], attention
        )


def _best_first(merit: NDArray[np.float64], leads: NDArray[np.bool_]) -> list[list[int]]:
    """Each chip's rows that hold a sentence."""
    is_empty = ~np.isfinite(merit)
    rows = np.lexsort((-merit, ~leads, is_empty)) + merit.shape[1] * np.arange(len(merit))[:, None]
    return [own[:count] for own, count in zip(rows.tolist(), (~is_empty).sum(1).tolist(), strict=True)]
