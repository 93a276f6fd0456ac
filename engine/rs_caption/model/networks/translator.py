"""From a student's features to those that the full-size encoder would have given."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from rs_caption.model.backbone import Student, Weights, quantised_matrix
from rs_caption.model.networks.standardiser import Standardiser


class Correction(nn.Module):
    """Keeps a share of each feature, and adds what one hidden layer makes of them all and of a context."""

    def __init__(self, size: int, context: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.given, self.wanted = Standardiser(size), Standardiser(size)
        self.from_features, self.from_context = nn.Linear(size, width), nn.Linear(context, width)
        self.added = nn.Linear(width, size)
        self.kept = nn.Parameter(torch.full([size], 0.5))
        self.dropout = nn.Dropout(dropout)

    def forward(self, features: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """The corrected features, still standardised, and the hidden layer."""
        standard, context = self.given(features), self.dropout(context)
        hidden = functional.gelu(self.from_features(self.dropout(standard)) + self.from_context(context))
        return self.kept * standard + self.added(hidden), hidden


class Translator(nn.Module):
    def __init__(self, student: Student) -> None:
        super().__init__()
        self._last_tap = 2 * student.width
        self.regions = Correction(student.region_size, self._last_tap, student.region_translator)
        self.summary = Correction(
            student.summary_size, 2 * student.region_translator, student.summary_translator, dropout=0.3
        )

    def forward(self, regions: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        regions, found = self.standard_regions(regions, summary)
        summary, _ = self.summary(summary, found)
        return self.regions.wanted.undo(regions), self.summary.wanted.undo(summary)

    def standard_regions(self, regions: Tensor, summary: Tensor) -> tuple[Tensor, Tensor]:
        """With the summary's context: what was found on the whole, and what anywhere."""
        regions, hidden = self.regions(regions, self.scene(summary))
        return regions, torch.cat([hidden.mean(1), hidden.amax(1)], 1)

    def scene(self, summary: Tensor) -> Tensor:
        """The regions' context."""
        return self.summary.given(summary)[:, None, -self._last_tap :]

    def stored(self) -> Weights:
        """As the ONNX graph takes them: matrices in int8, as (inputs, outputs)."""
        weights: Weights = {}
        for name, tensor in self.state_dict().items():
            array = tensor.numpy()
            weights |= (
                quantised_matrix(name, np.ascontiguousarray(array.T)) if array.ndim == 2 else {name: array}
            )
        return weights

    @classmethod
    def restored(cls, student: Student, stored: Weights) -> Self:
        translator = cls(student)
        state = {name: torch.tensor(stored[name]) for name in translator.state_dict()}
        for name, tensor in state.items():
            if tensor.ndim == 2:
                state[name] = (tensor * torch.tensor(stored[name.replace(".weight", ".scale")])).T
        translator.load_state_dict(state)
        return translator.eval().requires_grad_(False)
