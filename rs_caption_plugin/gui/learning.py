"""The way from the dock to "Learn from my corrections"."""

from __future__ import annotations

import processing
from qgis.core import QgsFeatureRequest, QgsVectorLayer
from qgis.gui import QgisInterface
from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QDialog, QMessageBox

from ..captioning.layers import caption_layers
from ..runtime.pytorch import learning_is_missing, learning_needs
from ..text import TITLE, tr
from .messages import complain
from .setup_panel import SetupPanel

_IS_CORRECTED = """trim("correction") != ''"""


class Learning:
    def __init__(self, iface: QgisInterface, setup: SetupPanel) -> None:
        self._iface, self._setup = iface, setup
        self._dialogs: list[QDialog] = []  # without a reference, a dialog loses its Python half

    def begin(self) -> None:
        if not _corrected_layers():
            complain(
                self._iface, tr("No layer on the map has corrections. Click a tile, and write what it shows.")
            )
        elif not learning_is_missing():
            self._open_dialog()
        elif self._agrees_to_download():
            self._setup.add_learning(then=self._open_dialog)

    def shut_down(self) -> None:
        for dialog in self._dialogs:
            if not sip.isdeleted(dialog):
                dialog.close()

    def _agrees_to_download(self) -> bool:
        question = learning_needs() + " " + tr("Get it now?")
        return (
            QMessageBox.question(self._iface.mainWindow(), TITLE, question) == QMessageBox.StandardButton.Yes
        )

    def _open_dialog(self) -> None:
        values = {"INPUT": [layer.id() for layer in _corrected_layers()], "RECAPTION": True}
        self._dialogs.append(processing.createAlgorithmDialog("rscaption:learn", values))
        self._dialogs[-1].show()


def _corrected_layers() -> list[QgsVectorLayer]:
    request = QgsFeatureRequest().setFilterExpression(_IS_CORRECTED).setLimit(1)
    return [layer for layer in caption_layers() if list(layer.getFeatures(request))]
