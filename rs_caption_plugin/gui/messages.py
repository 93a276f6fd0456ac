"""The message bar. Texts may quote captions and file names, so none is taken as markup."""

from __future__ import annotations

from qgis.core import Qgis
from qgis.gui import QgisInterface

from ..text import TITLE, as_html

_SUCCESS_SECONDS = 6
_UNTIL_CLOSED = 0


def announce(iface: QgisInterface, text: str) -> None:
    iface.messageBar().pushMessage(TITLE, as_html(text), Qgis.MessageLevel.Success, _SUCCESS_SECONDS)


def complain(iface: QgisInterface, text: str) -> None:
    iface.messageBar().pushMessage(TITLE, as_html(text), Qgis.MessageLevel.Warning, _UNTIL_CLOSED)
