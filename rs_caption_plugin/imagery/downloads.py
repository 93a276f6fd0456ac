"""Notices map tiles that failed to load. QGIS leaves them transparent, as it does empty ground."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from qgis.core import QgsApplication, QgsNetworkAccessManager, QgsNetworkReplyContent
from qgis.PyQt.QtCore import Qt, QUrl
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ..text import tr


@dataclass
class Downloads:
    failures: dict[str, str] = field(default_factory=dict)
    """The reason, by URL."""
    some_were_absent: bool = False
    """The server said that it has no imagery there, as it does beyond the edge of its coverage."""
    _arrived: set[str] = field(default_factory=set)
    _logged: list[str] = field(default_factory=list)

    def note_reply(self, reply: QgsNetworkReplyContent) -> None:
        url = reply.request().url().toString()
        status = reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute)
        content_type = bytes(reply.rawHeader(b"Content-Type")).decode("latin-1")
        if (
            status == HTTPStatus.NO_CONTENT
            or reply.error() == QNetworkReply.NetworkError.ContentNotFoundError
        ):
            self.some_were_absent = True
        elif reply.error() != QNetworkReply.NetworkError.NoError:
            answered = tr("The server answered with error {status}.").format(status=status)
            self.failures[url] = answered if status else tr("The server did not answer.")
        elif status == HTTPStatus.OK and any(kind in content_type for kind in ("html", "xml", "json")):
            self.failures[url] = tr("The server sent a message in place of a picture.")
        elif self.failures.pop(url, None) is None:  # QGIS tries again, and the last try counts
            self._arrived.add(url)

    def note_log(self, message: str, *_: object) -> None:
        self._logged.append(message)

    def conclude(self) -> None:
        """QGIS tells only its log of a picture that it cannot decode, and keeps bad answers in its cache."""
        for url in self._arrived:
            if any(f"{url}]" in message for message in self._logged):
                self.failures[url] = tr("The server sent a damaged picture.")
        for url in self.failures:
            QgsNetworkAccessManager.instance().cache().remove(QUrl(url))


@contextlib.contextmanager
def watch_downloads() -> Iterator[Downloads]:
    downloads = Downloads()
    finished = QgsNetworkAccessManager.instance().finished[QgsNetworkReplyContent]  # this thread's own
    logged = QgsApplication.messageLog().messageReceived
    finished.connect(downloads.note_reply, Qt.ConnectionType.DirectConnection)
    logged.connect(downloads.note_log, Qt.ConnectionType.DirectConnection)
    try:
        yield downloads
    finally:
        finished.disconnect(downloads.note_reply)
        logged.disconnect(downloads.note_log)
    downloads.conclude()
