"""Names for a layer's source that are safe to store in a file that gets shared."""

from __future__ import annotations

import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from qgis.core import QgsRasterLayer

_CREDENTIAL = re.compile(
    r"key|token|sig|auth|secret|pass|user|session|credential|expires|policy|referer|x-amz|x-goog|^(s[et]|tk)$",
    re.IGNORECASE,
)
_URL = re.compile(r"https?://[^\s'\"]+")


def file_of(layer: QgsRasterLayer) -> Path | None:
    """The layer's file, where it is a plain one: no archive member, subdataset or URL."""
    path = Path(layer.source())
    return path if layer.providerType() == "gdal" and "://" not in layer.source() and path.is_file() else None


def public_name(layer: QgsRasterLayer) -> str:
    """For the `source` field. Of a URL only the host stays, as some services put their key in the path."""
    path = file_of(layer)
    if path:
        return str(path)
    url = _URL.search(unquote(layer.source()))
    host = urlsplit(url.group().split("&")[0]).hostname if url else None
    # QGIS names a layer that was opened by its URL after that URL.
    name = re.split(r"[?]|\w+://", layer.name())[0].strip()
    return f"{name} ({host or layer.providerType()})".strip()


def identity(layer: QgsRasterLayer) -> str:
    """Tells sources apart, and stays the same when a token is renewed or a folder moves. Store its hash."""
    path = file_of(layer)
    if path:
        return f"{path.name} {path.stat().st_size}"
    parts = parse_qsl(unquote(layer.source()).replace("?", "&"), keep_blank_values=True)
    return repr(sorted(part for part in parts if "://" in part[0] or not _CREDENTIAL.search(part[0])))
