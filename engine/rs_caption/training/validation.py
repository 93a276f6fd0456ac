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
from rs_caption.training.corpus import Corpus
from rs_caption.training.labels import Label

RESOLUTIONS_M = {Voice.MAP: 0.5, Voice.LAND_COVER: 10.0}
BRIEFS = 3


@dataclass(frozen=True)
class Said:
    text: str
    claims: frozenset[int]
    signals: tuple[float, ...]
    voice: Voice


def narrate(card: Card, corpus: Corpus, rows: Sequence[int]) -> list[Said]:
    narrator, said = Narrator(card, OnnxBackend(card)), []
    for row in rows:
        features = [
            part[row : row + 1].astype(np.float32)
            for part in (corpus.features.regions, corpus.features.summary)
        ]
        (account,) = narrator.narrate(
            features, [RESOLUTIONS_M.get(corpus.examples[row].voice)], [False], BRIEFS
        )
        best = account.sentences[0]
        said.append(
            Said(
                written(best.words),
                card.lexicon.claims(" ".join(best.words)),
                account.signals,
                best.brief.voice,
            )
        )
    return said


def fit_confidence(said: Sequence[Said], labels: Sequence[Label]) -> tuple[float, ...]:
    """A logistic regression of agreement with the label on the sentence's signals."""
    signals = torch.tensor([one.signals for one in said])
    agreed = torch.tensor([float(label.agrees(one.claims)) for one, label in zip(said, labels, strict=True)])
    weights = torch.zeros(signals.shape[1], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=100, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        value = (
            functional.binary_cross_entropy_with_logits(signals @ weights, agreed)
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
