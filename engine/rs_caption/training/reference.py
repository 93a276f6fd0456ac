"""The summaries of some training chips, kept with a model so that fine-tuning knows what to leave alone."""

from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor

from rs_caption.model.card import Card
from rs_caption.training.corpus import Corpus, evenly
from rs_caption.training.data.splits import TRAIN

REFERENCE = "reference.safetensors"
CHIPS = 900
STEPS_A_SPREAD = 8
"""Coarse, so that the file compresses."""


def save_reference(folder: Path, corpus: Corpus) -> None:
    summary = corpus.summary(evenly(corpus.rows(TRAIN), CHIPS))
    steps = (STEPS_A_SPREAD * summary).round().clamp(-127, 127).to(torch.int8)
    (folder / REFERENCE).write_bytes(safetensors.torch.save({"summary": steps}))


def read_reference(card: Card) -> Tensor:
    """Standardised."""
    return safetensors.torch.load(card.read(REFERENCE))["summary"].float() / STEPS_A_SPREAD
