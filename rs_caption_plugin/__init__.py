"""The RS Caption plugin for QGIS. It runs the engine as a child process, and never imports it."""

from __future__ import annotations

from typing import Any


def classFactory(iface: Any) -> Any:
    from .plugin import RsCaptionPlugin

    return RsCaptionPlugin(iface)
