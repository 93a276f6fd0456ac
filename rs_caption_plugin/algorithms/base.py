"""What the algorithms share."""

from __future__ import annotations

from typing import Any

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsGeometry,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
)
from qgis.PyQt.QtGui import QIcon

from ..errors import Cancelled, PluginError
from ..imagery.area import union_of
from ..text import ICON, tr

Values = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    """`gather` reads the layers on their own thread, and `work` then runs in the background."""

    _problem: PluginError | None = None

    def gather(self, values: Values, context: QgsProcessingContext) -> None:
        raise NotImplementedError

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        raise NotImplementedError

    def createInstance(self) -> Algorithm:
        return type(self)()

    def icon(self) -> QIcon:
        return QIcon(ICON)

    def prepareAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> bool:
        try:
            self.gather(values, context)
        except PluginError as error:
            self._problem = error  # raised from here, its words would not reach a script
        return True

    def processAlgorithm(
        self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        try:
            if self._problem:
                raise self._problem
            return self.work(values, context, feedback)
        except PluginError as error:
            raise QgsProcessingException(str(error)) from None
        except Cancelled:
            return {}

    def add(self, parameter: QgsProcessingParameterDefinition, hint: str, advanced: bool = False) -> None:
        parameter.setHelp(hint)
        if advanced:
            parameter.setFlags(parameter.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.addParameter(parameter)

    def add_area(self) -> None:
        extent = QgsProcessingParameterExtent("EXTENT", tr("Extent"), optional=True)
        self.add(extent, tr("Keeps to what touches this rectangle."))
        polygons = [QgsProcessing.SourceType.TypeVectorPolygon]
        area = QgsProcessingParameterFeatureSource("AREA", tr("Area"), polygons, optional=True)
        self.add(area, tr("Keeps to what touches these polygons. Give an extent or an area, not both."))

    def area(
        self, values: Values, context: QgsProcessingContext, layer_crs: QgsCoordinateReferenceSystem
    ) -> tuple[QgsGeometry, QgsCoordinateReferenceSystem] | None:
        source = self.parameterAsSource(values, "AREA", context)
        if source is None and values.get("AREA"):
            raise PluginError(self.invalidSourceError(values, "AREA"))
        if source is not None and values.get("EXTENT"):
            raise PluginError(tr("Give an extent or an area, not both."))
        if source is not None:
            return union_of(source.getFeatures()), source.sourceCrs()
        if not values.get("EXTENT"):
            return None
        crs = self.parameterAsExtentCrs(values, "EXTENT", context)
        extent = QgsGeometry.fromRect(self.parameterAsExtent(values, "EXTENT", context))
        return extent, crs if crs.isValid() else layer_crs
