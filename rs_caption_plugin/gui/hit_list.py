"""The ranked list of hits, each with a picture of its ground."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsMapRendererSequentialJob,
    QgsMapSettings,
    QgsProject,
    QgsRasterLayer,
    QgsRectangle,
)
from qgis.gui import QgsMapCanvas
from qgis.PyQt.QtCore import QSize, Qt
from qgis.PyQt.QtGui import QIcon, QPixmap
from qgis.PyQt.QtWidgets import QListWidget, QListWidgetItem

from ..errors import PluginError
from ..imagery.area import reproject
from ..imagery.naming import file_of
from ..search.searchable import Hit, text_of
from ..text import as_html, tr

_SIDE = 72
_ROWS_AHEAD = 15
_LONGEST_TEXT = 200


class HitList(QListWidget):
    """Pictures are drawn one at a time in the background, and only for the rows in view."""

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self._crs = QgsCoordinateReferenceSystem()
        self._without_picture: dict[int, Hit] = {}
        self._drawing: tuple[int, QgsMapRendererSequentialJob, list[QgsRasterLayer]] | None = None
        self.setIconSize(QSize(_SIDE, _SIDE))
        self.setWordWrap(True)
        self.setSpacing(1)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalScrollBar().valueChanged.connect(self._draw_next)

    def show_hits(self, hits: Sequence[Hit], crs: QgsCoordinateReferenceSystem) -> None:
        self._without_picture = {}
        if self._drawing:
            job, self._drawing = self._drawing[1], None
            job.finished.disconnect()
            job.cancel()
        self.clear()
        blank = QPixmap(_SIDE, _SIDE)
        blank.fill(self.palette().alternateBase().color())
        for rank, hit in enumerate(hits, start=1):
            place = tr("No. {rank}, score {score:.2f}").format(rank=rank, score=hit.score)
            item = QListWidgetItem(QIcon(blank), f"{hit.text[:_LONGEST_TEXT]}\n{place}")
            item.setToolTip(as_html(text_of(hit.feature, "tags") or hit.text))
            self.addItem(item)
        self._crs = crs
        self._without_picture = {row: hit for row, hit in enumerate(hits) if hit.feature.hasGeometry()}
        self._draw_next()

    def _draw_next(self) -> None:
        first = max(0, self.indexAt(self.viewport().rect().center()).row() - _ROWS_AHEAD)
        for row in range(first, first + 2 * _ROWS_AHEAD):
            if self._drawing is None and row in self._without_picture:
                with contextlib.suppress(PluginError):  # the map's coordinate system does not reach there
                    self._draw(row, self._without_picture.pop(row))

    def _draw(self, row: int, hit: Hit) -> None:
        crs = self._canvas.mapSettings().destinationCrs()
        box = reproject(hit.feature.geometry(), self._crs, crs).boundingBox()
        side = (box.width() + box.height()) / 2 or _SIDE * self._canvas.mapUnitsPerPixel()
        layers = self._imagery_of(hit)
        settings = QgsMapSettings()
        settings.setLayers(layers)
        settings.setDestinationCrs(crs)
        settings.setTransformContext(QgsProject.instance().transformContext())
        settings.setBackgroundColor(self.palette().alternateBase().color())
        settings.setOutputSize(QSize(2 * _SIDE, 2 * _SIDE))  # scaled down, it is smoother
        settings.setExtent(QgsRectangle.fromCenterAndSize(box.center(), side, side))
        job = QgsMapRendererSequentialJob(settings)
        self._drawing = row, job, layers
        job.finished.connect(self._show_picture, Qt.ConnectionType.QueuedConnection)
        job.start()

    def _imagery_of(self, hit: Hit) -> list[QgsRasterLayer]:
        """The map's rasters, under the hit's own file if that is on this computer."""
        rasters = [layer for layer in self._canvas.layers() if isinstance(layer, QgsRasterLayer)]
        source = Path(text_of(hit.feature, "source"))
        own = [layer for layer in rasters if file_of(layer) == source]
        if not own and text_of(hit.feature, "tile_id") and source.is_file():
            options = QgsRasterLayer.LayerOptions()
            options.skipCrsValidation = True
            own = [QgsRasterLayer(str(source), "", "gdal", options)]
        return own + [layer for layer in rasters if layer not in own and (not own or file_of(layer))]

    def _show_picture(self) -> None:
        if self._drawing and not self._drawing[1].isActive():
            (row, job, _), self._drawing = self._drawing, None
            smooth = Qt.TransformationMode.SmoothTransformation
            side = round(_SIDE * self.devicePixelRatioF())
            picture = QPixmap.fromImage(job.renderedImage().scaledToWidth(side, smooth))
            icon = QIcon(picture)
            icon.addPixmap(picture, QIcon.Mode.Selected)  # or selecting the row would tint it
            self.item(row).setIcon(icon)
            self._draw_next()
