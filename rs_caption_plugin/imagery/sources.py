"""The user's choice of imagery, in the form that the engine takes."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from qgis.core import QgsFeedback, QgsGeometry, QgsRasterLayer

from ..errors import PluginError
from ..runtime.client import Handlers
from ..text import tr
from .area import crs_text, reproject
from .naming import file_of, identity, public_name
from .painter import Painter
from .style import style_change


@dataclass(frozen=True)
class Imagery:
    title: str
    """A name for the results."""
    description: dict[str, Any]
    """`files` for the engine to read itself and, for when it cannot, what QGIS would draw: `drawn`."""
    painter: Painter | None = None

    def handlers(self, feedback: QgsFeedback) -> Handlers:
        return {"draw": partial(self.painter.draw, feedback=feedback)} if self.painter else {}


def from_folder(folder: Path) -> Imagery:
    return Imagery(folder.name, {"files": [str(folder)], "mosaic": True})


def from_layers(layers: Sequence[QgsRasterLayer]) -> Imagery:
    """One layer, or adjacent sheets. Call it on the GUI's thread."""
    for layer in layers:
        _check_usable(layer)
    first = layers[0]
    painter = Painter(layers)
    changes = [style_change(layer) for layer in layers]
    look = "".join(sorted(set(changes)))
    description = {"drawn": _describe_drawing(layers, look, painter), "mosaic": len(layers) > 1}
    if not look and all(file_of(layer) and _keeps_its_crs(layer) for layer in layers):
        description["files"] = [str(file_of(layer)) for layer in layers]
        unreferenced = [layer for layer in layers if not layer.dataProvider().crs().isValid()]
        description["crs"] = crs_text(unreferenced[0].crs()) if unreferenced else None
    title = first.name() if len(layers) == 1 else tr("{name} and other sheets").format(name=first.name())
    if look:  # another look gives other captions, so by default they go to another file
        title = tr("{name} restyled {look}").format(name=title, look=look[:6])
    return Imagery(title, description, painter)


def _check_usable(layer: QgsRasterLayer) -> None:
    if not layer.isValid():
        message = tr('The layer "{name}" cannot be opened. Repair its data source.')
        raise PluginError(message.format(name=layer.name()))
    if not layer.crs().isValid() and not file_of(layer):  # a file may still have control points
        message = tr('The layer "{name}" has no coordinate system. Set one in its properties.')
        raise PluginError(message.format(name=layer.name()))


def _keeps_its_crs(layer: QgsRasterLayer) -> bool:
    stored = layer.dataProvider().crs()
    return not stored.isValid() or stored == layer.crs()


def _describe_drawing(layers: Sequence[QgsRasterLayer], look: str, painter: Painter) -> dict[str, Any] | None:
    crs = layers[0].crs()
    if not crs.isValid():
        return None
    outlines = [reproject(QgsGeometry.fromRect(layer.extent()), layer.crs(), crs) for layer in layers]
    return {
        "name": public_name(layers[0]),
        "identity": hashlib.sha256(repr([sorted(map(identity, layers)), look]).encode()).hexdigest()[:12],
        "crs": crs_text(crs),
        "outline": QgsGeometry.unaryUnion(outlines).asWkt(),
        "finest_pixel": painter.finest_pixel,
        "is_file": layers[0].providerType() == "gdal",
    }
