"""Adapt `fast`'s encoder, so that it and its heads give what the default gives for the same chip."""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from rs_caption.models.encoders.dinov2 import Distilled, update_units
from rs_caption.models.encoders.siglip2 import WIDTH, Siglip2
from rs_caption.models.nn import Standardiser
from rs_caption.models.nn.dinov2 import Dinov2
from rs_caption.models.nn.distilled import DistilledTagger
from rs_caption.training.features import FeatureCache
from rs_caption.training.loop import Checkpoints, Schedule, fit

RANK, HEAD_WIDTH = 48, 512
UPDATE_GAIN = 3.0
"""How much faster the encoder learns than its factors do."""
STEPS_A_SPREAD = 12
"""The factors are rounded to so many steps for each standard deviation."""
HEADS_FIRST, FIRST_CHIPS = Schedule(epochs=5, learning_rate=2e-3, batch_size=64, weight_decay=0.05), 3000
SCHEDULE = Schedule(epochs=2, learning_rate=1e-3, batch_size=32, weight_decay=0.05)
LOSS_WEIGHTS = {"verdicts": 1.5, "log odds": 2, "evidence": 1, "embedding": 12, "regions": 8, "texture": 3}


class Student(nn.Module):
    """DINOv2 with low-rank updates, its tagger, and two heads that serve only to teach it more."""

    def __init__(self, things: int) -> None:
        super().__init__()
        weights = Distilled().float_weights({})
        self._published = {name: torch.from_numpy(array) for name, array in weights.items()}
        matrices = {name: x for name, x in weights.items() if name.endswith("weight") and x.ndim == 2}
        self._units = {name: torch.from_numpy(update_units(x.astype("f4"))) for name, x in matrices.items()}
        self.down = nn.ParameterList(0.05 * torch.randn(len(x), RANK) for x in matrices.values())
        self.up = nn.ParameterList(torch.zeros(RANK, x.shape[1]) for x in matrices.values())
        self.tagger = DistilledTagger(Distilled(), things, HEAD_WIDTH)
        self.regions = nn.Sequential(
            nn.Linear(Distilled().region_size, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH)
        )
        self.texture = nn.Linear(HEAD_WIDTH, Siglip2.summary_size - WIDTH)

    def encode(self, chips: Tensor) -> tuple[Tensor, Tensor]:
        updated = {
            name: self._published[name].addmm(down, up * units, alpha=UPDATE_GAIN)
            for (name, units), down, up in zip(self._units.items(), self.down, self.up, strict=True)
        }
        return Dinov2(Distilled(), self._published | updated, torch.bfloat16)(chips)

    @torch.no_grad()
    def learnt(self) -> dict[str, dict[str, Tensor]]:
        """The encoder's own weights, as a model folder stores them, and the tagger's."""
        updates = {}
        for name, *factors in zip(self._units, self.down, self.up, strict=True):
            layer, steps = name.removesuffix("weight"), [factor.std() / STEPS_A_SPREAD for factor in factors]
            for part, factor, step in zip(("down", "up"), factors, steps, strict=True):
                updates[layer + part] = (factor / step).round().clamp(-127, 127).to(torch.int8)
            updates[f"{layer}scale"] = UPDATE_GAIN * steps[0] * steps[1][None]
        return {"encoder": updates, "tagger": self.tagger.state_dict()}


