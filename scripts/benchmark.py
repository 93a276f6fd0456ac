#!/usr/bin/env python3
"""Measures captioning against its targets. Run it on a quiet machine, and compare only within one run."""

import compileall
import platform
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil
from benchmarks.inputs import measure_remote, measure_sparse
from benchmarks.interfaces import (
    measure_captioning,
    measure_dock,
    measure_drawing,
    measure_layer,
    measure_learning,
)
from benchmarks.measuring import Report, layer_of, run_job
from benchmarks.new_words import measure_new_words
from benchmarks.quality import measure_quality, measure_smolvlm, measure_truth
from benchmarks.rasters import load_picture, write_raster
from benchmarks.scale import measure_scale
from benchmarks.speed import measure_speed

import rs_caption
from rs_caption.models.captioner import load_captioner
from rs_caption.models.devices import usable_cores

ROOT = Path(__file__).resolve().parent.parent
PARTS = ("speed", "interfaces", "qgis", "scale", "truth", "quality", "smolvlm", "words")


@click.command(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
@click.argument("parts", nargs=-1, type=click.Choice(PARTS))
@click.option(
    "--imagery",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An 8-bit colour raster whose pixels fill the test rasters. Without one, they are drawn.",
)
@click.option("--tiles", default=2000, type=click.IntRange(10), help="Tiles in the larger rasters.")
@click.option("--files", default=1000, type=click.IntRange(10), help="Files in the larger folder.")
@click.option("--rows", default=100_000, type=click.IntRange(10), help="Tiles in the larger layer.")
@click.option("--device", default="cpu", type=click.Choice(["cpu", "cuda", "mps"]), help="For the jobs.")
@click.option("--peer-python", help="A Python with transformers and torchvision, for the peers.")
@click.option(
    "--shared",
    type=click.Path(file_okay=False, path_type=Path),
    default=ROOT.parent / "shared",
    help="Holds the folders data and tools, for truth, quality, smolvlm and words.",
)
def main(
    parts: tuple[str, ...],
    imagery: Path | None,
    tiles: int,
    files: int,
    rows: int,
    device: str,
    peer_python: str | None,
    shared: Path,
) -> None:
    """Times whole jobs (speed), each feature (interfaces) and the plugin (qgis). A miss gives status 1.

    On request, `scale` measures how time and memory grow, `truth` scores each model on three sets of tiles,
    `quality` puts them beside float32, `smolvlm` scores that peer, and `words` teaches new words.
    """
    parts = parts or PARTS[:3]
    if {"truth", "quality", "smolvlm", "words"} & {*parts} and not (shared / "data").is_dir():
        raise click.UsageError(f"{shared} has no folder data. Name the one that has with --shared.")
    if "smolvlm" in parts and not peer_python:
        raise click.UsageError("smolvlm needs --peer-python.")
    # Outside all timings: the download, and what pip does for all but editable installs.
    label = load_captioner("default", device).device
    compileall.compile_dir(Path(rs_caption.__file__).parent, quiet=1)
    click.echo(f"{platform.platform()}, {usable_cores()} cores, {label}; imagery: {imagery or 'drawn'}")
    click.echo(f"Other programs keep the cores {psutil.cpu_percent(1):.0f}% busy.")
    picture, report = load_picture(imagery), Report()
    with TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder, raster = Path(name), Path(name, "raster.tif")
        if {*PARTS[:3]} & {*parts}:
            write_raster(raster, picture, tiles)
        if "speed" in parts:
            measure_speed(report, raster, device, peer_python)
        elif raster.exists():
            run_job(raster, device)
        if "interfaces" in parts:
            measure_captioning(report, write_raster(folder / "one.tif", picture, 1), raster)
            measure_remote(report, folder, picture)
            measure_sparse(report, folder, picture)
            measure_learning(report, layer_of(raster))
            for count in (tiles, rows):
                measure_layer(report, raster, layer_of(raster), count)
        if "qgis" in parts:
            measure_dock(
                report, raster, layer_of(raster), rows, write_raster(folder / "small.tif", picture, 25)
            )
            measure_drawing(report, layer_of(raster))
        if "scale" in parts:
            measure_scale(report, folder, picture, tiles, files, device)
        if "truth" in parts:
            measure_truth(report, shared, folder)
        if "quality" in parts:
            measure_quality(report, shared, folder, peer_python)
        if "smolvlm" in parts and peer_python:
            measure_smolvlm(report, shared, folder, peer_python)
        if "words" in parts:
            measure_new_words(report, shared, folder)
    sys.exit(0 if report.all_met else 1)


if __name__ == "__main__":
    main()
