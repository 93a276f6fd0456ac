"""What the plugin keeps in the QGIS profile."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from qgis.core import QgsSettings
from qgis.PyQt.QtCore import QStandardPaths


@dataclass(frozen=True)
class PathSetting:
    name: str

    def get(self) -> Path | None:
        return typed_path(QgsSettings().value(f"rs_caption/{self.name}", "", type=str))

    def set(self, text: str) -> None:
        QgsSettings().setValue(f"rs_caption/{self.name}", text)


ENGINE_FOLDER = PathSetting("engine_folder")
OFFLINE_FOLDER = PathSetting("offline_folder")
EXISTING_ENGINE = PathSetting("existing_engine")


def typed_path(text: str) -> Path | None:
    """A path as people type or paste it; Windows's "Copy as path" adds quotes."""
    text = text.strip().strip('"')
    return Path(text).expanduser() if text else None


def engine_folder() -> Path:
    return ENGINE_FOLDER.get() or default_engine_folder()


def default_engine_folder() -> Path:
    # Not in the profile: Windows copies roaming profiles at each login, and their paths are long.
    data = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
    return Path(data) / "rs-caption-qgis"
