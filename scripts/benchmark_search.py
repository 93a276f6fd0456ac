#!/usr/bin/env python3
"""Measures search against its targets."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from benchmarks.measuring import Report
from benchmarks.search_locating import measure_locating
from benchmarks.search_recall import caption_images, measure_recall
from benchmarks.search_scale import measure_search_scale

from rs_caption.cli import options
from rs_caption.training.evaluation import read_split


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
def main() -> None:
    """Measures search. The status is 1 if a target is missed."""


@main.command()
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.option("--split", default="test", help="Tune on val, and never on test.")
@click.option("--layer", type=Path, help="Keep the captioned images in this GeoPackage, or reuse it.")
@options.model
def recall(data: Path, split: str, layer: Path | None, model: str) -> None:
    """How often one of RSICD's captions finds its own image. DATA is the data set's folder."""
    images, report = read_split(data, split), Report()
    with TemporaryDirectory() as folder:
        layer = layer or Path(folder, "images.gpkg")
        if not layer.exists():
            caption_images(images, model, layer)
        measure_recall(report, images, layer)
    sys.exit(0 if report.all_met else 1)


@main.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
def locate(data: Path) -> None:
    """How often --locate lands on the object. DATA has NWPU VHR-10's positive_image_set and ground_truth."""
    measure_locating(Report(), data)


@main.command()
@click.option("--tiles", default=1_000_000, type=click.IntRange(100), help="Tiles in the larger layer.")
def scale(tiles: int) -> None:
    """A query's time and memory on a large layer. A million tiles take 4 GB of disk and 4 GB of memory."""
    report = Report()
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        measure_search_scale(report, Path(folder), tiles)
    sys.exit(0 if report.all_met else 1)


if __name__ == "__main__":
    main()
