"""Measure on overhead imagery what `models.encoders.compression` needs. It reads no labels."""

from collections import defaultdict
from pathlib import Path
from random import Random

import numpy as np
import torch
from torch import Tensor

from recipes.examples import View, gather_examples
from recipes.labels import read_crops
from rs_caption.datasets.splits import TRAIN
from rs_caption.models.encoders.compression import SMOOTHED, cosines, update_of
from rs_caption.models.encoders.siglip2 import PATCH, SIDE, WIDTH, Published, image_tower
from rs_caption.models.nn import dequantised
from rs_caption.models.nn.merging import cells
from rs_caption.models.nn.siglip2 import ImageTower
from rs_caption.models.session import Weights
from rs_caption.progress import track
from rs_caption.training.features import drawn

OPEN_CHIPS, OTHER_CHIPS, BATCH = 1800, 600, 8
UNITS = 2560, 2752, 2752, 2560, 2560, 2560, 2176, 1920, 1216, 896, 896, 1152
"""Of each block's 3,072. A further cut would move the verdicts about as far in each, for the work saved."""
RANK, RIDGE = 128, 0.005
ROUNDING = 0.03
"""What rounding each factor of an update may add to the squared error that pruning leaves."""
SPIKE = 60
"""A few tokens have units far above this. They would drown the others' covariance."""
REGION_WEIGHT = 0.5 / (SIDE // 2)
MIGRATION, LEAST_FACTOR = 0.6, 0.25
"""The share of a channel's size that smoothing moves from the inputs to the weights, and its limit."""
NOISE = 1.0
"""The variance that the Wiener filter expects, in grey levels."""


def calibration_chips(data: Path) -> Tensor:
    """Mostly open imagery, which has the rare things."""
    examples, rng = gather_examples(read_crops(data)), Random(0)  # nosec B311
    usable = [one for one in examples if one.split == TRAIN and one.view != View.NOISY]
    chosen = rng.sample([one for one in usable if one.is_open and one.view == View.PLAIN], OPEN_CHIPS)
    chosen += rng.sample([one for one in usable if not one.is_open], OTHER_CHIPS)
    return drawn(one.maker for one in chosen)


def fit_compression(published: Published, chips: Tensor) -> Weights:
    weights = dequantised(image_tower(published, {}), torch.device("cpu"))
    tower = _WatchedTower({name: tensor.bfloat16() for name, tensor in weights.items()})
    torch.manual_seed(0)
    for batch in track(batches := chips.split(BATCH), "Measuring the tower", len(batches)):
        tower.measure(batch)
    fitted = {"patch.gains": _wiener_gains(chips).numpy()}
    for index, count in enumerate(UNITS):
        name = f"blocks.{index}."
        own = pruning(tower.units[f"{name}fc2"], weights[f"{name}fc2.weight"], count)
        for layer in SMOOTHED.values():
            sizes = torch.cat(tower.sizes[name + layer]).mean(0)
            own[layer] = _smoothing(sizes, weights[f"{name}{layer}.weight"]).half().numpy()
        fitted |= {name + part: np.ascontiguousarray(array) for part, array in own.items()}
    return fitted


class Units:
    """Sums over the tokens, for one MLP's hidden units."""

    def __init__(self, count: int = 4 * WIDTH) -> None:
        self._tokens, self._sums, self._products = 0, torch.zeros(count), torch.zeros(count, count)
        self.importance = torch.zeros(count)
        """How far the output would move if the unit stayed at its mean, squared."""

    def add(self, hidden: Tensor, gradient: Tensor) -> None:
        """Both are (chips, tokens, units)."""
        usual = hidden[hidden.amax(2) < SPIKE]
        self._tokens += len(usual)
        self._sums += usual.float().sum(0)
        self._products += usual.T @ usual
        self.importance += ((hidden - self.mean) * gradient).sum(1).square().sum(0)

    @property
    def mean(self) -> Tensor:
        return self._sums / self._tokens

    @property
    def covariance(self) -> Tensor:
        return (self._products / self._tokens - self.mean.outer(self.mean)).double()


class _WatchedTower(ImageTower):
    def __init__(self, weights: dict[str, Tensor]) -> None:
        super().__init__(weights)
        self.units = defaultdict[str, Units](Units)
        self.sizes = defaultdict[str, list[Tensor]](list)
        """For each smoothed layer, each chip's largest input in each channel."""
        self._hidden: dict[str, Tensor] = {}

    def measure(self, chips: Tensor) -> None:
        """One random direction of the output a chip is enough, as there are many chips."""
        regions, summary = self(chips.float().requires_grad_())
        output = torch.cat([summary[:, :WIDTH], REGION_WEIGHT * regions.flatten(1)], 1)
        gradients = torch.autograd.grad(output, list(self._hidden.values()), torch.randn_like(output))
        for (layer, hidden), gradient in zip(self._hidden.items(), gradients, strict=True):
            self.units[layer].add(hidden.detach(), gradient)

    def _linear(self, tokens: Tensor, layer: str) -> Tensor:
        if layer.startswith("blocks") and layer.endswith("fc2"):
            self._hidden[layer] = tokens
        elif layer.startswith("blocks"):
            self.sizes[layer].append(tokens.detach().abs().amax(1).float())
        return super()._linear(tokens, layer)


def pruning(units: Units, matrix: Tensor, count: int) -> Weights:
    """Keeps `count` rows of `matrix`, and regresses what the other units gave on the kept ones."""
    covariance, matrix = units.covariance, matrix.double()
    kept = _least_replaceable(covariance, units.importance, count)
    lost, own = matrix * ~kept[:, None], covariance[kept][:, kept]
    own += RIDGE * (own.diag() + own.diag().median()).diag()
    update = torch.linalg.solve(own, covariance[kept] @ lost)
    variances, axes = (part[..., -RANK:] for part in torch.linalg.eigh(update.T @ own @ update))
    allowed = ROUNDING * ((lost * (covariance @ lost)).sum() - variances.sum())
    # Each factor is scaled so that a step anywhere in it costs the same.
    spreads, strengths = own.diag().sqrt().float(), variances.clamp(min=1e-12).sqrt()
    (down, down_steps), (up, up_steps) = (
        _rounded(factor, allowed) for factor in (spreads[:, None] * update @ axes, axes * strengths)
    )
    steps = (down_steps * up_steps / strengths).float()
    parts = {"kept": kept, "down": down, "up": up.T, "spreads": spreads, "steps": steps}
    fitted = {name: part.numpy() for name, part in parts.items()}
    mean = units.mean.double()
    shift = mean @ lost - mean[kept] @ torch.from_numpy(update_of(fitted))
    return fitted | {"shift": shift.float().numpy()}


def _least_replaceable(covariance: Tensor, importance: Tensor, count: int) -> Tensor:
    """A unit costs its importance, times the share of it that the rest cannot predict (Hassibi, 1993)."""
    spreads, kept = covariance.diag().clamp(min=1e-12).sqrt(), torch.ones(len(covariance), dtype=torch.bool)
    correlation = covariance / spreads.outer(spreads) + 2 * RIDGE * torch.eye(len(kept))
    precision = correlation.inverse().float().contiguous()
    for _ in range(len(kept) - count):
        gone = (importance / precision.diag()).where(kept, torch.inf).argmin()
        kept[gone], row = False, precision[gone].clone()
        precision.addr_(row, -row / row[gone])
    return kept


def _rounded(factor: Tensor, squared_error: Tensor) -> tuple[Tensor, Tensor]:
    """As coarse as that error allows, so that it compresses. Each column has a step."""
    steps = (factor.abs().amax(0) / 127).maximum((12 * squared_error / factor.numel()).sqrt())
    return (factor / steps).round().to(torch.int8), steps


def _smoothing(sizes: Tensor, matrix: Tensor) -> Tensor:
    factors = (sizes + 1e-3) ** MIGRATION / (matrix.abs().amax(1) + 1e-6) ** (1 - MIGRATION)
    return (factors / factors.median()).clamp(min=LEAST_FACTOR)


def _wiener_gains(chips: Tensor) -> Tensor:
    shape = PATCH, PATCH, 3
    basis = torch.from_numpy(cosines(shape)).float()
    spectra = [(cells(chip[None].float(), SIDE)[0].flatten(1) @ basis.T).square().mean(0) for chip in chips]
    signal = torch.stack(spectra).median(0).values
    return (signal / (signal + NOISE)).reshape(shape)
