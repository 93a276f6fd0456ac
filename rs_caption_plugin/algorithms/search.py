"""The algorithm "Search captions"."""

from __future__ import annotations

from qgis.core import (
    QgsFeatureSink,
    QgsProcessing,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputNumber,
    QgsProcessingParameterFeatureSink,
    QgsProcessingParameterField,
    QgsProcessingParameterNumber,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorLayer,
)

from ..errors import PluginError
from ..runtime.client import Engine
from ..search.export import hit_features, hit_fields
from ..search.searchable import DEFAULT_TOP, Query, Searchable
from ..text import tr
from .base import Algorithm, Values


class Search(Algorithm):
    def name(self) -> str:
        return "search"

    def displayName(self) -> str:
        return tr("Search captions")

    def tags(self) -> list[str]:
        return tr("search,find,text,caption,similar").split(",")

    def shortHelpString(self) -> str:
        return tr(
            "Ranks a layer's features by how well they match your words, such as: storage tanks near water. "
            "The result holds the best ones with their rank and score, and is empty if nothing matches.\n"
            'Put "exact phrases" in quotes, and leave things out with -word or: without trees.\n'
            "In a caption layer, what the imagery shows counts too. Any other layer is searched by one "
            "text field."
        )

    def initAlgorithm(self, configuration: Values | None = None) -> None:
        layer = QgsProcessingParameterVectorLayer("INPUT", tr("Layer"), [QgsProcessing.SourceType.TypeVector])
        self.add(layer, tr("A caption layer, or any layer with a text field."))
        query = QgsProcessingParameterString("QUERY", tr("Search for"), optional=True)
        self.add(query, tr("What to find, in your own words."))
        like = QgsProcessingParameterString("LIKE", tr("Similar to tile"), optional=True)
        self.add(like, tr("A tile_id, to find the tiles that look the same."))
        whole = QgsProcessingParameterNumber.Type.Integer
        top = QgsProcessingParameterNumber("TOP", tr("Most hits"), whole, DEFAULT_TOP, minValue=1)
        self.add(top, tr("How many of the best hits to keep."))
        text = QgsProcessingParameterField.DataType.String
        field = QgsProcessingParameterField("FIELD", tr("Text field"), None, "INPUT", text, optional=True)
        self.add(field, tr("The field to search. Leave it empty for a caption layer."))
        self.add_area()
        self.addParameter(QgsProcessingParameterFeatureSink("OUTPUT", tr("Hits")))
        self.addOutput(QgsProcessingOutputNumber("HITS", tr("Number of hits")))

    def gather(self, values: Values, context: QgsProcessingContext) -> None:
        layer = self.parameterAsVectorLayer(values, "INPUT", context)
        if layer is None:
            raise PluginError(self.invalidSourceError(values, "INPUT"))
        text, like, field = (
            self.parameterAsString(values, name, context) for name in ("QUERY", "LIKE", "FIELD")
        )
        if not text.strip() and not like.strip():
            raise PluginError(tr("Give words to search for, or a tile to find similar ones to."))
        top = self.parameterAsInt(values, "TOP", context)
        self._query = Query(text, like.strip() or None, top, self.area(values, context, layer.crs()))
        self._layer = Searchable(layer, field or None)
        self._layout = hit_fields(layer.fields()), layer.wkbType(), layer.crs()

    def work(self, values: Values, context: QgsProcessingContext, feedback: QgsProcessingFeedback) -> Values:
        with Engine() as engine:
            hits = self._layer.search(self._query, engine, feedback, warm=False)
        sink, destination = self.parameterAsSink(values, "OUTPUT", context, *self._layout)
        if sink is None:
            raise PluginError(self.invalidSinkError(values, "OUTPUT"))
        for feature in hit_features(hits, self._layout[0]):
            if not sink.addFeature(feature, QgsFeatureSink.Flag.FastInsert):
                raise PluginError(sink.lastError())
        if not hits:
            feedback.pushInfo(tr("Nothing matches."))
        return {"OUTPUT": destination, "HITS": len(hits)}
