"""Fit a translator to the teacher's features, and to what the teacher's frozen heads make of them.

The regions are fitted first. What follows from them is then fixed, so the summary's epochs are cheap.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.networks.attribute_head import AttributeLogits
from rs_caption.model.networks.heads import Heads
from rs_caption.model.networks.translator import Translator
from rs_caption.training.corpus import Corpus
from rs_caption.training.data.splits import TRAIN
from rs_caption.training.features import Features
from rs_caption.training.loop import Schedule, fit
from rs_caption.training.progress import track

REGIONS_A_CHIP = 16
"""A chip's regions are much alike, so a step draws only so many."""
EVIDENCE_WEIGHT = 0.3
LOGIT_WEIGHT, FEATURE_WEIGHT, SEARCH_WEIGHT = 0.3, 3.0, 10.0


@dataclass(frozen=True)
class Lesson:
    """The same examples, as the student and the teacher see them."""

    corpus: Corpus
    teacher: Features
    heads: Heads

    def given(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        return _read(self.corpus.features, rows)

    def wanted(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        regions, summary = _read(self.teacher, rows)
        return self.heads.standard_regions(regions.float()), self.heads.standard_summary(summary.float())


class _Fixed(NamedTuple):
    """For each example, once the regions are fitted."""

    summary: Tensor
    found: Tensor
    pooled: Tensor
    evidence: Tensor
    wanted_summary: Tensor
    wanted_verdicts: Tensor
    wanted_voices: Tensor
    wanted_vector: Tensor


def fit_regions(translator: Translator, lesson: Lesson, schedule: Schedule, checkpoint: Path) -> None:
    look, training = lesson.heads.attribute_head.look, lesson.corpus.rows(TRAIN)

    def loss_of(rows: Tensor) -> Tensor:
        (regions, summary), (wanted, _) = lesson.given(rows), _read(lesson.teacher, rows)
        drawn = torch.randperm(regions.shape[1])[:REGIONS_A_CHIP]
        wanted = lesson.heads.standard_regions(wanted[:, drawn].float())
        made, _ = translator.regions(regions[:, drawn].float(), translator.scene(summary.float()))
        return functional.mse_loss(made, wanted) + EVIDENCE_WEIGHT * _surprise(look(made)[1], look(wanted)[1])

    fit(translator.regions, loss_of, lambda: training, schedule, checkpoint)


def fit_summary(translator: Translator, lesson: Lesson, schedule: Schedule, checkpoint: Path) -> None:
    heads, training, fixed = lesson.heads, lesson.corpus.rows(TRAIN), _fixed(translator, lesson)

    def loss_of(rows: Tensor) -> Tensor:
        batch = _Fixed(*(part[rows].float() for part in fixed))
        made, _ = translator.summary(batch.summary, batch.found)
        logits = heads.attribute_head.judge(batch.pooled, batch.evidence, made, lesson.corpus.coarse[rows])
        vector = heads.search_head.unchecked(made, logits.attributes)
        return (
            _surprise(_verdicts(logits), batch.wanted_verdicts)
            + LOGIT_WEIGHT * functional.mse_loss(_verdicts(logits), batch.wanted_verdicts)
            + functional.cross_entropy(logits.voices, batch.wanted_voices)
            + FEATURE_WEIGHT * functional.mse_loss(made, batch.wanted_summary)
            + SEARCH_WEIGHT * (1 - (vector * batch.wanted_vector).sum(1).mean())
        )

    fit(translator.summary, loss_of, lambda: training, schedule, checkpoint)


@torch.no_grad()
def _fixed(translator: Translator, lesson: Lesson) -> _Fixed:
    heads, parts = lesson.heads, []
    batches = torch.arange(len(lesson.corpus.examples)).split(32)
    for rows in track(batches, "Translating regions", len(batches)):
        (regions, summary), (wanted_regions, wanted_summary) = lesson.given(rows), lesson.wanted(rows)
        made, found = translator.standard_regions(regions.float(), summary.float())
        logits = heads.attribute_head(wanted_regions, wanted_summary, lesson.corpus.coarse[rows])
        vector = heads.search_head.unchecked(wanted_summary, logits.attributes)
        seen = summary, found, *heads.attribute_head.look(made)
        wanted = wanted_summary, _verdicts(logits), logits.voices.softmax(1), vector
        parts.append([part.half() for part in (*seen, *wanted)])
    return _Fixed(*map(torch.cat, zip(*parts, strict=True)))


def _read(features: Features, rows: Tensor) -> tuple[Tensor, Tensor]:
    return torch.from_numpy(features.regions(rows.tolist())), torch.from_numpy(
        features.summary(rows.tolist())
    )


def _verdicts(logits: AttributeLogits) -> Tensor:
    return torch.cat([logits.present, logits.main], 1)


def _surprise(logits: Tensor, wanted: Tensor) -> Tensor:
    """Cross-entropy, summed over the attributes. Where the student cannot tell, it learns to be unsure."""
    return functional.binary_cross_entropy_with_logits(logits, wanted.sigmoid()) * logits.shape[-1]
