"""The CPU back end: ONNX Runtime and no torch."""

from collections.abc import Sequence
from typing import Any

from rs_caption.model.backend import Floats, Integers, Perception, Step
from rs_caption.model.card import Card
from rs_caption.model.chips import Chip
from rs_caption.model.encoders import StoredEncoder
from rs_caption.model.onnx_session import Graph

PERCEIVER, STEPPER = "perceive.onnx", "step.onnx"
STEP_WEIGHTS = "decoder.writer."


class OnnxBackend:
    chips_a_pass = 1  # int8 activations would take their scales from the whole batch

    def __init__(self, card: Card) -> None:
        weights = card.weights()
        stepping = {name: weights.pop(name) for name in list(weights) if name.startswith(STEP_WEIGHTS)}
        self._encoder = StoredEncoder.of(card).in_onnx()
        self._perceiver = Graph(card.read(PERCEIVER), weights)
        self._stepper = Graph(card.read(STEPPER), stepping)

    def encode(self, chips: Sequence[Chip]) -> Sequence[Any]:
        return self._encoder(*chips)

    def perceive(self, features: Sequence[Any], coarse: Floats) -> Perception:
        present, main, voices, vector, *memory = self._perceiver(*features, coarse)
        return Perception(present, main, voices, vector, memory)

    def step(
        self, memory: Sequence[Any], words: Integers, voices: Integers, unsaid: Floats, state: Floats
    ) -> Step:
        return Step(*self._stepper(words, voices, unsaid, state, *memory))
