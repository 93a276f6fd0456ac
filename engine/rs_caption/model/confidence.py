"""How likely a sentence is true."""

import math
from collections.abc import Sequence

SUREST = 1 - 1e-3


def signals(truth: float, fluency: float) -> tuple[float, ...]:
    truth = min(max(truth, 1 - SUREST), SUREST)
    return 1.0, math.log(truth / (1 - truth)), fluency


def confidence(weights: Sequence[float], evidence: Sequence[float]) -> float:
    return 1 / (1 + math.exp(-sum(weight * signal for weight, signal in zip(weights, evidence, strict=True))))
