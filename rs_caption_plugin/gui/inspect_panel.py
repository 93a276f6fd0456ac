"""The Inspect tab: click the imagery to see a tile's caption, and correct it."""

from __future__ import annotations

from functools import partial

from qgis.core import QgsGeometry, QgsPointXY
from qgis.gui import QgisInterface, QgsMapToolEmitPoint
from qgis.PyQt.QtCore import pyqtSignal
from qgis.PyQt.QtGui import QColor
from qgis.PyQt.QtWidgets import QPushButton, QVBoxLayout

from ..captioning.click import Place, rasters_at, tile_at
from ..captioning.job import Job, warm_up
from ..captioning.layers import show_layer
from ..captioning.output import default_output
from ..errors import PluginError
from ..imagery.area import degrees, describe_area
from ..imagery.sources import from_layers
from ..runtime.client import Message
from ..runtime.warm_engine import Caller, WarmEngine
from ..text import tr
from .imagery_picker import FOLDER
from .job_form import JobForm
from .map_tools import ToolButton
from .messages import complain
from .overlay import Mark, Overlay
from .panel import Panel
from .tile_card import TileCard
from .widgets import plain_label, row

_OUTLINE = QColor(255, 225, 0)


class InspectPanel(Panel):
    similar_wanted = pyqtSignal(object, str)
    """A caption layer, and the id of a tile in it."""

    def __init__(self, iface: QgisInterface, engine: WarmEngine, form: JobForm) -> None:
        super().__init__()
        self._iface, self._canvas, self._form = iface, iface.mapCanvas(), form
        self._shown: tuple[Job, Message, Message] | None = None
        self._outline = Overlay(self._canvas, self)
        self._looker, self._writer = Caller(engine, self), Caller(engine, self)
        tool = QgsMapToolEmitPoint(self._canvas)
        self.pick = ToolButton(tr("Click on the map"), tool, self._canvas)
        self.similar = QPushButton(tr("Find similar"))
        self.similar.setEnabled(False)
        self.status = plain_label(tr("Click anywhere on the imagery to see what the model says about it."))
        self.card = TileCard()
        self.card.hide()
        self.learn = QPushButton(tr("Learn from my corrections…"))
        self.learn.setToolTip(tr("Makes a model that knows your own country and words."))

        layout = QVBoxLayout(self)
        for widget in (row(self.pick, self.similar), self.card, self.status, self.learn):
            layout.addWidget(widget)
        layout.addStretch()

        tool.canvasClicked.connect(self._look)
        self._looker.failed.connect(self._show_problem)
        self._writer.failed.connect(self._fail_to_save)
        self.card.corrected.connect(self._correct)
        self.similar.clicked.connect(self._find_similar)

    def update_map(self) -> None:
        self.pick.switch(self.is_active)
        self._draw_outline()
        if self.is_active:  # load the model while the user aims
            self._looker.start(partial(warm_up, self._form.options()), lambda _: None)

    def shut_down(self) -> None:
        super().shut_down()
        self._looker.drop()
        self._writer.drop()

    def _look(self, point: QgsPointXY) -> None:
        self.card.submit()
        place = QgsGeometry.fromPointXY(point), self._canvas.mapSettings().destinationCrs()
        self._looker.drop()
        try:
            job, tile_id = self._job_at(place)
            click: Message = {"point": describe_area(*place), "tile_id": tile_id}
        except PluginError as error:
            self._show_problem(str(error))
        else:
            self.status.setText(tr("Looking…"))
            self._looker.start(partial(job.ask, "look", **click), partial(self._show, job, click))

    def _job_at(self, place: Place) -> tuple[Job, str | None]:
        """On the Caption tab's imagery if that is under the click, or else on the topmost raster."""
        picker, options = self._form.imagery, self._form.options()
        if picker.kind.currentIndex() == FOLDER or rasters_at(place, picker.layers()):
            imagery = picker.imagery()
            output = self._form.output_for(imagery)
        elif rasters := rasters_at(place, self._canvas.layers()):
            imagery = from_layers(rasters[:1])
            output = default_output(imagery, options)
        else:
            raise PluginError(tr("There is no imagery here."))
        output, tile_id = tile_at(place, self._canvas.layers(), imagery) or (output, None)
        return Job(imagery, output, options), tile_id

    def _show(self, job: Job, click: Message, tile: Message) -> None:
        self.card.submit()
        self._shown = job, click, tile
        self.card.show_tile(tile)
        self.card.show()
        self.similar.setEnabled(tile["is_saved"])
        if tile["attention"]:
            self.status.setText(tr("Point at a word to see where the model looked."))
        else:
            self.status.setText(tr("This model looks at the whole tile for each word."))
        self._draw_outline()

    def _show_problem(self, reason: str) -> None:
        self._shown = None
        self.card.hide()
        self.similar.setEnabled(False)
        self.status.setText(reason)
        self._draw_outline()

    def _draw_outline(self) -> None:
        self._outline.clear()
        if self._shown and self.is_active:
            self._outline.show([Mark(QgsGeometry.fromWkt(self._shown[2]["outline"]), _OUTLINE, 3)], degrees())

    def _correct(self, text: str) -> None:
        if self._shown:
            job, click, _ = self._shown
            self.status.setText(tr("Saving…"))
            self._writer.start(
                partial(job.ask, "correct", text=text, **click), partial(self._saved, job, text)
            )

    def _saved(self, job: Job, text: str, _: Message) -> None:
        show_layer(job.output)
        self.similar.setEnabled(self._shown is not None)
        message = tr("Correction saved in {name}.") if text else tr("Correction removed from {name}.")
        self.status.setText(message.format(name=job.output.name))

    def _fail_to_save(self, reason: str) -> None:
        self.card.allow_retry()
        self.status.setText(tr("The correction is not saved."))
        complain(self._iface, tr("The correction is not saved. {reason}").format(reason=reason))

    def _find_similar(self) -> None:
        if self._shown:
            job, _, tile = self._shown
            self.similar_wanted.emit(show_layer(job.output), tile["tile_id"])
