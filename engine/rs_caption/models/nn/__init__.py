"""The networks in torch: trained here, run on GPUs, and exported to ONNX for the CPU."""

from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import Self

import torch
from torch import Tensor, nn

from rs_caption.errors import DeviceError
from rs_caption.models.encoders import StoredEncoder
from rs_caption.models.session import Weights


def load_encoder(
    stored: StoredEncoder, device: torch.device, precision: torch.dtype
) -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    """It takes a batch of prepared chips."""
    twin = f"{__name__}.{stored.backbone.module}"
    if not find_spec(twin):
        raise DeviceError("This model's encoder runs on the CPU only. Use --device cpu.")
    return import_module(twin).load(stored.backbone, stored.own, device, precision)


def dequantised(stored: Weights, device: torch.device) -> dict[str, Tensor]:
    """In float32, but rounded as the CPU's int8 encoder has them: the heads learnt from its features."""
    moved = {name: torch.from_numpy(array).to(device) for name, array in stored.items()}
    return {
        name: tensor * moved[name.removesuffix("weight") + "scale"] if tensor.dtype == torch.int8 else tensor
        for name, tensor in moved.items()
    }


class Standardiser(nn.Module):
    """Gives each feature the mean 0 and spread 1 that it had over the training set."""

    mean: Tensor
    spread: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))

    @classmethod
    def of(cls, sample: Tensor) -> Self:
        """The features are along the sample's last axis."""
        standardiser = cls(sample.shape[-1])
        standardiser.spread, standardiser.mean = torch.std_mean(sample.flatten(0, -2), 0)
        return standardiser

    def fold_into(self, layer: nn.Linear) -> None:
        """The layer took standard features, and will take raw ones."""
        layer.weight.data /= self.spread
        layer.bias.data -= layer.weight.data @ self.mean

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.spread

    def undo(self, standard: Tensor) -> Tensor:
        return standard * self.spread + self.mean
