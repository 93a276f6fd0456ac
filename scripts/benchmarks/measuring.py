"""Runs the real command and its peers, and prints figures beside their targets."""

import json
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import click
import numpy as np
import psutil
from numpy.typing import NDArray

from rs_caption.models.preprocessing import Pixels

COMMAND = [sys.executable, "-m", "rs_caption"]
_SAMPLE_S, _SAMPLES_A_CENSUS = 0.02, 25


@dataclass(frozen=True)
class Cost:
    tiles: int
    seconds: float
    """From starting the process to its end."""
    megabytes: float
    """The highest resident memory of it and its children together, sampled 50 times a second."""
    cpu_seconds: float = 0.0
    stored: Sequence[tuple[float, int]] = ()
    """When each block was stored, and how many tiles were done by then."""

    @property
    def rate(self) -> float:
        return self.tiles / self.seconds

    @property
    def start_up(self) -> float:
        """The seconds until its first tiles are in the layer."""
        return self.stored[0][0]

    @property
    def steady_rate(self) -> float:
        """Over the second half of its blocks."""
        (then, half), (now, whole) = self.stored[len(self.stored) // 2 - 1], self.stored[-1]
        return (whole - half) / max(now - then, _SAMPLE_S)

    def __str__(self) -> str:
        return f"{self.tiles:,} tiles in {self.seconds:.1f} s, {self.megabytes:.0f} MB"


class Report:
    def __init__(self) -> None:
        self.all_met = True

    def figure(self, name: str, value: object) -> None:
        click.echo(f"{name:<43} {value}")

    def skipped(self, name: str, reason: str) -> None:
        self.figure(name, f"not measured: {reason}")

    def at_least(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f"at least {target:g}", value >= target)

    def at_most(self, name: str, value: float, target: float) -> None:
        self._judge(name, value, f"at most {target:g}", value <= target)

    def _judge(self, name: str, value: float, target: str, is_met: bool) -> None:
        self.all_met &= is_met
        self.figure(name, f"{value:,.{3 if value < 100 else 0}f} ({target}: {'met' if is_met else 'MISSED'})")


def layer_of(source: Path, model: str = "default") -> Path:
    """Where `run_job` writes."""
    return Path(f"{source}.{model}.gpkg")


def run_job(source: Path, device: str, model: str = "default") -> Cost:
    options = ["-o", str(layer_of(source, model)), "--model", model, "--device", device, "--progress", "json"]
    lines, seconds, megabytes, cpu_seconds = _watch(["caption", str(source), *options])
    events = [(second, json.loads(line)) for second, line in lines]
    stored = [(second, event["done"]) for second, event in events if event["event"] == "block"]
    return Cost(events[-1][1]["captioned"], seconds, megabytes, cpu_seconds, stored)


def run_command(*arguments: str) -> tuple[list[bytes], float, float]:
    """The lines that it printed, its seconds and its megabytes."""
    lines, seconds, megabytes, _ = _watch(arguments)
    return [line for _, line in lines], seconds, megabytes


def _watch(arguments: Sequence[str]) -> tuple[list[tuple[float, bytes]], float, float, float]:
    """Each line comes with the second in which it was printed."""
    with TemporaryFile() as messages, ThreadPoolExecutor(1) as listener:
        start, peak, samples, worked = time.perf_counter(), 0, 0, dict[int, float]()
        with subprocess.Popen([*COMMAND, *arguments], stdout=subprocess.PIPE, stderr=messages) as process:
            output = process.stdout or ()
            printed = listener.submit(lambda: [(time.perf_counter() - start, line) for line in output])
            family = [watched := psutil.Process(process.pid)]
            while process.poll() is None:
                with suppress(psutil.Error):
                    if (samples := samples + 1) % _SAMPLES_A_CENSUS == 0:  # finding children is slow
                        family = [watched, *watched.children(recursive=True)]
                    peak = max(peak, sum(member.memory_info().rss for member in family))
                    worked |= {member.pid: sum(member.cpu_times()[:2]) for member in family}
                time.sleep(_SAMPLE_S)
            seconds, lines = time.perf_counter() - start, printed.result()
        messages.seek(0)
        if process.returncode:
            raise click.ClickException(f"The command failed: {messages.read().decode(errors='replace')}")
        return lines, seconds, peak / 1e6, sum(worked.values())


def run_peer(python: str, name: str, chips: Sequence[Pixels]) -> dict[str, NDArray[Any]]:
    """The results of one of `peers.PEERS`, and each batch's `seconds` of CPU time a chip."""
    with TemporaryDirectory() as folder:
        given, results = Path(folder, "chips.npy"), Path(folder, "results.npz")
        np.save(given, np.stack(chips))
        # -P: otherwise the modules beside the script could hide a library's.
        command = [python, "-P", str(Path(__file__).with_name("peers.py")), name, str(given), str(results)]
        ended = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
        if ended.returncode:
            reason = ended.stderr.strip().rpartition("\n")[2]
            raise click.ClickException(f"{name} needs a Python with transformers and torchvision ({reason}).")
        with np.load(results) as stored:
            return dict(stored)
