"""Notices map tiles that failed to load. QGIS leaves them transparent, as it does empty ground."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from http import HTTPStatus

from qgis.core import QgsNetworkAccessManager, QgsNetworkReplyContent
from qgis.PyQt.QtCore import Qt
from qgis.PyQt.QtNetwork import QNetworkReply, QNetworkRequest

from ..text import tr


@dataclass
class Downloads:
    failures: dict[str, str] = field(default_factory=dict)
    """The reason, by URL."""
    some_were_absent: bool = False
    """The server said that it has no imagery there, as it does beyond the edge of its coverage."""

    def note(self, reply: QgsNetworkReplyContent) -> None:
        url = reply.request().url().toString()
        status = reply.attribute(QNetworkRequest.Attribute.HttpStatusCodeAttribute)
        content_type = bytes(reply.rawHeader(b"Content-Type")).decode("latin-1")
        self.failures.pop(url, None)  # QGIS tries again, and the last try counts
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


@contextlib.contextmanager
def watch_downloads() -> Iterator[Downloads]:
    downloads = Downloads()
    finished = QgsNetworkAccessManager.instance().finished[QgsNetworkReplyContent]  # this thread's own
    finished.connect(downloads.note, Qt.ConnectionType.DirectConnection)
    try:
        yield downloads
    finally:
        finished.disconnect(downloads.note)
