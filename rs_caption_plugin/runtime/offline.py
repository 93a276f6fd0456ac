"""A folder that `scripts/offline_bundle.py` filled, from which set-up needs no network."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

from ..errors import PluginError
from ..text import tr
from . import uv


@dataclass(frozen=True)
class OfflineFolder:
    path: Path
    python_version: str
    """The one that its wheels are for, such as "3.12"."""
    extras: tuple[str, ...]

    @property
    def wheels(self) -> Path:
        return self.path / "wheels"

    @property
    def models(self) -> Path:
        return self.path / "models"

    @property
    def python_mirror(self) -> str:
        return (self.path / "python").as_uri()

    def require_extra(self, extra: str) -> None:
        if extra not in self.extras:
            message = tr(
                "The offline folder {folder} has no PyTorch for this. Make one that has, "
                "or clear the setting to download it."
            )
            raise PluginError(message.format(folder=self.path))

    def uv_wheel(self) -> bytes:
        wheel = max(self.wheels.glob(uv.wheel_pattern()), default=None)
        if wheel is None:
            message = tr("The offline folder {folder} was made for another kind of computer.")
            raise PluginError(message.format(folder=self.path))
        return wheel.read_bytes()


def read_offline_folder(path: Path) -> OfflineFolder:
    try:
        bundle = json.loads((path / "bundle.json").read_bytes())
        return OfflineFolder(path.absolute(), bundle["python"], tuple(bundle.get("extras", ())))
    except (OSError, ValueError, KeyError) as error:
        message = tr(
            "{folder} is not a whole offline folder. Choose the one that holds bundle.json, or none."
        )
        raise PluginError(message.format(folder=path)) from error
