"""Where a job's captions go."""

from __future__ import annotations

import itertools
import re
from pathlib import Path

from qgis.core import QgsFeatureRequest, QgsProject
from qgis.PyQt.QtCore import QStandardPaths

from ..imagery.sources import Imagery
from ..text import TITLE, tr
from .job import Options
from .layers import caption_layers, open_layer

_LONGEST_TITLE = 60


def output_folder() -> Path:
    """Beside the project or, until that is saved, in the user's documents. Never a temporary folder."""
    home = QgsProject.instance().homePath()
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    return Path(home) if home else Path(documents) / TITLE


def as_geopackage(typed: Path) -> Path:
    path = output_folder() / typed
    return path if path.suffix.lower() == ".gpkg" else path.with_name(f"{path.name}.gpkg")


def file_name(title: str) -> str:
    """`title` without what Windows, or a QGIS layer's address, forbids."""
    return re.sub(r'[\s<>:"/\\|?*\x00-\x1f]+', " ", title).strip(" .")


def default_output(imagery: Imagery, options: Options) -> Path:
    """The same file each time for the same imagery and tiling, so that a run adds to the last one."""
    stem = file_name(tr("{name} captions").format(name=imagery.title[:_LONGEST_TITLE]) + f" {options.label}")
    # A file that is on the map keeps its place when the project is first saved.
    on_map = {path.name: path for path in caption_layers().values()}
    names = (f"{stem}.gpkg" if number == 1 else f"{stem} ({number}).gpkg" for number in itertools.count(1))
    paths = (on_map.get(name, output_folder() / name) for name in names)
    return next(path for path in paths if not path.exists() or _holds_only(path, imagery))


def _holds_only(path: Path, imagery: Imagery) -> bool:
    """Last year's ortho.tif and this year's must not share a file."""
    loaded = (layer for layer, file in caption_layers().items() if file == path)
    layer = next(loaded, None)
    if layer is None:
        layer = open_layer(path, with_style=False)
    if not layer.isValid() or "source" not in layer.fields().names():
        return False
    return all(imagery.gave(str(row["source"])) for row in layer.getFeatures(QgsFeatureRequest().setLimit(1)))
