"""Cross-validation that holds out whole sources, as users' maps are of other sensors."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from recipes.examples import Example
from rs_caption.datasets.splits import TRAIN

FOLDS = 3


def folds_of(examples: Sequence[Example]) -> Tensor:
    """Validation chips are in fold -1."""
    folds: dict[str, int] = {}
    sizes = [0] * FOLDS
    for source, size in Counter(e.source for e in examples if e.split == TRAIN).most_common():
        folds[source] = smallest = sizes.index(min(sizes))
        sizes[smallest] += size
    return torch.tensor([folds[e.source] if e.split == TRAIN else -1 for e in examples])


def held_out(folds: Tensor, by_all: Tensor, without: Sequence[Tensor]) -> Tensor:
    """Each chip's verdicts by a fit that did not see its source, from all chips' verdicts by each fit."""
    verdicts, upper = by_all.clone(), _upper_tail(by_all)
    for fold, own in enumerate(without):
        # A fit that lacks a thing's main source has a low bias, just where that thing is plentiful.
        verdicts[folds == fold] = own[folds == fold] + upper - _upper_tail(own)
    return verdicts


def _upper_tail(logits: Tensor) -> Tensor:
    return logits.mean(0) + 2 * logits.std(0)
