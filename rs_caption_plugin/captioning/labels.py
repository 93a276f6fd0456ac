"""Writes each tile's sentence on the map, once the tile is large enough on screen to hold it."""

from __future__ import annotations

from qgis.core import (
    QgsPalLayerSettings,
    QgsProperty,
    QgsTextBufferSettings,
    QgsTextFormat,
    QgsVectorLayer,
    QgsVectorLayerSimpleLabeling,
)
from qgis.PyQt.QtGui import QColor

_SENTENCE = """coalesce(nullif(trim("correction"), ''), "caption")"""
# Spares the labeller the many tiles of a map that is zoomed out: even 500 pixels would span under 2 cm.
_IS_NEAR = '"resolution_m" * 500 / @map_scale > 0.02'
_LINE_LENGTH = 18


def label_with_sentences(layer: QgsVectorLayer) -> None:
    halo = QgsTextBufferSettings()
    halo.setEnabled(True)
    halo.setColor(QColor(20, 20, 20))
    halo.setSize(0.7)
    text = QgsTextFormat()
    text.setColor(QColor(255, 255, 255))
    text.setSize(9)
    text.setBuffer(halo)
    settings = QgsPalLayerSettings()
    settings.fieldName, settings.isExpression = _SENTENCE, True
    settings.autoWrapLength = _LINE_LENGTH
    settings.multilineAlign = QgsPalLayerSettings.MultiLineAlign.MultiCenter
    settings.centroidWhole = settings.fitInPolygonOnly = True
    settings.placement = QgsPalLayerSettings.Placement.OverPoint
    settings.setFormat(text)
    is_near = QgsProperty.fromExpression(_IS_NEAR)
    settings.dataDefinedProperties().setProperty(QgsPalLayerSettings.Property.Show, is_near)
    layer.setLabeling(QgsVectorLayerSimpleLabeling(settings))
    layer.setLabelsEnabled(True)
