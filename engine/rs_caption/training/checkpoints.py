"""A stage's checkpoint is named for all that it follows from, so that only the same run resumes it."""

from pathlib import Path

import torch

from rs_caption.model.digest import digest


class Checkpoints:
    def __init__(self, folder: Path, seed: int, *origin: object) -> None:
        self._folder, self._seed, self._origin = folder, seed, repr((seed, *origin))

    def begin(self, stage: str, *choices: object) -> Path:
        """It seeds torch too, so that a stage runs alike whether those before it were run or resumed."""
        torch.manual_seed(self._seed)
        return self._folder / f"{stage}-{digest(f'{self._origin}{choices}'.encode())}.pt"
