"""Keeps a local file that only points at other data, such as a VRT, from reaching the network."""

import html
import os
import re
from pathlib import Path

from rs_caption.errors import InputError

from .locations import is_remote

MAX_FILES = 100_000

_REFERENCE = re.compile(
    r"<(SourceFilename|SourceDataset|SrcDataSource|IndexDataset|ServerUrl|ServiceURL|GetCapabilitiesUrl)"
    r"\b[^<>]*>\s*(?:<!\[CDATA\[)?([^<\]]*)",
    re.IGNORECASE,
)


def refuse_network_references(path: str, name: str) -> None:
    """Opening a file must not call a server that the user never named."""
    waiting, seen = [Path(path)], set()
    while waiting:
        file = waiting.pop()
        for reference in _references(file):
            if is_remote(reference):
                raise InputError(
                    f"{name}: it points to data on the network, which a local file may not do. "
                    "Give the URLs themselves as inputs, or use the QGIS plugin for a web layer."
                )
            target = os.path.realpath(file.parent / reference.replace("\0", ""))
            if target not in seen:
                seen.add(target)
                waiting.append(Path(target))
        if len(seen) > MAX_FILES:
            raise InputError(f"{name}: it points to more than {MAX_FILES:,} files. Split it.")


def _references(file: Path) -> list[str]:
    try:
        if not file.is_file():
            return []
        with file.open("rb") as stream:
            head = stream.read(256)
            if not head.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
                return []
            text = (head + stream.read(1 << 26)).decode(errors="replace")
    except OSError:
        return []  # GDAL will say what is wrong with it
    return [html.unescape(match[2]).strip() for match in _REFERENCE.finditer(text)]
