"""Runs the real command, and prints figures beside their targets."""

import json
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryFile

import click
import psutil


@dataclass(frozen=True)
class Cost:
    tiles: int
    seconds: float
    """From starting the process to its end."""
    megabytes: float
    """The highest resident memory, sampled 50 times a second."""

    @property
    def rate(self) -> float:
        return self.tiles / self.seconds

    def __str__(self) -> str:
        return f"{self.tiles:,} tiles in {self.seconds:.1f} s, {self.megabytes:.0f} MB"


class Report:
    def __init__(self) -> None:
        self.all_met = True

    def figure(self, name: str, value: object) -> None:
        click.echo(f"{name:<44}{value}")

    def skipped(self, name: str, reason: str) -> None:
        self.figure(name, f"not measured: {reason}")

    def at_least(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f"at least {target:g}", value >= target)

    def at_most(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f"at most {target:g}", value <= target)

    def _judge(self, name: str, value: float, target: str, is_met: bool) -> None:
        self.all_met &= is_met
        self.figure(name, f"{value:,.{3 if value < 100 else 0}f} ({target}: {'met' if is_met else 'MISSED'})")


def run_job(source: Path, device: str, model: str = "default") -> Cost:
    options = ["-o", f"{source}.{model}.gpkg", "--model", model, "--device", device, "--progress", "json"]
    events, seconds, megabytes = run_command("caption", str(source), *options)
    return Cost(json.loads(events[-1])["captioned"], seconds, megabytes)


def run_command(*arguments: str) -> tuple[list[bytes], float, float]:
    """The lines that it printed, its seconds and its megabytes."""
    command = [sys.executable, "-m", "rs_caption", *arguments]
    with TemporaryFile() as lines, TemporaryFile() as messages:
        start, peak = time.perf_counter(), 0
        with subprocess.Popen(command, stdout=lines, stderr=messages) as process:
            watched = psutil.Process(process.pid)
            # On Windows, a virtual environment's python.exe only starts the real one.
            while process.poll() is None:
                with suppress(psutil.Error):
                    family = [watched, *watched.children()] if sys.platform == "win32" else [watched]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                time.sleep(0.02)
        seconds = time.perf_counter() - start
        lines.seek(0)
        messages.seek(0)
        if process.returncode:
            raise click.ClickException(f"The command failed: {messages.read().decode(errors='replace')}")
        return lines.readlines(), seconds, peak / 1e6
