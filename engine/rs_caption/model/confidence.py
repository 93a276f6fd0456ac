"""How likely a sentence is true."""

import math
from collections.abc import Sequence

from rs_caption.model.beam import Sentence
from rs_caption.model.planning import Beliefs

SUREST = 1 - 1e-3


def signals(beliefs: Beliefs, sentence: Sentence, claims: frozenset[int]) -> tuple[float, ...]:
    truth = min(max(beliefs.truth(claims), 1 - SUREST), SUREST)
    return 1.0, math.log(truth / (1 - truth)), sentence.fluency


def confidence(weights: Sequence[float], evidence: Sequence[float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * signal for weight, signal in zip(weights, evidence, strict=True))))
