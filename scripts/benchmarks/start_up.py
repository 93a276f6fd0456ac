"""How long the command takes before it does anything."""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import rs_caption
from benchmarks.measuring import Report


def measure_start_up(report: Report, one_tile: Path) -> None:
    compileall.compile_dir(
        Path(rs_caption.__file__).parent, quiet=1
    )  # as pip does, but for editable installs
    bare, helped = _median_seconds(["-c", "pass"], ["-m", "rs_caption", "--help"], rounds=21)
    report.figure("--help, and a bare Python start", f"{helped * 1000:.0f} and {bare * 1000:.0f} ms")
    report.at_most("  times as long", helped / bare, 5)
    job = [
        "-m",
        "rs_caption",
        "caption",
        str(one_tile),
        "-o",
        f"{one_tile}.gpkg",
        "--overwrite",
        "--device",
        "cpu",
    ]
    imports, captioned = _median_seconds(["-c", "import rasterio, geopandas, onnxruntime"], job, rounds=5)
    report.figure("A one-tile job, and importing its libraries", f"{captioned:.2f} and {imports:.2f} s")
    report.at_most("  times as long", captioned / imports, 2)


def _median_seconds(*commands: Sequence[str], rounds: int) -> list[float]:
    """Taken in turns, so that each meets the same noise."""
    return list(map(median, zip(*(map(_seconds, commands) for _ in range(rounds)), strict=True)))


def _seconds(arguments: Sequence[str]) -> float:
    variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # else some modules may be compiled each time
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True, env=variables)
    return time.perf_counter() - start
