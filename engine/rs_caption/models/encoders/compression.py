"""Makes SigLIP2's image tower smaller and fit for int8, by what `recipes/graphs/compression.py` measured.

Matrices are (inputs, outputs). Products are in float64, so that every machine rounds them to the same int8.
"""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

Block = dict[str, NDArray[np.float32]]
Fitted = Mapping[str, NDArray[Any]]

SMOOTHED = {"norm1": "qkv", "qkv": "proj", "norm2": "fc1"}
"""Each layer whose last outputs are smoothed, and the layer that takes them."""


def prune(block: Block, fitted: Fitted) -> None:
    """Drops the MLP's units that overhead imagery needs least. A low-rank update has the rest stand in."""
    kept = fitted["kept"]
    block["fc1.weight"], block["fc1.bias"] = block["fc1.weight"][:, kept], block["fc1.bias"][kept]
    block["fc2.weight"] = (block["fc2.weight"][kept] + update_of(fitted)).astype(np.float32)
    block["fc2.bias"] += fitted["shift"]


def update_of(fitted: Fitted) -> NDArray[np.float64]:
    down = fitted["down"] * fitted["steps"].astype(np.float64) / fitted["spreads"][:, None]
    return np.asarray(down @ fitted["up"])


def smooth(block: Block, fitted: Fitted) -> None:
    """A few channels of each input are far larger than the rest, and would take all of int8's range.

    Each is divided by its factor where it is made, and multiplied where it is used (Xiao et al., 2023).
    """
    for maker, user in SMOOTHED.items():
        factors = fitted[user].astype(np.float32)
        block[f"{user}.weight"] *= factors[:, None]
        for part in ("weight", "bias"):
            block[f"{maker}.{part}"][..., -len(factors) :] /= factors


def denoised(embedding: NDArray[np.float32], gains: NDArray[np.float32]) -> NDArray[np.float32]:
    """The patch embedding behind a Wiener filter, which has a gain for each of `cosines`.

    Imagery has little fine detail in colour, and noise has much, so this steadies the captions at no cost.
    """
    basis = cosines(gains.shape)
    return np.asarray(basis.T * gains.ravel() @ (basis @ embedding), np.float32)


def cosines(shape: tuple[int, ...]) -> NDArray[np.float64]:
    """The discrete cosine transform of a flattened patch, with a unit row for each frequency."""
    waves = [np.cos(np.pi / size * np.outer(np.arange(size), np.arange(size) + 0.5)) for size in shape]
    basis = reduce(np.kron, waves)
    return np.asarray(basis / np.linalg.norm(basis, axis=1, keepdims=True))
