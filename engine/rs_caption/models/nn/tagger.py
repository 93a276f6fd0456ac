"""The built-in models' attribute heads: what is in a chip, which of it matters, and where it lies."""

import torch
from torch import Tensor, nn

from rs_caption.models.backends import VERDICTS
from rs_caption.models.backends.onnx import STEP_WEIGHTS
from rs_caption.models.config import ModelConfig
from rs_caption.models.encoders import Encoder
from rs_caption.models.encoders.siglip2 import WIDTH
from rs_caption.models.nn import Standardiser
from rs_caption.models.nn.distilled import DistilledTagger

PEAK_REGIONS, REGION_UNITS = 4, 384


class RegionHead(nn.Module):
    """One hidden layer, which reads each region beside the whole chip."""

    def __init__(self, backbone: Encoder, things: int) -> None:
        super().__init__()
        self.region = nn.Linear(backbone.region_size, REGION_UNITS)
        self.context = nn.Linear(backbone.summary_size, REGION_UNITS, bias=False)
        self.verdicts = nn.Linear(2 * REGION_UNITS, VERDICTS * things)

    def forward(self, regions: Tensor, features: Tensor) -> Tensor:
        pooled = self.pooled(self.region(regions), self.context(features[:, : self.context.in_features]))
        return self.verdicts(pooled).unflatten(1, (VERDICTS, -1))

    @staticmethod
    def pooled(local: Tensor, context: Tensor) -> Tensor:
        """How widely each unit fires, and how strongly at most."""
        hidden = (local + context[:, None]).relu()
        return torch.cat([(hidden.mean(1) + 1e-3).sqrt(), hidden.max(1).values], 1)


class Tagger(nn.Module):
    """Its verdicts add up a layer that is linear in SigLIP2's features, and a `RegionHead`."""

    def __init__(self, backbone: Encoder, things: int) -> None:
        super().__init__()
        self.prompts = nn.Linear(WIDTH, things, bias=False)
        features = backbone.summary_size + backbone.region_size + things
        self.standard = Standardiser(features)
        self.verdicts = nn.Linear(features, VERDICTS * things)
        self.by_region = RegionHead(backbone, things)
        self.texts = nn.Linear(WIDTH, things, bias=False)
        self.lead_gain = nn.Parameter(torch.zeros(VERDICTS, things))
        self.evidence = nn.Linear(WIDTH, things)

    def forward(self, regions: Tensor, summary: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The parts of an `Observation`, in order."""
        features = self.standard(self.features(regions, summary))
        verdicts = self.verdicts(features).unflatten(1, (VERDICTS, -1)) + self.by_region(regions, features)
        return (
            verdicts + self.lead_gain * self.leads(features)[:, None],
            self.evidence(regions),
            summary[:, :WIDTH],
        )

    def features(self, regions: Tensor, summary: Tensor) -> Tensor:
        """The global embedding, how the regions vary, and how well each thing's prompts fit the best ones."""
        spread = (regions - regions.mean(1, keepdim=True)).square().mean(1).sqrt()
        return torch.cat([summary, spread, self.prompts(regions).topk(PEAK_REGIONS, 1).values.mean(1)], 1)

    def leads(self, features: Tensor) -> Tensor:
        """By how much each thing's text fits the chip better than any other's."""
        scores = self.texts(features[:, :WIDTH])
        first, second = scores.topk(2, 1).values.split(1, 1)
        return scores - torch.where(scores == first, second, first)


def trained_tagger(config: ModelConfig) -> nn.Module:
    weights = {
        name: torch.from_numpy(array)
        for name, array in config.weights().items()
        if not name.startswith(STEP_WEIGHTS)
    }
    backbone, things = config.backbone, len(weights["evidence.bias"])
    tagger = (
        Tagger(backbone, things)
        if backbone.space
        else DistilledTagger(backbone, things, config.sizes.attribute_head)
    )
    tagger.load_state_dict(weights)
    return tagger.eval()
