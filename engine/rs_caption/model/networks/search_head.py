"""A chip's direction in the sentence encoder's space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rs_caption.model.card import AnyBackbone
from rs_caption.model.relevance import SHARPNESS, VECTOR_SIZE, log_odds

TYPICAL_CAPTIONS = 1024
SUMMARY_GAIN = 0.3


class HubCheck(nn.Module):
    """Holds back a hub: a vector that would head the hits of many unlike captions, at their own chips' cost.

    It is set once the rest of the head is trained, and does nothing until then.
    """

    captions: Tensor
    offsets: Tensor
    """Less the log of how strongly the training chips compete for each caption."""
    retreat: Tensor
    """The way in which a vector becomes less like every caption, and stays as like the attributes' names."""

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("captions", torch.zeros(TYPICAL_CAPTIONS, VECTOR_SIZE))
        self.register_buffer("offsets", torch.zeros(TYPICAL_CAPTIONS))
        self.register_buffer("retreat", torch.zeros(VECTOR_SIZE))

    def forward(self, vectors: Tensor) -> Tensor:
        won = (log_odds(functional.linear(vectors, self.captions)) + self.offsets).logsumexp(1, keepdim=True)
        return functional.normalize(vectors + won.relu() / SHARPNESS * self.retreat, dim=1)


class SearchHead(nn.Module):
    def __init__(self, backbone: AnyBackbone, attributes: int, width: int) -> None:
        super().__init__()
        self.scene = nn.Sequential(
            nn.Dropout(0.3), nn.Linear(backbone.summary_size, width), nn.GELU(), nn.Dropout(0.2)
        )
        self.beliefs = nn.Sequential(nn.Linear(4 * attributes, width // 2), nn.GELU())
        self.project = nn.Linear(width + width // 2 + 4 * attributes, VECTOR_SIZE)
        self.hub_check = HubCheck()

    def forward(self, summary: Tensor, attributes: Tensor) -> Tensor:
        return self.hub_check(self.unchecked(summary, attributes))

    def unchecked(self, summary: Tensor, attributes: Tensor) -> Tensor:
        odds = (attributes + 1e-3).log() - (1 - attributes + 1e-3).log()
        beliefs = torch.cat([4 * attributes, odds / 2 + 2], 1)
        seen = torch.cat([self.scene(SUMMARY_GAIN * summary), self.beliefs(beliefs), beliefs], 1)
        return functional.normalize(self.project(seen), dim=1)
