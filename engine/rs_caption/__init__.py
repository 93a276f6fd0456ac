"""Captions for aerial and satellite imagery, stored on map tiles and searchable by text."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from rs_caption.errors import RsCaptionError

if TYPE_CHECKING:
    from rs_caption.jobs.api import caption
    from rs_caption.query.api import search

# ONNX Runtime reports to Microsoft unless this is set before it loads; its own switch comes too late.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__all__ = ["RsCaptionError", "caption", "search"]

_HOMES = {"caption": "rs_caption.jobs.api", "search": "rs_caption.query.api"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `rs-caption --help` does not wait for GDAL.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
