#!/usr/bin/env python3
"""Builds the QGIS plugin's zip, with the engine's source and weights inside."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from configparser import ConfigParser
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

ROOT = Path(__file__).resolve().parents[1]
PLUGIN = "rs_caption_plugin"
LIMIT_BYTES = 25_000_000  # the QGIS plugin repository's
OWNER_FIELDS = ("email", "repository", "tracker", "homepage")


def files_under(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_litter = any(part.startswith((".", "__pycache__")) for part in path.relative_to(folder).parts)
        if path.is_file() and not is_litter:
            yield path


def contents() -> Iterator[tuple[Path, str]]:
    """Each file, and its name inside the plugin's folder."""
    for path in files_under(ROOT / PLUGIN):
        yield path, path.relative_to(ROOT / PLUGIN).as_posix()
    for name in ("metadata.txt", "LICENSE"):
        yield ROOT / name, name
    project_files = [ROOT / name for name in ("pyproject.toml", "README.md", "LICENSE")]
    for path in [*project_files, *files_under(ROOT / "engine" / "rs_caption")]:
        yield path, f"engine_source/{path.relative_to(ROOT).as_posix()}"


def write_zip(target: Path) -> None:
    with ZipFile(target, "w") as archive:
        for path, name in contents():
            entry = ZipInfo(f"{PLUGIN}/{name}")  # undated, so that the same source gives the same zip
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, path.read_bytes(), ZIP_DEFLATED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "dist", help="folder (default: dist)")
    folder = parser.parse_args().output

    metadata = ConfigParser(interpolation=None)
    metadata.read(ROOT / "metadata.txt", encoding="utf-8")
    general = metadata["general"]
    folder.mkdir(parents=True, exist_ok=True)
    target = folder / f"{PLUGIN}-{general['version']}.zip"
    write_zip(target)

    size = target.stat().st_size
    if size > LIMIT_BYTES:
        target.unlink()
        sys.exit(f"The zip takes {size / 1e6:.1f} MB, and the limit is {LIMIT_BYTES / 1e6:.0f} MB.")
    if missing := [field for field in OWNER_FIELDS if not general[field]]:
        print(f"Before an upload, fill in these in metadata.txt: {', '.join(missing)}.", file=sys.stderr)
    print(target)


if __name__ == "__main__":
    main()
