"""Text that the user reads."""

import html
from pathlib import Path

from qgis.PyQt.QtCore import QCoreApplication

TITLE = "RS Caption"
ICON = str(Path(__file__).with_name("icon.svg"))


def tr(text: str) -> str:
    # "@default" is the context under which pylupdate files calls to a free function.
    return QCoreApplication.translate("@default", text)


def as_html(text: str) -> str:
    """`text` for a widget that takes markup, such as a tool tip or the message bar."""
    return f"<span>{html.escape(text)}</span>"


def count_tiles(count: int) -> str:
    return tr("1 tile") if count == 1 else tr("{count:,} tiles").format(count=count)


def rough_duration(seconds: float) -> str:
    if seconds < 55:
        return tr("about {count} seconds").format(count=max(5, 5 * round(seconds / 5)))
    if seconds < 90:
        return tr("about a minute")
    if seconds < 90 * 60:
        return tr("about {count} minutes").format(count=round(seconds / 60))
    return tr("about {count:,} hours").format(count=round(seconds / 3600))
