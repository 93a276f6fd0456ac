"""The Inspect tab: see a tile's caption and correct it, by a click on the imagery or in a review."""

from __future__ import annotations

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from qgis.core import (
    QgsCoordinateReferenceSystem,
    QgsFeature,
    QgsFeedback,
    QgsGeometry,
    QgsPointXY,
    QgsProject,
    QgsVectorLayer,
    QgsVectorLayerFeatureSource,
)
from qgis.gui import QgisInterface, QgsMapToolEmitPoint
from qgis.PyQt.QtCore import QEvent, QObject, Qt, pyqtSignal
from qgis.PyQt.QtGui import QColor, QImage, QKeySequence
from qgis.PyQt.QtWidgets import QInputDialog, QLineEdit, QMenu, QPushButton, QVBoxLayout

from ..captioning.click import Place, rasters_at, row_at
from ..captioning.corrections import Change, as_saved, correct_rows, least_sure
from ..captioning.job import Job, warm_up
from ..captioning.layers import caption_file, caption_layers, selected_tile_ids, show_layer, tiles_named
from ..captioning.output import default_output
from ..errors import PluginError
from ..imagery.area import degrees, describe_area
from ..imagery.sources import from_layers
from ..runtime.client import Engine, Message
from ..runtime.warm_engine import Caller, WarmEngine
from ..text import TITLE, count_tiles, tr
from .imagery_picker import FOLDER
from .job_form import JobForm
from .map_tools import ToolButton, zoom_to
from .messages import complain
from .overlay import Mark, Overlay
from .panel import Panel
from .pictures import Pictures
from .review import ReviewBar
from .tile_card import TileCard
from .widgets import Waiting, plain_label, row

_OUTLINE = QColor(255, 255, 255)
_PICTURE_SIDE = 448
_ENTER = (Qt.Key.Key_Return, Qt.Key.Key_Enter)


@dataclass(frozen=True)
class Shown:
    file: Path
    tile_id: str
    outline: QgsGeometry
    crs: QgsCoordinateReferenceSystem
    add_row: Callable[..., Message] | None = None
    """For a tile that no job has captioned yet."""

    def correct(self, text: str, engine: Engine, feedback: QgsFeedback) -> Change:
        tile_id = self.add_row(engine, feedback)["tile_id"] if self.add_row else self.tile_id
        return correct_rows(self.file, [tile_id], text, engine, feedback)


