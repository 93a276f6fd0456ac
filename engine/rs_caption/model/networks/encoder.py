"""The frozen vision transformer."""

from functools import partial

import numpy as np
import safetensors.numpy
import torch
from torch import Tensor
from torch.nn import functional

from rs_caption.model.backbone import NORM_EPSILON, Backbone, Student, Weights, adapt, quantise
from rs_caption.model.hub import backbone_file, fetch
from rs_caption.model.networks.merging import Merger
from rs_caption.model.networks.translator import Translator


class Encoder:
    def __init__(
        self,
        backbone: Backbone,
        device: torch.device,
        precision: torch.dtype,
        own_weights: Weights | None = None,
    ) -> None:
        self._backbone, self._precision = backbone, precision
        published = safetensors.numpy.load_file(fetch(backbone_file(backbone.repo)))
        self._weights = {
            # The patch weights take raw pixels, so they are too small for half precision.
            name: torch.from_numpy(array).to(
                device, precision if name.startswith("blocks") else torch.float32
            )
            for name, array in _rounded(adapt(backbone, published)).items()
        }
        self._translator = None
        if isinstance(backbone, Student) and own_weights:
            self._translator = Translator.restored(backbone, own_weights).to(device)

    def __call__(self, chips: Tensor) -> tuple[Tensor, Tensor]:
        """The regions and summaries of prepared chips."""
        features = self._features(chips.float())
        return self._translator(*features) if self._translator else features

    def _features(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        backbone, weights, seen = self._backbone, self._weights, pixels
        if isinstance(backbone, Student) and backbone.shrink > 1:
            seen = functional.avg_pool2d(pixels.permute(0, 3, 1, 2), backbone.shrink).permute(0, 2, 3, 1)
        patches = _cells(seen, backbone.patches_a_side).flatten(2) @ weights["patch.weight"]
        class_tokens = weights["class_token"].expand(len(pixels), -1, -1)
        tokens = torch.cat([class_tokens, patches + weights["patch.bias"]], 1).to(self._precision)
        merger, summary = Merger(backbone), []
        for index in range(backbone.blocks):
            tokens = self._block(tokens, f"blocks.{index}")
            if index + 1 in backbone.taps:
                normal = functional.layer_norm(
                    merger.unmerged(tokens).float(), [backbone.width], eps=NORM_EPSILON
                )
                summary += [normal[:, 0], normal[:, 1:].mean(1)]
            if index + 1 in backbone.merges:
                view = partial(self._norm, layer=f"blocks.{index + 1}.norm1")
                tokens = merger.merged(tokens, backbone.merges[index + 1], view)
        grid = normal[:, 1:].unflatten(1, (backbone.patches_a_side, -1))
        colours = _cells(pixels, backbone.regions_a_side)
        spread = (colours - colours.mean(2, keepdim=True)).abs().mean(2)
        regions = [_cells(grid, backbone.regions_a_side).mean(2), colours.mean(2), spread.log1p()]
        return torch.cat(regions, 2), torch.cat(summary, 1)

    def _block(self, tokens: Tensor, name: str) -> Tensor:
        def linear(value: Tensor, layer: str) -> Tensor:
            weight, bias = self._parameters(f"{name}.{layer}")
            return functional.linear(value, weight.T, bias)

        parts = linear(self._norm(tokens, f"{name}.norm1"), "attn.qkv")
        query, key, value = parts.unflatten(2, (3, self._backbone.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        tokens = tokens + linear(attended, "attn.proj")
        hidden = functional.gelu(linear(self._norm(tokens, f"{name}.norm2"), "mlp.fc1"))
        return tokens + linear(hidden, "mlp.fc2")

    def _norm(self, tokens: Tensor, layer: str) -> Tensor:
        return functional.layer_norm(tokens, [self._backbone.width], *self._parameters(layer), NORM_EPSILON)

    def _parameters(self, layer: str) -> tuple[Tensor, Tensor]:
        return self._weights[f"{layer}.weight"], self._weights[f"{layer}.bias"]


def _rounded(weights: Weights) -> Weights:
    """As the CPU's int8 encoder has them: the heads learnt from its features."""
    stored = quantise(weights)
    scales = {name: stored.get(name.removesuffix("weight") + "scale") for name in weights}
    return {
        name: stored[name] if scale is None else np.multiply(stored[name], scale)
        for name, scale in scales.items()
    }


def _cells(images: Tensor, count: int) -> Tensor:
    """Square images as (images, cells, places in a cell, channels)."""
    grid = images.unflatten(2, (count, -1)).unflatten(1, (count, -1))
    return grid.transpose(2, 3).flatten(3, 4).flatten(1, 2)
