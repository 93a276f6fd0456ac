"""How the default and fast models are made, from the full one and its training examples."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from rs_caption.model.backbone import Student
from rs_caption.model.card import FULL, Card, read_card
from rs_caption.model.encoders import StoredEncoder
from rs_caption.model.networks.heads import Heads
from rs_caption.model.networks.translator import Translator
from rs_caption.training.checkpoints import Checkpoints
from rs_caption.training.corpus import Corpus
from rs_caption.training.data.splits import TRAIN, VALIDATION
from rs_caption.training.distil_fit import Lesson, fit_regions, fit_summary
from rs_caption.training.encoder_graph import encoder_graph
from rs_caption.training.example import Example, Source
from rs_caption.training.features import Drawing, Features
from rs_caption.training.loop import Schedule
from rs_caption.training.recipe import calibrated

# Drawn scenes are slow to make and much alike, and the crops already show most of each picture.
ONE_IN = {Source.TILE: 1, Source.DEGRADED: 1, Source.DRAWN: 2, Source.PICTURE: 2}


@dataclass(frozen=True)
class Distilling:
    seed: int = 0
    student: Student = Student()
    chips: int = 20_000
    regions: Schedule = Schedule(epochs=5, learning_rate=3e-3, batch_size=32, weight_decay=0.05)
    summary: Schedule = Schedule(epochs=12, learning_rate=1.5e-3, batch_size=128, weight_decay=0.3)


STUDENTS = {
    "default": Distilling(
        student=Student(
            shrink=1,
            merged_after=(4, 6, 8),
            tokens_left=(192, 160, 120),
            region_translator=256,
            summary_translator=192,
        ),
        chips=10_000,
    ),
    "fast": Distilling(),
}


def worth_distilling(examples: Sequence[Example], chips: int) -> list[Example]:
    """The labelled validation examples, and always the same sample of the training ones."""
    training = []
    for source, step in ONE_IN.items():
        training += [e for e in examples if e.split == TRAIN and e.source == source][::step]
    sample = np.random.default_rng(0).permutation(len(training))[:chips]
    return [*(training[row] for row in sample), *(e for e in examples if e.split == VALIDATION and e.label)]


def distil(examples: Sequence[Example], recipe: Distilling, work: Path, output: Path) -> Card:
    """Run again with the same `work` folder, it goes on where it stopped."""
    teacher, student = read_card(FULL), recipe.student
    drawings = [example.drawing for example in examples]
    untranslated = StoredEncoder(student, encoder_graph(student))
    corpus = Corpus(examples, untranslated, work)
    taught = Features(drawings, StoredEncoder.of(teacher), work)
    lesson = Lesson(corpus, taught, Heads.trained(teacher).requires_grad_(False))
    stages = Checkpoints(work, recipe.seed, teacher.digest, student, [drawing.args for drawing in drawings])
    own = _fitted(lesson, recipe, stages).stored()

    output.mkdir(parents=True, exist_ok=True)
    StoredEncoder(student, encoder_graph(student, own), own).save(output)
    card = replace(teacher, folder=output, name=output.name, backbone=student, shares=FULL)
    corpus.features = _Translated(drawings, untranslated, work, Translator.restored(student, own))
    return calibrated(card, corpus)


def _fitted(lesson: Lesson, recipe: Distilling, stages: Checkpoints) -> Translator:
    torch.manual_seed(recipe.seed)
    translator, corpus, heads = Translator(recipe.student).eval(), lesson.corpus, lesson.heads
    translator.regions.given, translator.regions.wanted = corpus.standard_regions, heads.standard_regions
    translator.summary.given, translator.summary.wanted = corpus.standard_summary, heads.standard_summary
    of_regions = recipe.student.region_translator, recipe.regions
    of_summary = recipe.student.summary_translator, recipe.summary
    fit_regions(translator, lesson, recipe.regions, stages.begin("regions", of_regions))
    fit_summary(translator, lesson, recipe.summary, stages.begin("summary", of_regions, of_summary))
    return translator


class _Translated(Features):
    """The finished student's features, without running its transformer again."""

    def __init__(
        self, drawings: Sequence[Drawing], untranslated: StoredEncoder, work: Path, translator: Translator
    ) -> None:
        super().__init__(drawings, untranslated, work)
        self._translator = translator

    def regions(self, rows: Iterable[int]) -> NDArray[np.float16]:
        return self._both(list(rows))[0]

    def summary(self, rows: Iterable[int]) -> NDArray[np.float16]:
        return self._both(list(rows))[1]

    def _both(self, rows: list[int]) -> list[NDArray[np.float16]]:
        given = (torch.from_numpy(part).float() for part in (super().regions(rows), super().summary(rows)))
        return [part.half().numpy() for part in self._translator(*given)]
