"""Offers the algorithms to the toolbox, the model designer and `qgis_process`."""

from __future__ import annotations

from qgis.core import QgsProcessingProvider
from qgis.PyQt.QtGui import QIcon

from ..text import ICON, TITLE
from .caption import CaptionPolygons, CaptionRaster
from .learn import Learn
from .recaption import Recaption
from .search import Search


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "rscaption"

    def name(self) -> str:
        return TITLE

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def loadAlgorithms(self) -> None:
        for algorithm in (CaptionRaster(), CaptionPolygons(), Search(), Learn(), Recaption()):
            self.addAlgorithm(algorithm)

    def supportsNonFileBasedOutput(self) -> bool:
        return True

    def supportedOutputVectorLayerExtensions(self) -> list[str]:
        return ["gpkg", "geojson"]

    def defaultVectorFileExtension(self, hasGeometry: bool = True) -> str:
        return "gpkg"
