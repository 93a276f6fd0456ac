"""The way from the dock to "Learn from my corrections"."""

from __future__ import annotations

import processing
from qgis.core import QgsFeatureRequest, QgsVectorLayer
from qgis.gui import QgisInterface
from qgis.PyQt.QtWidgets import QMessageBox

from ..captioning.layers import caption_layers
from ..runtime.pytorch import learning_is_missing, learning_needs
from ..text import TITLE, tr
from .messages import complain
from .setup_panel import SetupPanel

_IS_CORRECTED = """trim("correction") != ''"""


def begin_learning(iface: QgisInterface, setup: SetupPanel) -> None:
    if not _corrected_layers():
        complain(iface, tr("No layer on the map has corrections. Click a tile, and write what it shows."))
    elif not learning_is_missing():
        _open_dialog()
    elif _agrees_to_download(setup):
        setup.add_learning(then=_open_dialog)


def _corrected_layers() -> list[QgsVectorLayer]:
    request = QgsFeatureRequest().setFilterExpression(_IS_CORRECTED).setLimit(1)
    return [layer for layer in caption_layers() if list(layer.getFeatures(request))]


def _agrees_to_download(setup: SetupPanel) -> bool:
    question = learning_needs() + " " + tr("Get it now?")
    return QMessageBox.question(setup.window(), TITLE, question) == QMessageBox.StandardButton.Yes


def _open_dialog() -> None:
    values = {"INPUT": [layer.id() for layer in _corrected_layers()], "RECAPTION": True}
    processing.createAlgorithmDialog("rscaption:learn", values).show()
