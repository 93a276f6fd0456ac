"""Everything that we train, on top of the encoder."""

from typing import Self

import torch
from torch import Tensor, nn

from rs_caption.model.card import Card, Learnt
from rs_caption.model.networks.attribute_head import AttributeHead
from rs_caption.model.networks.lessons import Shift, TwoWriters
from rs_caption.model.networks.methods import decoder_of, writer_of
from rs_caption.model.networks.search_head import SearchHead
from rs_caption.model.networks.standardiser import Standardiser


class Heads(nn.Module):
    def __init__(self, card: Card) -> None:
        super().__init__()
        backbone, sizes, learnt = card.backbone, card.sizes, card.learnt or Learnt(0, 0)
        attributes = len(card.attributes) - learnt.attributes
        self.standard_regions = Standardiser(backbone.region_size)
        self.standard_summary = Standardiser(backbone.summary_size)
        self.attribute_head = AttributeHead(backbone, attributes, sizes.attribute_head)
        self.search_head = SearchHead(backbone, attributes, sizes.search_head)
        self.decoder = decoder_of(card, attributes, len(card.words) - learnt.words)
        self.shift = Shift(backbone.summary_size, len(card.attributes)) if card.learnt else None
        if learnt.attributes:
            new = writer_of(card, len(card.attributes), len(card.words))
            self.decoder.writer = TwoWriters(self.decoder.writer, new, learnt)

    @classmethod
    def trained(cls, card: Card) -> Self:
        heads = cls(card)
        heads.load_state_dict({name: torch.from_numpy(array) for name, array in card.weights().items()})
        return heads.eval()

    def forward(self, regions: Tensor, summary: Tensor, coarse: Tensor) -> tuple[Tensor, ...]:
        """The parts of a `Perception`, in order."""
        regions, summary = self.standard_regions(regions), self.standard_summary(summary)
        logits = self.attribute_head(regions, summary, coarse)
        vector = self.search_head(summary, logits.attributes)
        memory = self.decoder.reader(regions, summary, logits.attributes, logits.evidence)
        present, main = self.shift(summary, *logits[:2]) if self.shift else logits[:2]
        return present.sigmoid(), main.sigmoid(), logits.voices.softmax(1), vector, *memory
