"""Tells whether the user changed a layer's bands, stretch or colours."""

from __future__ import annotations

import hashlib
import re
from functools import lru_cache
from xml.etree.ElementTree import canonicalize  # nosec B405

from qgis.core import QgsRasterLayer
from qgis.PyQt.QtXml import QDomDocument


def style_change(layer: QgsRasterLayer) -> str:
    """A short name for the layer's look, or "" where it is the one that QGIS gives the source by itself."""
    digest = _style_digest(layer)
    if layer.providerType() == "gdal":
        return "" if digest == _default_digest(layer.source()) else digest
    # Opening a web layer again would wait for its server. Ready-made pictures have no bands to change.
    is_picture = layer.renderer().type() == "singlebandcolordata"
    return "" if is_picture and not _has_colour_filters(layer) else digest


@lru_cache(maxsize=1024)
def _default_digest(source: str) -> str:
    options = QgsRasterLayer.LayerOptions(loadDefaultStyle=False)
    options.skipCrsValidation = True
    layer = QgsRasterLayer(source, "", "gdal", options)
    return _style_digest(layer) if layer.isValid() else ""


def _has_colour_filters(layer: QgsRasterLayer) -> bool:
    light, colour = layer.brightnessFilter(), layer.hueSaturationFilter()
    changes = [light.brightness(), light.contrast(), light.gamma() - 1, colour.saturation()]
    return any([*changes, colour.grayscaleMode(), colour.colorizeOn(), colour.invertColors()])


def _style_digest(layer: QgsRasterLayer) -> str:
    renderer = layer.renderer().clone()
    renderer.setOpacity(1)  # a see-through layer still shows the same ground
    document = QDomDocument()
    root = document.appendChild(document.createElement("style")).toElement()
    for part in (renderer, layer.brightnessFilter(), layer.hueSaturationFilter()):
        part.writeXml(document, root)
    xml = canonicalize(document.toString())  # Qt writes attributes in a random order
    if "<extent>UpdatedCanvas</extent>" in xml:  # this stretch follows the map, so each pan would rename it
        xml = re.sub(r"<(minValue|maxValue)>[^<]*", "", xml)
    provider = layer.dataProvider()
    bands = range(1, layer.bandCount() + 1)
    nodata = [(values.min(), values.max()) for band in bands for values in provider.userNoDataValues(band)]
    return hashlib.sha256(f"{xml}{nodata}".encode()).hexdigest()[:6]
