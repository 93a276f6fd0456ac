"""Names for a layer's source that are safe to store in a file that gets shared."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from qgis.core import QgsDataSourceUri, QgsRasterLayer

_CREDENTIAL = re.compile(
    r"key|token|sig|auth|secret|pass|user|session|credential|expires|policy|referer|x-amz|x-goog|^(s[et]|tk)$",
    re.IGNORECASE,
)
_SAMPLE_BYTES = 2**16
_URL = re.compile(r"https?://[^\s'\"&]+")


def file_of(layer: QgsRasterLayer) -> Path | None:
    """The layer's file, where it is a plain one: no archive member, subdataset or URL."""
    source = layer.source()
    is_plain = layer.providerType() == "gdal" and "://" not in source and Path(source).is_file()
    return Path(source).absolute() if is_plain else None


def is_remote(layer: QgsRasterLayer) -> bool:
    return layer.providerType() not in ("gdal", "virtualraster") or _host(layer) is not None


def title_of(layer: QgsRasterLayer) -> str:
    path = file_of(layer)
    # QGIS names a layer that was opened by its URL after that URL, token and all.
    return path.stem if path else re.split(r"[?]|\w+://", layer.name())[0].strip() or "imagery"


def public_name(layer: QgsRasterLayer) -> str:
    """For the `source` field. It stays the same when the layer is renamed or its token is renewed.

    Of a URL only the host shows, as some services put their key in the path.
    """
    path = file_of(layer)
    if path:
        return str(path)
    source = unquote(QgsDataSourceUri.removePassword(layer.source()))
    parts = parse_qsl(source.replace("?", "&"), keep_blank_values=True)
    lasting = sorted(part for part in parts if "/" in part[0] or not _CREDENTIAL.search(part[0]))
    digest = hashlib.sha256(repr(lasting).encode()).hexdigest()[:8]
    return f"{_host(layer) or layer.providerType()} layer {digest}"


def identity(layer: QgsRasterLayer) -> str:
    """Tells sources apart, and stays the same when a file moves."""
    path = file_of(layer)
    if path is None:
        return public_name(layer)
    with path.open("rb") as file:
        file.seek(path.stat().st_size // 2)
        return f"{path.name} {hashlib.sha256(file.read(_SAMPLE_BYTES)).hexdigest()}"


def _host(layer: QgsRasterLayer) -> str | None:
    url = _URL.search(unquote(layer.source()))
    return urlsplit(url.group()).hostname if url else None
