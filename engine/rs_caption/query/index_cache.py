"""One layer's segments on disk. Where the cache is gone, full or damaged, search only takes longer."""

import json
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO
from uuid import uuid4

from rs_caption.cache import cache_folder
from rs_caption.model.digest import digest
from rs_caption.query.segment import Segment

VERSION = 1
"""Raise it when the same rows would give another segment."""
KEPT_FOR_S = 30 * 24 * 3600
_MANIFEST = "manifest.json"
_FAULTS = (OSError, ValueError, KeyError, TypeError, EOFError)


class IndexCache:
    def __init__(self, identity: str) -> None:
        self._name = digest(ascii((VERSION, identity)).encode())

    @property
    def _folder(self) -> Path:
        return cache_folder("search") / self._name

    def read_manifest(self) -> tuple[str | None, list[str]]:
        """The layer's stamp when it was indexed, and the names of its segments."""
        with suppress(*_FAULTS):
            manifest = json.loads((self._folder / _MANIFEST).read_bytes())
            self._folder.touch()
            return manifest["stamp"], manifest["segments"]
        return None, []

    def write_manifest(self, stamp: str | None, names: Sequence[str]) -> None:
        """Also deletes what the layer no longer needs, and the indexes that nobody has used for a month."""
        with suppress(OSError):
            manifest = json.dumps({"stamp": stamp, "segments": names}).encode()
            self._write(_MANIFEST, lambda file: file.write(manifest))
            for path in self._folder.iterdir():
                if path.name not in (_MANIFEST, *names):
                    with suppress(OSError):  # Windows keeps a file that another search has mapped
                        path.unlink()
            for folder in self._folder.parent.iterdir():
                if time.time() - folder.stat().st_mtime > KEPT_FOR_S:
                    shutil.rmtree(folder, ignore_errors=True)

    def load(self, name: str) -> Segment | None:
        with suppress(*_FAULTS):
            return Segment.load(self._folder / name)
        return None

    def store(self, name: str, segment: Segment) -> Segment:
        """Returns the copy on disk, which takes memory only for the parts that queries touch."""
        with suppress(OSError):
            self._write(name, segment.save)
        return self.load(name) or segment

    def _write(self, name: str, write: Callable[[BinaryIO], object]) -> None:
        self._folder.mkdir(mode=0o700, exist_ok=True)
        draft = self._folder / uuid4().hex
        try:
            with draft.open("wb") as file:
                write(file)
            draft.replace(self._folder / name)
        finally:
            draft.unlink(missing_ok=True)
