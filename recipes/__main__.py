"""Retrain the built-in models and the weights of search and learning: `python -m recipes DATA`."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import click

from recipes import search, views
from recipes.background import make_background
from recipes.builtin import Recipe
from recipes.distil import distil
from recipes.examples import View, gather_examples
from recipes.imagery import fetch_imagery
from recipes.labels import LabelledCrop, read_commits, read_crops
from rs_caption.datasets.fingerprints import record_trained_on
from rs_caption.datasets.images import CaptionedImage
from rs_caption.datasets.splits import TRAIN
from rs_caption.files import cache_folder
from rs_caption.models.config import BUILT_IN, read_config
from rs_caption.models.encoders.siglip2 import WIDTH

MODEL_CARD, THINGS_HEADING = Path(__file__).resolve().parents[1] / "docs" / "model-card.md", "| Thing |"
FOLDER = click.Path(file_okay=False, path_type=Path)


@click.command()
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--work", type=FOLDER, help="Where features and checkpoints are kept. By default, in the cache."
)
@click.option(
    "--only-models", is_flag=True, help="Leave search and learning as they are, if the things are the same."
)
def main(data: Path, work: Path | None, only_models: bool) -> None:
    """DATA holds RSICD, UCM and NAIP, and gets the open imagery. Run again, it goes on where it stopped."""
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    crops = read_crops(data.resolve())
    fetch_imagery(data, (one.crop.image for one in crops), read_commits())
    examples = gather_examples(crops)
    recipe = Recipe(examples, work := work or cache_folder("recipes"), BUILT_IN)
    distil(recipe, recipe.default())
    for name in ("default", "fast"):
        record_trained_on(BUILT_IN / name, _pictures(crops))
    _list_things()
    if not only_models:
        rows = [row for row, one in enumerate(examples) if one.split == TRAIN and one.view == View.PLAIN]
        make_background(recipe.features.summary(rows)[:, :WIDTH].astype("float32"))
        search.refit(examples, recipe.features, data, work)


def _pictures(crops: Sequence[LabelledCrop]) -> list[CaptionedImage]:
    paths = sorted({one.crop.data / one.crop.image for one in crops if one.split == TRAIN})
    return [
        CaptionedImage(str(path), str(path), 0, TRAIN, (), None, partial(views.picture, path))
        for path in paths
    ]


def _list_things() -> None:
    """Rewrites the table that ends the model card."""
    config = read_config("default")
    lines = [f"{THINGS_HEADING} Real examples | Found | False alarms |", "|---|---|---|---|"]
    for thing in config.attributes:
        counts = " | ".join(map(str, config.about["checked"][thing.name].values()))
        lines.append(f"| {thing.name}{' (withheld)' if thing.withheld else ''} | {counts} |")
    before = MODEL_CARD.read_text("utf-8").partition(THINGS_HEADING)[0]
    MODEL_CARD.write_text(before + "\n".join(lines) + "\n", "utf-8")


if __name__ == "__main__":
    main()
