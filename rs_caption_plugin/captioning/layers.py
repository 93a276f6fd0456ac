"""Caption layers in the project."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsExpression,
    QgsFeature,
    QgsFeatureRequest,
    QgsMapLayer,
    QgsProject,
    QgsProviderRegistry,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)

from .labels import label_with_sentences

TABLE = "captions"
_FIELDS = {"tile_id", "source", "caption", "correction", "tags"}


def text_of(feature: QgsFeature, field: str) -> str:
    """Empty for a null, or a field that the feature lacks."""
    value = feature[field] if feature.fieldNameIndex(field) >= 0 else None
    return str(value) if value else ""


def tiles_named(layer: QgsVectorLayer, tile_ids: Sequence[str]) -> list[QgsFeature]:
    names = ", ".join(map(QgsExpression.quotedString, tile_ids))
    request = QgsFeatureRequest().setFilterExpression(f'"tile_id" IN ({names})')
    return list(layer.getFeatures(request)) if tile_ids else []


def selected_tile_ids(layer: QgsVectorLayer) -> Iterator[str]:
    """Of the selection as it is now. They are read on the thread that iterates, as there may be many."""
    request = QgsFeatureRequest().setSubsetOfAttributes(["tile_id"], layer.fields())
    request.setFlags(request.flags() | QgsFeatureRequest.Flag.NoGeometry)
    request.setFilterFids(layer.selectedFeatureIds())
    rows = QgsVectorLayerFeatureSource(layer)

    def read() -> Iterator[str]:
        yield from filter(None, (text_of(tile, "tile_id") for tile in rows.getFeatures(request)))

    return read()


def stored_at(layer: QgsVectorLayer) -> tuple[Path, str | None] | None:
    """The layer's file, and its name inside that file."""
    if layer.providerType() != "ogr":
        return None
    parts = QgsProviderRegistry.instance().decodeUri("ogr", layer.source())
    path = Path(parts["path"])
    return (path, parts.get("layerName") or None) if path.is_file() and not parts.get("vsiPrefix") else None


def caption_file(layer: QgsMapLayer | None) -> Path | None:
    """The GeoPackage behind a layer that the engine wrote; None for any other layer."""
    if not isinstance(layer, QgsVectorLayer) or not set(layer.fields().names()) >= _FIELDS:
        return None
    path, table = stored_at(layer) or (None, None)
    is_copy = table is None and "score" in layer.fields().names()  # saved search hits
    return (
        path if path and path.suffix.lower() == ".gpkg" and table in (TABLE, None) and not is_copy else None
    )


def caption_layers() -> dict[QgsVectorLayer, Path]:
    """Topmost first."""
    files = {layer: caption_file(layer) for layer in QgsProject.instance().layerTreeRoot().layerOrder()}
    return {layer: path for layer, path in files.items() if path}


def open_layer(path: Path, with_style: bool = True) -> QgsVectorLayer:
    options = QgsVectorLayer.LayerOptions(loadDefaultStyle=with_style)
    return QgsVectorLayer(f"{path}|layername={TABLE}", path.stem, "ogr", options)


def show_layer(path: Path) -> QgsVectorLayer | None:
    """Adds the file's captions to the top of the map, or reads them again if they are there."""
    loaded = refresh_layers(path)
    if loaded:
        return loaded[0]
    layer = open_layer(path)
    if not layer.isValid():
        return None
    label_with_sentences(layer)
    add_on_top(layer)
    return layer


def add_on_top(layer: QgsVectorLayer) -> None:
    QgsProject.instance().addMapLayer(layer, False)
    QgsProject.instance().layerTreeRoot().insertLayer(0, layer)


def refresh_layers(path: Path) -> list[QgsVectorLayer]:
    loaded = [layer for layer, file in caption_layers().items() if file.resolve() == path.resolve()]
    for layer in loaded:
        layer.reload()
        layer.updateExtents()
        _follow_legend(layer, path)
        layer.triggerRepaint()
    return loaded


def _follow_legend(layer: QgsVectorLayer, path: Path) -> None:
    """Lists the groups that the file now uses. The user's own colours, and any style of their own, stay."""
    file = open_layer(path)
    shown, stored = layer.renderer(), file.renderer()
    are_categories = all(isinstance(style, QgsCategorizedSymbolRenderer) for style in (shown, stored))
    if are_categories and shown.classAttribute() == stored.classAttribute():
        own, wanted = ({one.value() or "": one for one in style.categories()} for style in (shown, stored))
        if own.keys() != wanted.keys():
            style = shown.clone()
            style.deleteAllCategories()
            for value, category in wanted.items():
                style.addCategory(own.get(value, category))
            layer.setRenderer(style)
