#!/usr/bin/env python3
"""Runs a script inside the `qgis` on PATH, with the plugin installed from its zip into an empty profile.

It uses a virtual screen. Your own profile, documents and engine folder are not touched.
The exit status is the script's.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent

# QGIS would otherwise call its news feed, a font server and the plugin repository at each start.
_SETTINGS = r"""
[core]
NewsFeed\httpsfeedqgisorg\disabled=true
[app]
news-feed\items\httpsfeedqgisorg\disabled=true
plugin_installer\checkOnStart=false
[plugin-manager]
automatically-check-for-updates=false
[qgis]
checkVersion=false
askToSaveProjectChanges=false
[fonts]
downloadMissingFonts=false
[locale]
overrideFlag=true
userLocale=en_US
"""


def prepare(home: Path) -> dict[str, str]:
    """Returns the variables that move the user's folders into `home`."""
    for folder in ("profiles/default/QGIS", "config", "data", "Documents", "tmp"):
        (home / folder).mkdir(parents=True)
    # A test's server may get an earlier run's port, and must not get its cached pictures too.
    settings = f"{_SETTINGS}[cache]\ndirectory={home / 'network'}\n"
    for version in (3, 4):
        (home / f"profiles/default/QGIS/QGIS{version}.ini").write_text(settings)
    (home / "config/user-dirs.dirs").write_text(f'XDG_DOCUMENTS_DIR="{home / "Documents"}"\n')
    return {
        # QGIS takes its Python from the first one on PATH.
        "PATH": os.pathsep.join([str(Path(shutil.which("qgis") or "qgis").parent), os.environ["PATH"]]),
        # conda leaves an empty entry, which would load the checkout's plugin in place of the zip's.
        "PYTHONPATH": os.pathsep.join(filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))),
        "XDG_CONFIG_HOME": str(home / "config"),
        "XDG_DATA_HOME": str(home / "data"),
        "XDG_RUNTIME_DIR": str(home),
        "TMPDIR": str(home / "tmp"),  # or QGIS would call the documents temporary
        "QT_QPA_PLATFORM": "xcb",
        "QGIS_CUSTOM_CONFIG_PATH": str(home),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script", type=Path)
    parser.add_argument("arguments", nargs=argparse.REMAINDER)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="rs-caption-") as folder:
        home = Path(folder)
        package = [sys.executable, str(HERE.parent / "package_plugin.py"), "-o", folder]
        archive = subprocess.run(package, check=True, capture_output=True, text=True).stdout.strip()
        status = home / "status"
        order = {
            "zip": archive,
            "argv": [str(given.script.resolve()), *given.arguments],
            "status": str(status),
        }
        variables = {**os.environ, **prepare(home), "RS_CAPTION_DESKTOP": json.dumps(order)}
        screen = ["xvfb-run", "--auto-servernum", "--server-args=-screen 0 1600x1000x24"]
        qgis = ["qgis", "--nologo", "--noversioncheck", "--code", str(HERE / "inside.py")]
        crash = subprocess.run(screen + qgis, env=variables, check=False).returncode
        if crash or not status.exists():
            sys.exit(
                f"QGIS ended with status {crash}, {'after' if status.exists() else 'before'} the script did."
            )
        sys.exit(int(status.read_text()))


if __name__ == "__main__":
    main()