def train_student(
    teacher: nn.Module, seen: FeatureCache, chips: Mapping[int, Tensor], stages: Checkpoints
) -> Student:
    """`chips` are by their rows in `seen`, which holds the teacher's features.

    The heads learn first, or their early errors would spoil the encoder (Kumar et al., 2022).
    """
    checkpoint, rows = stages.begin("heads", HEADS_FIRST), torch.tensor(list(chips))
    first = rows[torch.randperm(len(rows))[:FIRST_CHIPS]]

    def encoded(batch: Tensor) -> tuple[Tensor, Tensor]:
        return student.encode(torch.stack([chips[row] for row in batch.tolist()]))

    with torch.no_grad():
        regions, summary = seen.tensors(first.tolist())
        verdicts, evidence, embedding = teacher(regions, summary)
        tagger = (student := Student(verdicts.shape[2])).tagger
        tagger.verdicts.bias.copy_(verdicts.mean(0).flatten())
        tagger.evidence.bias.copy_(evidence.mean((0, 1)))
        frozen = list(map(torch.cat, zip(*map(encoded, first.split(HEADS_FIRST.batch_size)), strict=True)))
    tagger.standard_regions, tagger.standard_summary = map(_standardiser, frozen)
    tagger.standard_embedding, whitening = _standardiser(embedding), whitening_of(embedding)
    standard_regions, standard_texture = _standardiser(regions), _standardiser(summary[:, WIDTH:])

    def loss_of(batch: Tensor, own_regions: Tensor, own_summary: Tensor) -> Tensor:
        regions, summary = seen.tensors(batch.tolist())
        with torch.no_grad():
            taught = teacher(regions, summary)
        local, scene = tagger.hidden(own_regions, own_summary)
        guessed = student.regions(_regridded(tagger.standard_regions(own_regions), regions))
        losses = tagger_losses(tagger.observed(local, scene), taught, whitening)
        losses["regions"] = functional.mse_loss(guessed, standard_regions(regions))
        losses["texture"] = functional.mse_loss(student.texture(scene), standard_texture(summary[:, WIDTH:]))
        return total(losses)

    heads, places = nn.ModuleList([tagger, student.regions, student.texture]), torch.arange(len(first))
    fit(
        heads,
        lambda at: loss_of(first[at], frozen[0][at], frozen[1][at]),
        lambda: places,
        HEADS_FIRST,
        checkpoint,
    )
    checkpoint = stages.begin("encoder", HEADS_FIRST, SCHEDULE)
    fit(student, lambda batch: loss_of(batch, *encoded(batch)), lambda: rows, SCHEDULE, checkpoint)
    return student


def tagger_losses(own: Sequence[Tensor], taught: Sequence[Tensor], whitening: Tensor) -> dict[str, Tensor]:
    """Both are the parts of an `Observation`."""
    verdicts, evidence, embedding = taught
    return {
        "verdicts": verdict_loss(own[0], verdicts),
        # How far a rare thing is from being there says something of it in every chip.
        "log odds": functional.smooth_l1_loss(own[0], verdicts, beta=2),
        "evidence": _divergence(own[1], _regridded(evidence, own[1])).sum(2).mean(),
        "embedding": ((own[2] - embedding) @ whitening).square().sum(1).mean(),
    }


def verdict_loss(own: Tensor, taught: Tensor) -> Tensor:
    """A thing's number counts only where it is there."""
    present, main, number = _divergence(own, taught).unbind(1)
    return (present + main + number * taught[:, 0].sigmoid()).sum(1).mean()


def total(losses: dict[str, Tensor]) -> Tensor:
    return torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum()


def whitening_of(embeddings: Tensor) -> Tensor:
    """Goes half-way, since rare things lie along axes that vary little. The variances then sum to 1."""
    variances, axes = torch.linalg.eigh(embeddings.T.cov())
    gains = (variances + variances.mean()) ** -0.25
    return axes * gains / (variances * gains**2).sum().sqrt()


def _divergence(own: Tensor, taught: Tensor) -> Tensor:
    """Kullback and Leibler's, between two log odds."""
    return functional.softplus(own) - functional.softplus(taught) - taught.sigmoid() * (own - taught)


def _regridded(regions: Tensor, like: Tensor) -> Tensor:
    grids = regions.mT.unflatten(2, (math.isqrt(regions.shape[1]), -1))
    return functional.interpolate(grids, math.isqrt(like.shape[1]), mode="bilinear").flatten(2).mT


def _standardiser(sample: Tensor) -> Standardiser:
    standard = Standardiser.of(sample)
    standard.spread += 0.1 * standard.spread.median()
    return standard
