"""Everything that we train, on top of the frozen encoder."""

from typing import Self

import torch
from torch import Tensor, nn

from rs_caption.model.backbone import Backbone
from rs_caption.model.card import Card, Sizes
from rs_caption.model.networks.attribute_head import AttributeHead
from rs_caption.model.networks.decoder import Decoder
from rs_caption.model.networks.search_head import SearchHead


class Standardiser(nn.Module):
    """Gives each feature the mean 0 and spread 1 that it had over the training set."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.spread


class Heads(nn.Module):
    def __init__(self, backbone: Backbone, sizes: Sizes, attributes: int, words: int) -> None:
        super().__init__()
        self.standard_regions = Standardiser(backbone.region_size)
        self.standard_summary = Standardiser(backbone.summary_size)
        self.attribute_head = AttributeHead(backbone, attributes, sizes.attribute_head)
        self.search_head = SearchHead(backbone, attributes, sizes.search_head)
        self.decoder = Decoder(backbone, words, attributes, sizes.decoder)

    @classmethod
    def of(cls, card: Card) -> Self:
        return cls(card.backbone, card.sizes, len(card.attributes), len(card.words))

    @classmethod
    def trained(cls, card: Card) -> Self:
        heads = cls.of(card)
        heads.load_state_dict({name: torch.from_numpy(array) for name, array in card.weights().items()})
        return heads.eval()

    def forward(self, regions: Tensor, summary: Tensor, coarse: Tensor) -> tuple[Tensor, ...]:
        """The parts of a `Perception`, in order."""
        regions, summary = self.standard_regions(regions), self.standard_summary(summary)
        logits = self.attribute_head(regions, summary, coarse)
        present, main = logits.present.sigmoid(), logits.main.sigmoid()
        attributes = torch.cat([present, main], 1)
        vector = self.search_head(summary, attributes)
        memory = self.decoder.reader(regions, summary, attributes, logits.evidence)
        return present, main, logits.voices.softmax(1), vector, *memory
