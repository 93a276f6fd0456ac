"""One job in the background, with its tiles appearing on the map as they are saved."""

from __future__ import annotations

import time

from qgis.gui import QgisInterface
from qgis.PyQt.QtCore import QObject, QTimer, pyqtSignal

from ..captioning.job import Job, describe_failures, describe_summary
from ..captioning.layers import refresh_layers, show_layer
from ..runtime.client import Message
from ..runtime.task import Task
from ..text import rough_duration, tr
from .messages import announce, complain

_REFRESH_MS = 500


class CaptionRun(QObject):
    progressed = pyqtSignal(float, str)
    ended = pyqtSignal()

    def __init__(self, job: Job, iface: QgisInterface, parent: QObject) -> None:
        super().__init__(parent)
        self._output, self._iface = job.output, iface
        self._device = ""
        self._first_block: tuple[float, int] | None = None
        self._refresh = QTimer(self)
        self._refresh.setSingleShot(True)
        self._refresh.setInterval(_REFRESH_MS)
        self._refresh.timeout.connect(self._show_new_tiles)
        self.task = Task(tr("Captioning {name}").format(name=job.imagery.title), job.run)
        self.task.reported.connect(self._follow)
        self.task.succeeded.connect(self._succeed)
        self.task.failed.connect(self._fail)
        self.task.cancelled.connect(self._stop)
        self.task.start()

    def _follow(self, event: Message) -> None:
        if event["event"] == "start":
            self._device = event["device"]
            show_layer(self._output)
        elif event["event"] == "block" and not self._refresh.isActive():
            self._refresh.start()
        if event.get("total"):
            self.progressed.emit(event["done"] / event["total"], self._describe(event))

    def _describe(self, event: Message) -> str:
        done, total = event["done"], event["total"]
        text = tr("{done:,} of {total:,} tiles, on {device}.").format(
            done=done, total=total, device=self._device
        )
        if event["event"] == "block":
            since, done_then = self._first_block = self._first_block or (time.monotonic(), done)
            if done_then < done < total:
                left = (total - done) * (time.monotonic() - since) / (done - done_then)
                text += " " + tr("Time left: {time}.").format(time=rough_duration(left))
        return text

    def _show_new_tiles(self) -> None:
        if self._iface.mapCanvas().isDrawing():  # starting again would never let a slow map finish
            self._refresh.start()
        else:
            refresh_layers(self._output)

    def _succeed(self, summary: Message) -> None:
        if summary["failures"]:
            complain(self._iface, f"{describe_summary(summary)} {describe_failures(summary)}")
        else:
            saved = tr("Saved in {path}").format(path=self._output)
            announce(self._iface, f"{describe_summary(summary)} {saved}")
        self._end()

    def _fail(self, reason: str) -> None:
        kept = tr("The finished tiles are saved; run again to go on.") if self._first_block else ""
        complain(self._iface, f"{reason} {kept}")
        self._end()

    def _stop(self) -> None:
        announce(self._iface, tr("Stopped. The finished tiles are saved; run again to go on."))
        self._end()

    def _end(self) -> None:
        self._refresh.stop()
        refresh_layers(self._output)
        self.ended.emit()
