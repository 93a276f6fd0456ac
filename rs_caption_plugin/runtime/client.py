"""Talks to `rs-caption serve`. The engine's `serve/channel.py` describes the messages."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from qgis.core import Qgis, QgsFeedback, QgsMessageLog

from ..errors import Cancelled, PluginError
from ..text import TITLE, tr
from .child import Child, Log
from .installation import engine_launch

Message = dict[str, Any]
Handlers = Mapping[str, Callable[[Any], Any]]
"""What to do with each kind of event or question that the engine sends while it works."""


def log_message(text: str) -> None:
    QgsMessageLog.logMessage(text, TITLE, Qgis.MessageLevel.Info, False)


class Engine:
    """One engine process, started on demand, and again after it died. It takes one call at a time."""

    def __init__(
        self, launch: tuple[list[str], dict[str, str]] | None = None, log: Log = log_message
    ) -> None:
        self._launch = launch
        self._log = log
        self._child: Child | None = None

    def __enter__(self) -> Engine:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def call(
        self, request: str, arguments: Message, feedback: QgsFeedback, handlers: Handlers | None = None
    ) -> Message:
        """Waits for the result. Cancelling kills the process; the layer's committed blocks survive that."""
        child = self._running_child()
        child.send(json.dumps({"request": request, "arguments": arguments}))
        try:
            reply = self._converse(child, feedback, handlers or {})
        except BaseException:
            self.stop()  # it is in mid-request, and its next lines would answer the wrong call
            raise
        if "error" in reply:
            raise PluginError(reply["error"])
        return reply["result"]

    def stop(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def _running_child(self) -> Child:
        if self._child is None or not self._child.is_running:
            self.stop()
            command, variables = self._launch or engine_launch()
            self._child = Child([*command, "serve"], self._log, variables)
        return self._child

    def _converse(self, child: Child, feedback: QgsFeedback, handlers: Handlers) -> Message:
        for line in child.lines(feedback.isCanceled):
            if not line.startswith("{"):  # a wrapper script's own words
                self._log(line)
                continue
            message = json.loads(line)
            if "event" in message:
                handlers[message["event"]](message["data"])
            elif "question" in message:
                child.send(json.dumps({"answer": handlers[message["question"]](message["data"])}))
            else:
                return message
        status = child.wait()
        if child is not self._child:
            raise Cancelled
        reason = tr("It was killed, perhaps for lack of memory.") if status == -9 else child.last_message
        text = tr("The engine stopped with status {status}. {reason}")
        raise PluginError(text.format(status=status, reason=reason))
