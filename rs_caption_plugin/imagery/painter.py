"""Draws windows of raster layers for the engine, through QGIS's own drivers, proxy and logins."""

from __future__ import annotations

import base64
import math
from collections.abc import Sequence
from typing import Any

from qgis.core import (
    QgsFeedback,
    QgsProject,
    QgsRasterBlockFeedback,
    QgsRasterIterator,
    QgsRasterLayer,
    QgsRasterPipe,
    QgsRasterProjector,
    QgsRectangle,
)
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtGui import QImage, QPainter

from ..text import tr
from .downloads import wait_for_reports, watch_downloads

# A zoom level this much coarser than asked for is taken, as the next one costs four times the downloads.
_COARSER_ZOOM_ALLOWED = 1.2


class Painter:
    """Make it on the GUI's thread. It holds copies of the layers, so any one thread may then draw."""

    def __init__(self, layers: Sequence[QgsRasterLayer]) -> None:
        first = layers[0]
        self._pipes = [_copy_pipe(layer, first) for layer in layers]
        self._corner = (first.extent().xMinimum(), first.extent().yMaximum())
        self._zoom_levels = sorted(first.dataProvider().nativeResolutions())
        self._file_pixel = first.extent().width() / first.width() if first.width() else None

    @property
    def finest_pixel(self) -> float | None:
        """In the first layer's map units; None for a service that draws at any scale."""
        return self._zoom_levels[0] if self._zoom_levels else self._file_pixel

    def draw(self, window: dict[str, Any], feedback: QgsFeedback) -> dict[str, Any]:
        """Answers the engine's question: RGBA pixels that cover `bounds`, or why there are none."""
        pixel = self._pixel_near(window["pixel_size"])
        extent = self._snap(window["bounds"], pixel)
        width, height = round(extent.width() / pixel), round(extent.height() / pixel)
        image = QImage(width, height, QImage.Format.Format_RGBA8888)
        image.fill(0)
        drawing = QgsRasterBlockFeedback()
        feedback.canceled.connect(drawing.cancel, Qt.ConnectionType.DirectConnection)
        with watch_downloads() as downloads:
            for pipe in reversed(self._pipes):
                if not feedback.isCanceled():
                    _draw_onto(image, pipe, extent, drawing)
            rgba = image.constBits().asstring(image.sizeInBytes())
            has_holes = 0 in rgba[3::4]
            if has_holes:
                wait_for_reports(feedback)
        if feedback.isCanceled():
            return {"error": tr("It was cancelled.")}
        if has_holes and downloads.failures:  # without holes, they were another layer's
            return {"error": next(iter(downloads.failures.values()))}
        if drawing.errors() and not downloads.some_were_absent:
            return {"error": tr("QGIS could not draw it.")}  # its own words may quote a URL with a key
        return {
            "bounds": [extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()],
            "width": width,
            "height": height,
            "rgba": base64.b64encode(rgba).decode(),
        }

    def _pixel_near(self, wanted: float) -> float:
        """A size that the source has, so that only the engine resamples, and smoothly."""
        if self._zoom_levels:
            fine_enough = [size for size in self._zoom_levels if size <= wanted * _COARSER_ZOOM_ALLOWED]
            return max(fine_enough, default=self._zoom_levels[0])
        if self._file_pixel:
            return self._file_pixel * math.ceil(wanted / 2 / self._file_pixel)
        return wanted

    def _snap(self, bounds: Sequence[float], pixel: float) -> QgsRectangle:
        left, bottom, right, top = bounds
        x, y = self._corner
        return QgsRectangle(
            x + math.floor((left - x) / pixel) * pixel,
            y + math.floor((bottom - y) / pixel) * pixel,
            x + math.ceil((right - x) / pixel) * pixel,
            y + math.ceil((top - y) / pixel) * pixel,
        )


def _copy_pipe(layer: QgsRasterLayer, first: QgsRasterLayer) -> QgsRasterPipe:
    provider = layer.dataProvider().clone()
    provider.setDpi(-1)  # the screen's density must not choose the zoom level
    renderer = layer.renderer().clone()
    renderer.setOpacity(1)
    projector = QgsRasterProjector()
    projector.setCrs(layer.crs(), first.crs(), QgsProject.instance().transformContext())
    pipe = QgsRasterPipe()
    filters = layer.brightnessFilter().clone(), layer.hueSaturationFilter().clone()
    for part in (provider, renderer, *filters, projector):
        pipe.set(part)
    return pipe


def _draw_onto(
    image: QImage, pipe: QgsRasterPipe, extent: QgsRectangle, feedback: QgsRasterBlockFeedback
) -> None:
    parts = QgsRasterIterator(pipe.last())  # keeps each request within the size that a server allows
    parts.startRasterRead(1, image.width(), image.height(), extent, feedback)
    painter = QPainter(image)
    while not feedback.isCanceled():
        has_part, _, _, block, left, top = parts.readNextRasterPart(1)
        if not has_part:
            break
        painter.drawImage(left, top, block.image())
    painter.end()
