"""Decide what a sentence should name, before the decoder decides how to say it."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.backend import Floats
from rs_caption.model.card import Card
from rs_caption.model.voices import LEARNT_VOICE, Voice

CANDIDATES, MOST_NAMED = 7, 4
# A thing less likely than this to be a main one only pads the sentence.
PADDING = 0.15
TAGGED = 0.5
# Alternatives matter most where the model is wrong, so long shots get a plan too.
WORTH_OFFERING = 0.1


@dataclass(frozen=True)
class Brief:
    voice: int
    plan: frozenset[int]
    """The attributes to name. A data set's voice has no plan, and chooses among the allowed ones."""
    allowed: NDArray[np.bool_]


class Beliefs:
    """What the attribute head makes of one chip, less what cannot be seen at its resolution."""

    def __init__(
        self, card: Card, present: Floats, main: Floats, voices: Floats, resolution_m: float | None
    ) -> None:
        self._lexicon, self._decoding, self._voices = card.lexicon, card.decoding, voices
        self._coarse = is_coarse(card, resolution_m)
        self._learnt = frozenset(
            range(len(card.attributes))[::-1][: card.learnt.attributes if card.learnt else 0]
        )
        self._any_voice = resolution_m is None or card.decoding.voices_on_maps
        visible = card.lexicon.visible(resolution_m)
        self._sayable = visible & (present >= card.decoding.gate)
        self._present: list[float] = (present * visible).tolist()
        self._main: list[float] = (np.minimum(main, present) * visible).tolist()
        self._gain = [
            main * (1 + card.decoding.specific_bonus * (attribute in card.lexicon.parents))
            for attribute, main in enumerate(self._main)
        ]
        self._ranked = sorted(np.flatnonzero(visible).tolist(), key=lambda attribute: -self._gain[attribute])

    def tags(self) -> tuple[str, ...]:
        """Those most surely what the chip is about come first."""
        tagged = [attribute for attribute in self._ranked if self._present[attribute] >= TAGGED]
        return tuple(self._lexicon.names[attribute] for attribute in tagged or self._ranked[:1])

    def truth(self, claims: Iterable[int]) -> float:
        """The chance that a sentence with these claims names a main thing, and nothing absent."""
        all_there = none_main = 1.0
        for attribute in claims:
            all_there *= self._present[attribute]
            none_main *= 1 - self._main[self._lexicon.family(attribute)]
        return all_there * (1 - none_main)

    def worth(self, claims: frozenset[int]) -> float:
        coverage = sum(self._gain[attribute] - PADDING for attribute in claims)
        return self.truth(claims) + self._decoding.coverage_weight * coverage

    def briefs(self, count: int) -> list[Brief]:
        """Every chip of one model gets as many."""
        taught = [a for a in self._ranked if a in self._learnt and self._present[a] >= TAGGED]
        if not self._decoding.planned:
            return [Brief(LEARNT_VOICE if taught else Voice.MAP, frozenset(taught[:1]), self._sayable)]
        voice = Voice.LAND_COVER if self._coarse else Voice.MAP
        briefs = []
        for plan in self._plans()[:count]:
            allowed = np.zeros(len(self._lexicon), bool)
            allowed[list(self._lexicon.with_parents(plan))] = True
            briefs.append(Brief(LEARNT_VOICE if plan & self._learnt else voice, plan, allowed))
        likest = max(Voice.RSICD, Voice.UCM, key=lambda voice: float(self._voices[voice]))
        if self._any_voice and not taught and self._voices[likest] >= self._decoding.voice_certainty:
            briefs.insert(0, Brief(likest, frozenset(), self._sayable))
        return (briefs * count)[:count]

    def _plans(self) -> list[frozenset[int]]:
        """The best first."""
        candidates = [a for a in self._ranked if self._present[a] >= WORTH_OFFERING] or self._ranked[:1]
        plans = [
            frozenset(members)
            for size in range(1, MOST_NAMED + 1)
            for members in combinations(candidates[:CANDIDATES], size)
            if not any(self._lexicon.parents.get(member) in members for member in members)
        ]
        return sorted(plans, key=self.worth, reverse=True)


def is_coarse(card: Card, resolution_m: float | None) -> bool:
    return (resolution_m or 0) > card.decoding.land_cover_m
