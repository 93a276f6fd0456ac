"""Hits as features of their own, with their rank and score."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from qgis.core import (
    QgsFeature,
    QgsField,
    QgsFields,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorFileWriter,
    QgsVectorLayer,
)

from ..errors import PluginError
from ..text import tr
from .searchable import Hit

HITS_TABLE = "hits"
_ADDED = ("rank", "score")


def hit_fields(source: QgsFields) -> QgsFields:
    # Through a layer's address, as QGIS 3 and 4 name field types differently.
    fields = QgsVectorLayer("None?field=rank:integer&field=score:double", "", "memory").fields()
    taken = {name.lower() for name in source.names()}
    for field in map(QgsField, _copied(source)):
        if field.name().lower() in _ADDED:
            field.setName(_free_name(field.name(), taken))
        fields.append(field)
    return fields


def hit_features(hits: Sequence[Hit], fields: QgsFields) -> Iterator[QgsFeature]:
    for rank, hit in enumerate(hits, start=1):
        feature = QgsFeature(fields)
        feature.setGeometry(hit.feature.geometry())
        own = [hit.feature[field.name()] for field in _copied(hit.feature.fields())]
        feature.setAttributes([rank, hit.score, *own])
        yield feature


def save_hits(hits: Sequence[Hit], source: QgsVectorLayer, path: Path) -> QgsVectorLayer:
    """Adds a layer to the GeoPackage at `path`, or makes one. Layers that are there stay."""
    options = QgsVectorFileWriter.SaveVectorOptions()
    options.layerName = HITS_TABLE
    if path.exists():
        options.actionOnExistingFile = QgsVectorFileWriter.ActionOnExistingFile.CreateOrOverwriteLayer
        tables = QgsProviderRegistry.instance().querySublayers(str(path))
        options.layerName = _free_name(HITS_TABLE, {table.name().lower() for table in tables})
    fields = hit_fields(source.fields())
    context = QgsProject.instance().transformContext()
    writer = QgsVectorFileWriter.create(str(path), fields, source.wkbType(), source.crs(), context, options)
    failed = writer.hasError() != QgsVectorFileWriter.WriterError.NoError
    if failed or not writer.addFeatures(list(hit_features(hits, fields))):
        message = tr("The hits cannot be saved in {path}: {reason}")
        raise PluginError(message.format(path=path, reason=writer.errorMessage()))
    del writer  # closes the file
    return QgsVectorLayer(f"{path}|layername={options.layerName}", path.stem, "ogr")


def _copied(source: QgsFields) -> list[QgsField]:
    """A GeoPackage's own row number would put the hits back in their old order."""
    return [field for field in source if field.name().lower() != "fid"]


def _free_name(name: str, taken: set[str]) -> str:
    names = (f"{name}_{number}" if number else name for number in range(len(taken) + 1))
    return next(candidate for candidate in names if candidate.lower() not in taken)
