"""Shapes on their way between the map and the engine, which answers in longitude and latitude."""

from __future__ import annotations

from collections.abc import Iterable

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsCsException,
    QgsFeature,
    QgsGeometry,
    QgsProject,
    QgsRectangle,
)

from ..errors import PluginError
from ..text import tr

_GLOBE = QgsRectangle(-360, -90, 360, 90)


def degrees() -> QgsCoordinateReferenceSystem:
    return QgsCoordinateReferenceSystem("EPSG:4326")


def union_of(features: Iterable[QgsFeature]) -> QgsGeometry:
    shapes = [feature.geometry().makeValid() for feature in features if feature.hasGeometry()]
    if not shapes:
        raise PluginError(tr("The area has no features."))
    return QgsGeometry.unaryUnion(shapes)


def reproject(
    shape: QgsGeometry, source: QgsCoordinateReferenceSystem, target: QgsCoordinateReferenceSystem
) -> QgsGeometry:
    if source == target:
        return QgsGeometry(shape)
    moved = _with_short_edges(shape)
    try:
        moved.transform(QgsCoordinateTransform(source, target, QgsProject.instance()))
    except QgsCsException as error:
        raise PluginError(tr("The area reaches beyond the map's coordinate system. Zoom in.")) from error
    return moved


def describe_area(shape: QgsGeometry, crs: QgsCoordinateReferenceSystem) -> dict[str, str]:
    """The engine reprojects it, since it can do so across the antimeridian and beyond the map's edge."""
    if not crs.isValid():
        raise PluginError(tr("The map has no coordinate system. Set one in the project's properties."))
    flat = QgsGeometry(shape.constGet().segmentize())
    if crs.isGeographic() and not _GLOBE.contains(flat.boundingBox()):  # as when zoomed far out
        flat = flat.intersection(QgsGeometry.fromRect(_GLOBE))
    if flat.isEmpty():
        raise PluginError(tr("The area lies off the globe. Check the map's coordinate system."))
    flat.get().dropZValue()
    flat.get().dropMValue()
    return {"wkt": flat.asWkt(), "crs": crs_text(crs)}


def crs_text(crs: QgsCoordinateReferenceSystem) -> str:
    return crs.toWkt(QgsCoordinateReferenceSystem.WktVariant.WKT_PREFERRED_GDAL)


def _with_short_edges(shape: QgsGeometry) -> QgsGeometry:
    """A long straight edge is a curve in another coordinate system."""
    box = shape.boundingBox()
    longest = max(box.width(), box.height())
    return shape.densifyByDistance(longest / 16) if longest else QgsGeometry(shape)
