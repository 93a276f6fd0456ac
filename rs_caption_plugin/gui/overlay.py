"""Shapes drawn over the map, outside the project."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from qgis.core import QgsCoordinateReferenceSystem, QgsGeometry
from qgis.gui import QgsMapCanvas, QgsRubberBand
from qgis.PyQt.QtCore import QObject
from qgis.PyQt.QtGui import QColor

from ..errors import PluginError
from ..imagery.area import reproject


@dataclass(frozen=True)
class Mark:
    shape: QgsGeometry
    line: QColor
    width: int = 1
    fill: QColor | None = None


class Overlay(QObject):
    """Follows the map's coordinate system. Clear it before dropping it."""

    def __init__(self, canvas: QgsMapCanvas, parent: QObject) -> None:
        super().__init__(parent)
        self._canvas = canvas
        self._marks: Sequence[Mark] = ()
        self._crs = QgsCoordinateReferenceSystem()
        self._bands: list[QgsRubberBand] = []
        canvas.destinationCrsChanged.connect(self._draw)

    def show(self, marks: Sequence[Mark], crs: QgsCoordinateReferenceSystem) -> None:
        self._marks, self._crs = marks, crs
        self._draw()

    def clear(self) -> None:
        self.show((), self._crs)

    def _draw(self) -> None:
        while self._bands:
            self._canvas.scene().removeItem(self._bands.pop())
        for mark in self._marks:
            with contextlib.suppress(PluginError):  # the map's coordinate system does not reach there
                self._bands.append(self._band(mark))

    def _band(self, mark: Mark) -> QgsRubberBand:
        shape = reproject(mark.shape, self._crs, self._canvas.mapSettings().destinationCrs())
        band = QgsRubberBand(self._canvas, shape.type())
        band.setToGeometry(shape, None)
        band.setStrokeColor(mark.line)
        band.setFillColor(mark.fill or QColor(0, 0, 0, 0))
        band.setWidth(mark.width)
        return band
