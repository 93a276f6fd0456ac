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
from ..runtime.client import Handlers, Message
from ..text import tr
from .area import crs_text, reproject
from .naming import file_of, identity, is_remote, public_name, title_of
from .painter import Painter
from .style import style_change


@dataclass(frozen=True)
class Imagery:
    title: str
    """A name for the results."""
    names: tuple[str, ...]
    """What the `source` field says of its tiles, or the folder that they lie in."""
    description: dict[str, Any]
    """`files` for the engine to read itself and, for when it cannot, what QGIS would draw: `drawn`."""
    painter: Painter | None = None

    @property
    def identity(self) -> str | None:
        """How the engine names it, when it asks for a drawing."""
        return (self.description.get("drawn") or {}).get("identity")

    def handlers(self, feedback: QgsFeedback) -> Handlers:
        return {"draw": partial(self.painter.draw, feedback=feedback)} if self.painter else {}

    def gave(self, source: str) -> bool:
        """Whether a tile with this `source` came from this imagery, perhaps before it was moved."""
        path = Path(source)
        for name in map(Path, self.names):
            has_moved = name.name in (path.name, path.parent.name) and not path.exists()
            if name == path or name in path.parents or has_moved:
                return True
        return False


def from_folder(folder: Path) -> Imagery:
    if not folder.is_dir():
        raise PluginError(tr("{folder} is not a folder.").format(folder=folder))
    return Imagery(folder.name, (str(folder),), {"files": [str(folder)], "mosaic": True})


def from_layers(layers: Sequence[QgsRasterLayer]) -> Imagery:
    """One layer, or adjacent sheets. Call it on the thread that owns them."""
    for layer in layers:
        _check_usable(layer)
    layers = sorted(layers, key=public_name)
    painter = Painter(layers)
    look = "".join(sorted({style_change(layer) for layer in layers}))
    description: Message = {"drawn": _describe_drawing(layers, look, painter), "mosaic": len(layers) > 1}
    if not look and all(file_of(layer) and _keeps_its_crs(layer) for layer in layers):
        description["files"] = [str(file_of(layer)) for layer in layers]
        assigned = [layer.crs() for layer in layers if not layer.dataProvider().crs().isValid()]
        description["crs"] = next((crs_text(crs) for crs in assigned if crs.isValid()), None)
    title = title_of(layers[0])
    if len(layers) > 1:
        title = tr("{name} and {count} more").format(name=title, count=len(layers) - 1)
    if look:  # another look gives other captions, so by default they go to another file
        title = tr("{name} restyled {look}").format(name=title, look=look[:4])
    return Imagery(title, tuple(map(public_name, layers)), description, painter)


def _check_usable(layer: QgsRasterLayer) -> None:
    if not layer.isValid() or layer.renderer() is None:
        message = tr('The layer "{name}" cannot be opened. Repair its data source.')
        raise PluginError(message.format(name=layer.name()))
    # The engine may find control points in a file as it comes.
    if not layer.crs().isValid() and (not file_of(layer) or style_change(layer)):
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
        "identity": hashlib.sha256(repr([*map(identity, layers), look]).encode()).hexdigest()[:16],
        "crs": crs_text(crs),
        "outline": QgsGeometry.unaryUnion(outlines).asWkt(),
        "finest_pixel": painter.finest_pixel,
        "is_file": layers[0].providerType() == "gdal",
        "is_remote": any(map(is_remote, layers)),
    }
