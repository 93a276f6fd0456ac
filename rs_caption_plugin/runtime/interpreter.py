"""Finds the Python that QGIS embeds. On Windows and macOS, `sys.executable` is QGIS itself."""

from __future__ import annotations

import sys
from pathlib import Path


def qgis_python() -> Path | None:
    return find_python(Path(sys.executable), Path(sys.base_prefix), sys.version_info[:2])


def find_python(executable: Path, prefix: Path, version: tuple[int, int]) -> Path | None:
    versioned = "python{}.{}".format(*version)
    candidates = [
        # OSGeo4W: apps/Python312. The python.exe in its bin folder works only with PYTHONHOME set.
        prefix / "python.exe",
        # Linux, conda, and macOS frameworks.
        prefix / "bin" / versioned,
        prefix / "bin" / "python3",
        # macOS bundles, whose prefix may still name the machine that built them.
        executable.parent / "bin" / versioned,
        executable.parent / "bin" / "python3",
        executable.parent / versioned,
    ]
    return next((path for path in candidates if path.is_file()), None)
