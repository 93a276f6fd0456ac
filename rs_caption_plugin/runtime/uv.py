"""Gets uv, the program that builds the engine's environment. Its wheel holds one executable."""

from __future__ import annotations

import hashlib
import io
import json
import platform
import sys
from fnmatch import fnmatch
from pathlib import Path
from urllib.parse import urljoin
from zipfile import ZipFile

from qgis.core import QgsBlockingNetworkRequest, QgsFeedback
from qgis.PyQt.QtCore import QUrl
from qgis.PyQt.QtNetwork import QNetworkRequest

from ..errors import Cancelled, PluginError
from ..text import tr

RELEASE_URL = "https://pypi.org/pypi/uv/json"

_WHEEL_TAGS = {
    ("win32", "amd64"): "win_amd64",
    ("win32", "arm64"): "win_amd64",  # QGIS runs emulated there, and so does the engine
    ("darwin", "arm64"): "macosx_*_arm64",
    ("darwin", "x86_64"): "macosx_*_x86_64",
}


def wheel_pattern() -> str:
    machine = platform.machine().lower()
    return f"uv-*-{_WHEEL_TAGS.get((sys.platform, machine), f'manylinux*_{machine}')}.whl"


def unpack(wheel: bytes, executable: Path) -> None:
    partial = executable.with_suffix(".part")
    with ZipFile(io.BytesIO(wheel)) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(f"/scripts/{executable.name}"))
        partial.write_bytes(archive.read(member))
    partial.chmod(0o755)
    partial.replace(executable)


def download_wheel(feedback: QgsFeedback) -> bytes:
    """Through QGIS's own network settings, as its Python may lack pip."""
    files = json.loads(_fetch(RELEASE_URL, feedback))["urls"]
    wheel = next((file for file in files if fnmatch(file["filename"], wheel_pattern())), None)
    if wheel is None:
        raise PluginError(tr("The engine is not available for this kind of computer."))
    content = _fetch(urljoin(RELEASE_URL, wheel["url"]), feedback)
    if hashlib.sha256(content).hexdigest() != wheel["digests"]["sha256"]:
        raise PluginError(tr("A download arrived damaged. Run set-up again."))
    return content


def _fetch(url: str, feedback: QgsFeedback) -> bytes:
    request = QgsBlockingNetworkRequest()
    status = request.get(QNetworkRequest(QUrl(url)), True, feedback)
    if feedback.isCanceled():
        raise Cancelled
    if status != QgsBlockingNetworkRequest.ErrorCode.NoError:
        message = tr("{url} cannot be reached ({reason}). Check the proxy under Settings, Options, Network.")
        raise PluginError(message.format(url=url, reason=request.errorMessage()))
    return bytes(request.reply().content())
