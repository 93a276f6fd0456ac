"""What a decoder is shown of each image while it learns: cached features, or an encoder that learns too."""

from copy import deepcopy
from typing import NamedTuple

import torch
from torch import Tensor, nn

from rs_caption.model.networks.heads import Heads
from rs_caption.training.corpus import Corpus
from rs_caption.training.features import drawn
from rs_caption.training.fit_attributes import attribute_loss, sightings


class Seen(NamedTuple):
    features: tuple[Tensor, ...]
    """As a reader takes them."""
    loss: Tensor | float = 0.0


class FrozenSight:
    def __init__(self, corpus: Corpus, heads: Heads, device: torch.device, *, attributes: bool) -> None:
        self.learners: dict[str, nn.Module] = {}
        self._corpus, self._device = corpus, device
        self._sightings = sightings(heads.attribute_head, corpus) if attributes else ()

    def __call__(self, rows: Tensor) -> Seen:
        parts = self._corpus.regions(rows), self._corpus.summary(rows), *(s[rows] for s in self._sightings)
        return Seen(tuple(part.to(self._device).float() for part in parts))


class JointSight:
    """The attribute head learns along, so that its tags hold for the encoder as it changes."""

    def __init__(
        self, corpus: Corpus, heads: Heads, device: torch.device, encoder: nn.Module, targets: Tensor
    ) -> None:
        self.learners: dict[str, nn.Module] = {"encoder": encoder, "attribute_head": heads.attribute_head}
        self._corpus, self._heads, self._device, self._targets = corpus, heads, device, targets
        self._standard_regions, self._standard_summary = (
            deepcopy(scales).to(device) for scales in (heads.standard_regions, heads.standard_summary)
        )

    def __call__(self, rows: Tensor) -> Seen:
        heads, device = self._heads, self._device
        chips = drawn(self._corpus.examples[row].drawing for row in rows.tolist())
        regions, summary = self.learners["encoder"](chips.to(device))
        regions, summary = self._standard_regions(regions), self._standard_summary(summary)
        logits = heads.attribute_head(regions, summary, self._corpus.coarse[rows].to(device))
        targets = self._targets[rows].to(device)
        loss = attribute_loss(logits, targets, torch.ones_like(targets)) / targets.shape[2]
        return Seen((regions, summary, logits.attributes, logits.evidence), loss)


Sight = FrozenSight | JointSight
