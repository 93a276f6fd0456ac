#!/usr/bin/env python3
"""Measures captioning against its targets. Run it on a quiet machine, and compare only within one run."""

import os
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from benchmarks.measuring import Report
from benchmarks.rasters import load_picture
from benchmarks.scale import measure_scale
from benchmarks.speed import measure_speed

from rs_caption.model import load_captioner

PARTS = ("speed", "scale")


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--imagery",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An 8-bit colour raster whose pixels fill the test rasters. Without one, they are drawn.",
)
@click.option("--tiles", default=2000, type=click.IntRange(10), help="Tiles in the larger rasters.")
@click.option("--files", default=1000, type=click.IntRange(10), help="Files in the larger folder.")
@click.option("--chips", default=256, type=click.IntRange(4), help="Chips for timing the encoders.")
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda", "mps"]))
@click.option(
    "--vgg-python", default=sys.executable, show_default=False, help="A Python that has torchvision."
)
def main(
    parts: tuple[str, ...],
    imagery: Path | None,
    tiles: int,
    files: int,
    chips: int,
    device: str,
    vgg_python: str,
) -> None:
    """Measures a job's speed, and how its time and memory grow. The status is 1 if a target is missed."""
    name = load_captioner(device=device).device  # also prepares the backbone, outside all timings
    click.echo(f"{platform.platform()}, {os.cpu_count()} cores, {name}; imagery: {imagery or 'drawn'}")
    picture, report = load_picture(imagery), Report()
    with TemporaryDirectory() as folder:
        if "speed" in (parts or PARTS):
            measure_speed(report, Path(folder), picture, tiles, chips, device, vgg_python)
        if "scale" in (parts or PARTS):
            measure_scale(report, Path(folder), picture, tiles, files, device)
    sys.exit(0 if report.all_met else 1)


if __name__ == "__main__":
    main()
