"""Examples together with their features, ready to be cut into batches."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from rs_caption.model.backbone import Backbone
from rs_caption.model.networks.heads import Standardiser
from rs_caption.model.voices import Voice
from rs_caption.training.example import Example
from rs_caption.training.examples import TRAIN
from rs_caption.training.features import features_of

SAMPLE = 4000


class Corpus:
    def __init__(self, examples: Sequence[Example], backbone: Backbone, work: Path) -> None:
        self.examples, self.backbone = examples, backbone
        self.features = features_of([example.drawing for example in examples], backbone, work)
        self.coarse = torch.tensor([example.voice == Voice.LAND_COVER for example in examples]).float()
        training = self.rows(TRAIN)
        sample = training[np.linspace(0, len(training) - 1, min(SAMPLE, len(training))).astype(int)].numpy()
        self.standard_regions = _fitted(self.features.regions[sample, ::7].reshape(-1, backbone.region_size))
        self.standard_summary = _fitted(self.features.summary[sample])

    def without(self, is_left_out: Callable[[Example], bool]) -> Self:
        part = copy(self)
        part.examples = [replace(e, split="left out") if is_left_out(e) else e for e in self.examples]
        return part

    def rows(self, split: str, wanted: Callable[[Example], object] = bool) -> Tensor:
        chosen = [
            row for row, example in enumerate(self.examples) if example.split == split and wanted(example)
        ]
        return torch.tensor(chosen, dtype=torch.int64)

    def regions(self, rows: Tensor) -> Tensor:
        regions = torch.from_numpy(self.features.regions)[rows].float()
        return regions.sub_(self.standard_regions.mean).div_(self.standard_regions.spread)

    def summary(self, rows: Tensor) -> Tensor:
        return self.standard_summary(torch.from_numpy(self.features.summary)[rows].float())


def _fitted(features: np.ndarray) -> Standardiser:
    values, standardiser = torch.from_numpy(features).float(), Standardiser(features.shape[1])
    # Rounded now, as they will be when stored.
    standardiser.mean, standardiser.spread = (
        values.mean(0).half().float(),
        (values.std(0) + 1e-3).half().float(),
    )
    return standardiser
