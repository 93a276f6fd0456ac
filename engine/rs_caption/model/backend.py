"""What a captioner needs from ONNX Runtime or torch. Arrays have the chips on their first axis."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from rs_caption.model.chips import Chip

Floats = NDArray[np.float32]
Integers = NDArray[np.int64]


class Perception(NamedTuple):
    present: Floats
    """How likely each attribute is there."""
    main: Floats
    """How likely each attribute is something that a one-sentence description should name."""
    voices: Floats
    vector: Floats
    memory: Sequence[Any]
    """What the decoder attends to, in the back end's own arrays."""


class Step(NamedTuple):
    log_probabilities: Floats
    attention: Floats
    state: Floats


class Backend(Protocol):
    chips_a_pass: int
    """Every pass has exactly this many, so that the arithmetic never depends on the batch."""

    def encode(self, chips: Sequence[Chip]) -> Sequence[Any]:
        """The regions and summaries of prepared chips."""

    def perceive(self, features: Sequence[Any], coarse: Floats) -> Perception: ...

    def step(
        self, memory: Sequence[Any], words: Integers, voices: Integers, unsaid: Floats, state: Floats
    ) -> Step:
        """One more word for each of a chip's sentences, which lie on the second axis."""
