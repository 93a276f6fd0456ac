"""A chip's direction in the sentence encoder's space."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from rs_caption.model.backbone import Backbone

VECTOR_SIZE = 384


class SearchHead(nn.Module):
    def __init__(self, backbone: Backbone, attributes: int, width: int) -> None:
        super().__init__()
        self.scene = nn.Sequential(nn.Dropout(0.3), nn.Linear(backbone.summary_size, width), nn.GELU())
        self.project = nn.Linear(width + 2 * attributes, VECTOR_SIZE)

    def forward(self, regions: Tensor, summary: Tensor, attributes: Tensor) -> Tensor:
        return functional.normalize(self.project(torch.cat([self.scene(summary), attributes], 1)), dim=1)
