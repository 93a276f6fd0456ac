"""A whole job, beside the bare encoder and the paper's encoder."""

import subprocess
import time
from itertools import islice
from pathlib import Path

import click

from benchmarks.measuring import Report, run_job
from benchmarks.rasters import Picture, write_raster
from rs_caption.model import load_captioner
from rs_caption.raster import Grid, open_scene, read_chips


def measure_speed(
    report: Report, folder: Path, picture: Picture, tiles: int, chips: int, device: str, vgg_python: str
) -> None:
    raster = write_raster(folder / "speed.tif", picture, tiles)
    paper = _vgg_rate(vgg_python, max(1, chips // 4), device)
    encoder = _encoder_rate(raster, chips, device)
    cost = run_job(raster, device)
    job = cost.tiles / cost.seconds
    report.figure("Whole job", f"{job:.1f} tiles/s ({cost})")
    report.figure("Bare encoder, on chips in memory", f"{encoder:.1f} chips/s")
    report.figure("VGG16, eager float32, one chip at a time", f"{paper:.1f} chips/s")
    report.at_least("Job / bare encoder", job / encoder, 0.7)
    report.at_least("Job / VGG16", job / paper, 2.5)
    report.at_most("Job's peak memory, GB", cost.megabytes / 1000, 1)


def _encoder_rate(raster: Path, count: int, device: str) -> float:
    scene = open_scene(raster)
    pixels = (chip.pixels for block in Grid(scene).blocks() for chip in read_chips(scene, block.tiles))
    chips = list(islice(pixels, count))
    captioner = load_captioner(device=device)
    batches = [
        chips[start : start + captioner.batch_size] for start in range(0, len(chips), captioner.batch_size)
    ]
    captioner.encode(batches[0])
    start = time.perf_counter()
    for batch in batches:
        captioner.encode(batch)
    return len(chips) / (time.perf_counter() - start)


def _vgg_rate(python: str, count: int, device: str) -> float:
    """In a process of its own, which may have another torch and shares no threads with ours."""
    command = [python, str(Path(__file__).with_name("vgg.py")), str(count), device]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        reason = result.stderr.strip().rpartition("\n")[2]
        raise click.ClickException(f'VGG16 needs the "benchmark" extra, or --vgg-python ({reason}).')
    return float(result.stdout)
