"""Walks through first use, and saves the manual's screenshots in docs/images.

scripts/desktop/launch.py scripts/desktop/take_screenshots.py AUTZEN_TIF
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from qgis.core import QgsPointXY, QgsProject, QgsRectangle
from qgis.PyQt.QtCore import QStandardPaths, Qt
from qgis.PyQt.QtWidgets import QDockWidget, QToolBar
from qgis.utils import iface
from stage import click_map, pause, plugin_dock, wait_until

IMAGES = Path(__file__).resolve().parents[2] / "docs" / "images"
CAR_PARK = (0.6, 0.85)  # as shares of the scene, from its south-west corner
QUERY = "a river"


def save(name: str) -> None:
    iface.messageBar().clearWidgets()
    pause(1500)
    wait_until(lambda: not iface.mapCanvas().isDrawing())
    IMAGES.mkdir(exist_ok=True)
    iface.mainWindow().grab().save(str(IMAGES / f"qgis-{name}.jpg"), quality=78)


def at(scene: QgsRectangle, across: float, up: float) -> QgsPointXY:
    return QgsPointXY(scene.xMinimum() + across * scene.width(), scene.yMinimum() + up * scene.height())


def tidy_window() -> None:
    window = iface.mainWindow()
    window.resize(1280, 800)
    window.findChild(QDockWidget, "Browser").hide()
    for bar in window.findChildren(QToolBar):
        if bar.parent() is window:
            window.removeToolBarBreak(bar)
            bar.setVisible(bar in (iface.fileToolBar(), iface.mapNavToolToolBar(), iface.pluginToolBar()))
    window.resizeDocks([window.findChild(QDockWidget, "Layers")], [215], Qt.Orientation.Horizontal)


def main(autzen: str) -> None:
    dock, canvas = plugin_dock(), iface.mapCanvas()
    tidy_window()
    documents = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.DocumentsLocation)
    layer = iface.addRasterLayer(shutil.copy(autzen, documents), "autzen")
    QgsProject.instance().layerTreeRoot().findLayer(layer).setExpanded(False)
    scene = layer.extent()
    pause(500)

    engine = os.environ.pop("RS_CAPTION_ENGINE", None)
    dock.settings.changed.emit()
    save("set-up")
    if engine:  # spares the download
        os.environ["RS_CAPTION_ENGINE"] = engine
        dock.settings.changed.emit()
    else:
        dock.setup.button.click()
        wait_until(lambda: not dock.setup.is_busy)

    wait_until(lambda: "to caption" in dock.caption.status.text())
    save("preview")
    dock.caption.button.click()
    wait_until(lambda: not dock.caption.is_busy)

    canvas.setExtent(QgsRectangle(at(scene, 0.33, 0.6), at(scene, 0.9, 1)))
    canvas.refresh()
    wait_until(lambda: "already" in dock.caption.status.text())
    save("captions")

    dock.open(dock.inspect)
    click_map(at(scene, *CAR_PARK))
    wait_until(dock.inspect.card.isVisible)
    words = dock.inspect.card.sentence.words
    nouns = [index for index, word in enumerate(words) if word.lower().startswith(("car", "parking"))]
    dock.inspect.card.sentence.linkHovered.emit(str(next(iter(nouns), len(words) - 1)))
    save("inspect")

    dock.open(dock.search)
    dock.search.form.words.setText(QUERY)
    dock.search.form.top.setValue(10)
    dock.search.form.button.click()
    wait_until(lambda: "…" not in dock.search.status.text())
    canvas.zoomToFullExtent()
    pause(3000)
    save("search")


main(*sys.argv[1:])
