"""The registry of encoders. Each module here defines its own, with its weights' source and its preprocessing.

To run on a GPU too, a module has a twin of the same name in `models.nn`, with a function `load`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rs_caption.files import digest
from rs_caption.models.hub import Pretrained
from rs_caption.models.session import Graph, Weights

ENCODER_GRAPH, ENCODER_WEIGHTS = "encoder.onnx", "encoder.safetensors"

_kinds: dict[str, type["Encoder"]] = {}


class Encoder(ABC):
    """A frozen dataclass. A model folder stores its class's name and its fields, so these never change."""

    precision: ClassVar[str] = "float32"
    """On the CPU."""
    has_own_weights: ClassVar[bool] = False
    setting: ClassVar[str | None] = None
    """The value of `encoder` in a training's settings that chooses it, with its default fields."""

    space: ClassVar[str | None] = None
    """That of the text embeddings among which its regions lie, and the start of its global embedding.

    Without one, a search head is trained.
    """

    if TYPE_CHECKING:  # each may be a field

        @property
        def input_size(self) -> int: ...
        @property
        def regions_a_side(self) -> int: ...
        @property
        def region_size(self) -> int: ...
        @property
        def summary_size(self) -> int:
            """The length of its global embedding."""

    def __init_subclass__(cls) -> None:
        _kinds[cls.__name__] = cls

    @property
    @abstractmethod
    def file(self) -> Pretrained:
        """Its weights on the hub."""

    @abstractmethod
    def weights(self, own: Weights) -> Weights:
        """All that its graph needs, given those that a model folder holds."""

    def graph(self) -> bytes:
        """For one with a `setting`: ONNX from a prepared chip to its regions and its global embedding."""
        return Path(__file__).with_name(f"{self.module}.onnx").read_bytes()

    @property
    def module(self) -> str:
        return type(self).__module__.rpartition(".")[2]


def quantised_matrix(name: str, matrix: NDArray[np.float32], *, by_pairs: bool = False) -> Weights:
    """An (inputs, outputs) matrix as int8, with one scale an output.

    CPUs without VNNI add the products of two neighbouring inputs in 16 bits, so those two weights must not
    sum to more than 128. `by_pairs` uses all that room, and leaves a third of the squared error. Otherwise
    each keeps to half of it, as DINOv2's did when the heads in users' folders learnt from them.
    """
    largest, limit = np.abs(matrix).max(0), 63
    if by_pairs:
        largest, limit = np.maximum(largest, np.abs(matrix[::2] + matrix[1::2]).max(0)), 127
    scale = np.maximum(largest, np.float32(1e-12)) / limit
    return {name: np.round(matrix / scale).astype(np.int8), name.replace(".weight", ".scale"): scale}


@cache
def registry() -> dict[str, type[Encoder]]:
    """By class name."""
    for module in iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    return _kinds


@dataclass(frozen=True)
class StoredEncoder:
    """An encoder as a model folder stores it."""

    backbone: Encoder
    graph: bytes
    own: Weights = field(default_factory=dict)
    """The weights that the hub lacks. For a timm network, all that it uses: an empty one is the hub's."""

    @property
    def digest(self) -> str:
        """Changes when the features could."""
        own = [self.own[name].tobytes() for name in sorted(self.own) if self.own[name].size]
        return digest(repr(self.backbone).encode(), self.graph, *own)

    def save(self, folder: Path) -> None:
        (folder / ENCODER_GRAPH).write_bytes(self.graph)
        if self.own:
            (folder / ENCODER_WEIGHTS).write_bytes(safetensors.numpy.save(self.own))

    def in_onnx(self) -> Graph:
        """Takes one prepared chip, and gives its regions and its global embedding, each as a batch of one."""
        return Graph(self.graph, self.backbone.weights(self.own))
