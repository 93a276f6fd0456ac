"""Run an exported model on cached validation features, to calibrate its confidence and to score it."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
import torch
from torch.nn import functional

from rs_caption.model.card import Card
from rs_caption.model.confidence import confidence
from rs_caption.model.narrator import Narrator
from rs_caption.model.onnx_backend import OnnxBackend
from rs_caption.model.voices import Voice
from rs_caption.model.wording import written
from rs_caption.training.features import Features
from rs_caption.training.labels import Label
from rs_caption.training.progress import track

RESOLUTIONS_M = {Voice.MAP: 0.5, Voice.LAND_COVER: 10.0}
BRIEFS, CHIPS_AT_ONCE = 3, 32


@dataclass(frozen=True)
class Said:
    text: str
    claims: frozenset[int]
    signals: tuple[float, ...]


def narrate(
    card: Card, features: Features, rows: Sequence[int], resolutions_m: Sequence[float | None]
) -> list[Said]:
    narrator, said = Narrator(card, OnnxBackend(card)), []
    starts = range(0, len(rows), CHIPS_AT_ONCE)
    for start in track(starts, "Scoring", len(starts)):
        batch, resolutions = rows[start : start + CHIPS_AT_ONCE], resolutions_m[start : start + CHIPS_AT_ONCE]
        parts = [part.astype(np.float32) for part in (features.regions(batch), features.summary(batch))]
        for account in narrator.narrate(parts, resolutions, [False] * len(batch), BRIEFS):
            words = account.sentences[0].words
            said.append(Said(written(words), card.lexicon.claims(" ".join(words)), account.signals))
    return said


def fit_confidence(said: Sequence[Said], agreed: Sequence[bool]) -> tuple[float, ...]:
    """A logistic regression of being right on the sentence's signals."""
    signals = torch.tensor([one.signals for one in said])
    # Softened, so that a few validation images that are all right do not make the model certain.
    targets = (len(said) * torch.tensor(agreed).float() + 1) / (len(said) + 2)
    weights = torch.zeros(signals.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = (
            functional.binary_cross_entropy_with_logits(signals @ weights, targets)
            + 1e-4 * weights.square().sum()
        )
        value.backward()
        return value

    optimiser.step(loss)
    return tuple(round(weight, 4) for weight in weights.tolist())


def truth_scores(said: Sequence[Said], labels: Sequence[Label], weights: Sequence[float]) -> dict[str, float]:
    pairs = list(zip(said, labels, strict=True))
    true = np.array([label.agrees(one.claims) for one, label in pairs])
    sureness = np.array([confidence(weights, one.signals) for one in said])
    ordered = np.sign(sureness[true, None] - sureness[~true])
    scores = {
        "true": true.mean(),
        "invented": fmean(bool(label.invented(one.claims)) for one, label in pairs),
        "coverage": sum(label.covered(one.claims) for one, label in pairs)
        / sum(len(label.main) for label in labels),
        "words": fmean(len(one.text.split()) for one in said),
        "confidence": sureness.mean(),
        "auroc": 0.5 + ordered.sum() / max(2 * ordered.size, 1),
    }
    return {name: round(float(value), 3) for name, value in scores.items()}
