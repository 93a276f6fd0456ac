"""Chooses the layer to search, and the words."""

from __future__ import annotations

from collections.abc import Sequence

from qgis.core import QgsFieldProxyModel, QgsMapLayer, QgsMapLayerProxyModel, QgsProject, QgsVectorLayer
from qgis.gui import QgsFieldComboBox, QgsFilterLineEdit, QgsMapCanvas, QgsMapLayerComboBox
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtWidgets import QCheckBox, QPushButton, QSpinBox, QVBoxLayout, QWidget

from ..captioning.layers import caption_file, caption_layers
from ..errors import PluginError
from ..search.searchable import DEFAULT_TOP, MAX_TOP, Query, Searchable
from ..text import as_html, tr
from .area_picker import visible_area
from .widgets import row, shrinkable


class SearchForm(QWidget):
    submitted = pyqtSignal()

    def __init__(self, canvas: QgsMapCanvas) -> None:
        super().__init__()
        self._canvas = canvas
        self.layer = shrinkable(QgsMapLayerComboBox())
        self.layer.setFilters(QgsMapLayerProxyModel.Filter.VectorLayer)
        self.field = shrinkable(QgsFieldComboBox())
        self.field.setFilters(QgsFieldProxyModel.Filter.String)
        self.field.setToolTip(tr("The text field to search"))
        self.words = QgsFilterLineEdit()
        self.words.setShowSearchIcon(True)
        self.words.setPlaceholderText(tr("e.g. storage tanks near water"))
        hint = tr(
            'Use your own words. Put "exact phrases" in quotes; leave things out with -word or without.'
        )
        self.words.setToolTip(as_html(hint))
        self.button = QPushButton(tr("Search"))
        self.in_view = QCheckBox(tr("Only in the visible extent"))
        self.top = QSpinBox()
        self.top.setRange(1, MAX_TOP)
        self.top.setValue(DEFAULT_TOP)
        self.top.setPrefix(tr("Best "))

        layout = QVBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        for widgets in ((self.layer, self.field), (self.words, self.button), (self.in_view, self.top)):
            layout.addWidget(row(*widgets))

        self.layer.layerChanged.connect(self._offer_fields)
        self.words.returnPressed.connect(self.submitted)
        self.button.clicked.connect(self.submitted)
        QgsProject.instance().layersAdded.connect(self._prefer_captions)
        self._prefer_captions(list(caption_layers()))
        self._offer_fields()

    def has_captions(self) -> bool:
        layer = self.layer.currentLayer()
        return isinstance(layer, QgsVectorLayer) and "caption" in layer.fields().names()

    def searchable(self) -> Searchable:
        layer = self.layer.currentLayer()
        if layer is None:
            raise PluginError(tr("There is nothing to search yet. Caption some imagery first."))
        if not self.has_captions() and not self.field.currentField():
            raise PluginError(tr('The layer "{name}" has no text field.').format(name=layer.name()))
        return Searchable(layer, None if self.has_captions() else self.field.currentField())

    def query(self, like: str | None = None) -> Query:
        area = visible_area(self._canvas) if self.in_view.isChecked() else None
        return Query("" if like else self.words.text(), like, self.top.value(), area)

    def _prefer_captions(self, layers: Sequence[QgsMapLayer]) -> None:
        for layer in filter(caption_file, reversed(layers)):
            self.layer.setLayer(layer)

    def _offer_fields(self) -> None:
        self.field.setLayer(self.layer.currentLayer())
        self.field.setCurrentIndex(0)
        self.field.setVisible(self.layer.currentLayer() is not None and not self.has_captions())
