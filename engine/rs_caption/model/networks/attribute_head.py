"""What is in a chip, which of it matters, and where it lies."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rs_caption.model.card import AnyBackbone
from rs_caption.model.voices import Voice

SUMMARY_GAIN = 0.3


class AttributeLogits(NamedTuple):
    present: Tensor
    main: Tensor
    evidence: Tensor
    """For each attribute in each region. No region is ever labelled: it is learnt from whole chips."""
    voices: Tensor

    @property
    def attributes(self) -> Tensor:
        """The `present` probabilities, then the `main` ones."""
        return torch.cat([self.present, self.main], 1).sigmoid()


class AttributeHead(nn.Module):
    def __init__(self, backbone: AnyBackbone, attributes: int, width: int) -> None:
        super().__init__()
        self.region = nn.Sequential(nn.Linear(backbone.region_size, width), nn.GELU())
        self.evidence = nn.Linear(width, attributes)
        self.scene = nn.Sequential(nn.Dropout(0.4), nn.Linear(backbone.summary_size, width), nn.GELU())
        self.mix = nn.Sequential(nn.Dropout(0.2), nn.Linear(3 * width + 1, 2 * width), nn.GELU())
        self.verdicts = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * width, 2 * attributes))
        self.voices = nn.Linear(backbone.summary_size, len(Voice))
        self.peak_gain = nn.Parameter(torch.full((2, attributes), 0.4))
        self.area_gain = nn.Parameter(torch.full((2, attributes), 0.2))

    def forward(self, regions: Tensor, summary: Tensor, coarse: Tensor) -> AttributeLogits:
        return self.judge(*self.look(regions), summary, coarse)

    def look(self, regions: Tensor) -> tuple[Tensor, Tensor]:
        """All that the verdicts need of the regions: a pooled view of them, and the evidence."""
        local = self.region(regions)
        return torch.cat([local.mean(1), local.max(1).values], 1), self.evidence(local)

    def judge(self, pooled: Tensor, evidence: Tensor, summary: Tensor, coarse: Tensor) -> AttributeLogits:
        summary = SUMMARY_GAIN * summary
        scene = torch.cat([self.scene(summary), pooled, coarse[:, None]], 1)
        verdicts = self.verdicts(self.mix(scene)).split(self.evidence.out_features, 1)
        voices = self.voices(summary)
        area = (evidence.sigmoid().mean(1) + 1e-3).log()
        from_regions = self.peak_gain[:, None] * peak(evidence) + self.area_gain[:, None] * area
        return AttributeLogits(verdicts[0] + from_regions[0], verdicts[1] + from_regions[1], evidence, voices)


def peak(evidence: Tensor) -> Tensor:
    """A soft maximum over the regions."""
    return (evidence.softmax(1) * evidence).sum(1)
