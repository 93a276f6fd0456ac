"""The GPU back end: torch in half precision. It runs on the CPU too, for tests."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from rs_caption.model.backend import Floats, Integers, Perception, Step
from rs_caption.model.card import Card
from rs_caption.model.chips import Chip
from rs_caption.model.encoders import StoredEncoder
from rs_caption.model.networks.heads import Heads

CHIPS_A_PASS = {"cpu": 1, "mps": 16, "cuda": 64}


class TorchBackend:
    def __init__(self, card: Card, device: str, *, half: bool = True) -> None:
        self._device = torch.device(device)
        self.chips_a_pass = CHIPS_A_PASS[self._device.type]
        self._encoder = StoredEncoder.of(card).in_torch(
            self._device, torch.float16 if half else torch.float32
        )
        # The heads are a twentieth of the work, and float32 keeps close calls between words as on the CPU.
        self._heads = Heads.trained(card).to(self._device)

    @torch.inference_mode()
    def encode(self, chips: Sequence[Chip]) -> Sequence[Any]:
        return self._encoder(*self._tensors(np.stack(chips)))

    @torch.inference_mode()
    def perceive(self, features: Sequence[Any], coarse: Floats) -> Perception:
        outputs = self._heads(*features, *self._tensors(coarse))
        present, main, voices, vector = (output.cpu().numpy() for output in outputs[:4])
        return Perception(present, main, voices, vector, outputs[4:])

    @torch.inference_mode()
    def step(
        self, memory: Sequence[Any], words: Integers, voices: Integers, unsaid: Floats, state: Floats
    ) -> Step:
        outputs = self._heads.decoder.writer(*self._tensors(words, voices, unsaid, state), *memory)
        return Step(*(output.cpu().numpy() for output in outputs))

    def _tensors(self, *arrays: Any) -> list[torch.Tensor]:
        return [torch.from_numpy(array).to(self._device) for array in arrays]
