"""The one engine that stays loaded for previews, clicks and searches, called off the GUI's thread."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from qgis.core import QgsFeedback
from qgis.PyQt.QtCore import QObject, pyqtSignal

from ..errors import Cancelled, PluginError
from .client import Engine, Message

Work = Callable[[Engine, QgsFeedback], Message]


class WarmEngine:
    def __init__(self) -> None:
        self._engine = Engine()
        self._feedback = QgsFeedback()
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="rs-caption")

    def submit(self, work: Work) -> Future[Message]:
        return self._executor.submit(work, self._engine, self._feedback)

    def restart(self) -> None:
        """Ends the process; the next call starts whichever engine the settings then name."""
        self._engine.stop()

    def close(self) -> None:
        self._feedback.cancel()
        self._executor.shutdown(cancel_futures=True)
        self._engine.stop()


class LatestCall(QObject):
    """Calls to the warm engine of which only the newest matters. Signals come on the GUI's thread."""

    answered = pyqtSignal(object)
    failed = pyqtSignal(str)
    _finished = pyqtSignal(object)

    def __init__(self, engine: WarmEngine, parent: QObject) -> None:
        super().__init__(parent)
        self._engine = engine
        self._future: Future[Message] | None = None
        self._finished.connect(self._deliver)

    def start(self, work: Work) -> None:
        self.drop()
        self._future = self._engine.submit(work)
        self._future.add_done_callback(self._finished.emit)

    def drop(self) -> None:
        future, self._future = self._future, None
        if future:
            future.cancel()

    def _deliver(self, future: Future[Message]) -> None:
        if future is not self._future or future.cancelled():
            return
        self._future = None
        try:
            result = future.result()
        except PluginError as error:
            self.failed.emit(str(error))
        except Cancelled:
            return
        else:
            self.answered.emit(result)