class InspectPanel(Panel):
    similar_wanted = pyqtSignal(object, str)
    """A caption layer, and the id of a tile in it."""

    def __init__(self, iface: QgisInterface, engine: WarmEngine, form: JobForm) -> None:
        super().__init__()
        self._iface, self._canvas, self._form = iface, iface.mapCanvas(), form
        self._shown: Shown | None = None
        self._changes: list[Change] = []
        self._undoing: list[Change] = []
        self._outline = Overlay(self._canvas, self)
        self._pictures = Pictures(self._canvas, _PICTURE_SIDE, self)
        self._looker, self._writer = Caller(engine, self), Caller(engine, self)
        tool = QgsMapToolEmitPoint(self._canvas)
        self.pick = ToolButton(tr("Click on the map"), tool, self._canvas)
        start, kinds = QPushButton(tr("Review")), QMenu(self)
        start.setMenu(kinds)
        self.review_unsure = kinds.addAction(tr("The least sure captions"))
        self.review_hits = kinds.addAction(tr("The search's hits"))
        self.review = ReviewBar()
        self.similar = QPushButton(tr("Find similar"))
        self.status = plain_label()
        self.waiting = Waiting(self._looker)
        self.saving = Waiting(self._writer)
        self.saving.cancel.hide()  # a save holds nothing up, and Undo takes it back
        self.card = TileCard()
        self.undo = QPushButton(tr("Undo"))
        self.undo.setToolTip(tr("Takes back the last correction (Ctrl+Z)."))
        self.correct_selected = QPushButton(tr("Correct selected…"))
        self.correct_selected.setToolTip(tr("Gives one correction to all the selected tiles."))
        self.learn = QPushButton(tr("Learn…"))
        self.learn.setToolTip(tr("Makes a model that knows your country and words, from your corrections."))

        layout = QVBoxLayout(self)
        layout.addWidget(row(self.pick, start, self.similar))
        layout.addWidget(self.review)
        layout.addWidget(self.card, 100)
        layout.addWidget(self.status)
        layout.addWidget(self.waiting)
        layout.addWidget(self.saving)
        layout.addStretch(1)
        layout.addWidget(row(self.undo, self.correct_selected, self.learn))

        tool.canvasClicked.connect(self._look)
        self._looker.failed.connect(self._show_no_tile)
        self.waiting.cancel.clicked.connect(self._looker.drop)
        self.waiting.cancel.clicked.connect(lambda: self._show_no_tile(tr("Cancelled.")))
        self._writer.failed.connect(self._fail_to_save)
        self.card.corrected.connect(self._correct)
        self.card.correction.installEventFilter(self)
        self.similar.clicked.connect(self._find_similar)
        self.review_unsure.triggered.connect(self._review_unsure)
        self.review.arrived.connect(self._show_row)
        self.review.finished.connect(self._end_review)
        self.undo.clicked.connect(self._undo)
        self.correct_selected.clicked.connect(self._correct_selected)
        QgsProject.instance().cleared.connect(self._forget)
        self._forget()

    def begin_review(self, tiles: Sequence[tuple[str, int]]) -> None:
        """Each is a caption layer's id and a feature's."""
        if tiles:
            self.review.begin(tiles)
        else:
            self.status.setText(tr("There are no such tiles to review."))

    def update_map(self) -> None:
        self.pick.switch(self.is_active)
        self._draw_outline()
        if self.is_active:  # load the model while the user aims
            self._looker.start(partial(warm_up, self._form.options()), lambda _: None)

    def shut_down(self) -> None:
        super().shut_down()
        self._pictures.cancel()
        self._looker.drop()
        self._writer.drop()

    def eventFilter(self, box: QObject, event: QEvent) -> bool:
        """The keys of a review, and Undo once the box holds no typing to take back."""
        if event.type() != QEvent.Type.KeyPress:
            return False
        if event.matches(QKeySequence.StandardKey.Undo) and self._changes and not self.card.is_edited:
            self._undo()
        elif self.review.is_on and event.key() in (*_ENTER, Qt.Key.Key_Down, Qt.Key.Key_Up):
            self.review.step(-1 if event.key() == Qt.Key.Key_Up else 1)
        elif self.review.is_on and event.key() == Qt.Key.Key_Escape:
            self.review.stop()
        else:
            return False
        return True

    def _forget(self) -> None:
        self._looker.drop()
        self._changes.clear()
        self.undo.setEnabled(False)
        self.review.stop()
        self._show_no_tile(tr("Click anywhere on the imagery to see what the model says about it."))

    def _look(self, point: QgsPointXY) -> None:
        self.card.submit()
        self.review.stop()
        place = QgsGeometry.fromPointXY(point), self._canvas.mapSettings().destinationCrs()
        self._looker.drop()
        try:
            job, tile_id = self._job_at(place)
            click: Message = {"point": describe_area(*place), "tile_id": tile_id}
        except PluginError as error:
            self._show_no_tile(str(error))
        else:
            self.status.setText(tr("Looking…"))
            self._looker.start(partial(job.ask, "look", **click), partial(self._show_click, job, click))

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
        output, tile_id = row_at(place, self._canvas.layers(), imagery.gave) or (output, None)
        return Job(imagery, output, options), tile_id

    def _show_click(self, job: Job, click: Message, tile: Message) -> None:
        """With no model chosen, a correction answers what the layer says, whichever model wrote it."""
        add_row = None if tile["is_saved"] else partial(job.ask, "correct", text="", **click)
        shown = Shown(job.output, tile["tile_id"], QgsGeometry.fromWkt(tile["outline"]), degrees(), add_row)
        layers = [
            layer for layer, file in caption_layers().items() if file == job.output and not job.options.model
        ]
        rows = (as_saved(row) for layer in layers for row in tiles_named(layer, [tile["tile_id"]]))
        saved = next((row for row in rows if row["caption"] != tile["caption"]), None)
        self._show(shown, saved or tile)
        self.card.chip.show_chip(QImage.fromData(base64.b64decode(tile["picture"])))
        if saved:
            text = tr("This is the layer's caption. The model in use says: {caption}")
            self.status.setText(text.format(caption=tile["caption"]))
        elif tile["attention"]:
            self.status.setText(tr("Point at a word to see where the model looked."))
        else:
            self.status.setText(tr("This model looks at the whole tile for each word."))

    def _show_row(self, layer: QgsVectorLayer, feature: QgsFeature) -> None:
        file, tile = caption_file(layer), as_saved(feature)
        if file:
            self._looker.drop()
            self.status.setText(tr("Type a correction, or none. Enter goes on, Up goes back, Esc stops."))
            self._show(Shown(file, tile["tile_id"], feature.geometry(), layer.crs()), tile)
            self._pictures.draw(feature, layer.crs(), self.card.chip.show_chip)
            zoom_to(self._canvas, feature.geometry(), layer.crs())
            self.card.correction.setFocus()

    def _show(self, shown: Shown, tile: Message) -> None:
        self.card.submit()
        self._pictures.cancel()
        self._shown = shown
        self.card.show_tile(tile)
        self.card.show()
        self.similar.setEnabled(tile["is_saved"])
        self._draw_outline()

    def _show_no_tile(self, reason: str) -> None:
        self._shown = None
        self.card.hide()
        self.similar.setEnabled(False)
        self.status.setText(reason)
        self._draw_outline()

    def _draw_outline(self) -> None:
        self._outline.clear()
        if self._shown and self.is_active:
            self._outline.show([Mark(self._shown.outline, _OUTLINE, 3)], self._shown.crs)

    def _caption_layers(self) -> list[QgsVectorLayer]:
        """The active one first, and then from the top."""
        return sorted(caption_layers(), key=lambda layer: layer is not self._iface.activeLayer())

    def _review_unsure(self) -> None:
        layers = self._caption_layers()
        if not layers:
            self.status.setText(tr("There is nothing to review yet. Caption some imagery first."))
            return
        rows, layer_id = QgsVectorLayerFeatureSource(layers[0]), layers[0].id()
        self.status.setText(tr("Looking…"))
        self._looker.start(
            lambda _, feedback: [(layer_id, fid) for fid in least_sure(rows, feedback)], self.begin_review
        )

    def _end_review(self) -> None:
        self.status.setText(tr("That was the last tile."))
        self.card.submit()

    def _correct(self, text: str) -> None:
        if self._shown:
            self.status.setText(tr("Saving…"))
            self._writer.start(partial(self._shown.correct, text), self._saved)

    def _correct_selected(self) -> None:
        layer = next((layer for layer in self._caption_layers() if layer.selectedFeatureCount()), None)
        file = caption_file(layer)
        if layer is None or file is None:
            self.status.setText(tr("Select tiles in a caption layer first."))
            return
        tile_ids = selected_tile_ids(layer)
        question = tr("The correction for {tiles}:").format(tiles=count_tiles(layer.selectedFeatureCount()))
        offered = self.card.correction.text() if self._shown else ""
        text, agreed = QInputDialog.getText(self, TITLE, question, QLineEdit.EchoMode.Normal, offered)
        if agreed:
            self.status.setText(tr("Saving…"))
            self._writer.start(partial(correct_rows, file, tile_ids, text.strip()), self._saved)

    def _saved(self, change: Change) -> None:
        if change.before != change.after:
            self._changes.append(change)
        message = tr("Correction saved in {name}.")
        if not any(change.after.values()):
            message = tr("Correction removed from {name}.")
        count = [tr("Tiles: {count:,}.").format(count=len(change.after))] if len(change.after) > 1 else []
        self._follow(change.file, change.after, " ".join([message.format(name=change.file.name), *count]))

    def _undo(self) -> None:
        self.card.submit()
        self.status.setText(tr("Undoing…"))
        # In turn with the saves, so that it takes back one that is still on its way.
        self._writer.start(lambda *_: None, self._undo_last)

    def _undo_last(self, _: None) -> None:
        if self._changes:
            self._undoing.append(change := self._changes.pop())
            self._writer.start(change.undo, partial(self._undone, change))
        elif not self._undoing:
            self.status.setText(tr("There is nothing to undo."))

    def _undone(self, change: Change, count: int) -> None:
        self._undoing = [other for other in self._undoing if other is not change]
        text = tr("Undone for {tiles}.").format(tiles=count_tiles(count))
        if count < len(change.before):
            text += " " + tr("What was changed again since then stays.")
        self._follow(change.file, change.before if count else {}, text)

    def _follow(self, file: Path, corrections: dict[str, str], status: str) -> None:
        """Shows a change that the file has taken."""
        show_layer(file)
        shown = self._shown
        if shown and shown.file == file and shown.tile_id in corrections:
            self._shown = Shown(file, shown.tile_id, shown.outline, shown.crs)
            self.card.show_correction(corrections[shown.tile_id])
            self.similar.setEnabled(True)
        self.undo.setEnabled(bool(self._changes))
        self.status.setText(status)

    def _fail_to_save(self, reason: str) -> None:
        if self._undoing:
            self._changes.append(self._undoing.pop(0))
        else:
            self.card.allow_retry()
        self.status.setText(tr("The correction is not saved."))
        complain(self._iface, tr("The correction is not saved. {reason}").format(reason=reason))

    def _find_similar(self) -> None:
        if self._shown:
            self.similar_wanted.emit(show_layer(self._shown.file), self._shown.tile_id)
