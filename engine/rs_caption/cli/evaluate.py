"""`rs-caption evaluate`"""

import json
from pathlib import Path

import click

from rs_caption.cli import options


@click.command("evaluate")
@click.argument("data", type=click.Path(path_type=Path))
@options.model
@options.device
@click.option("--split", "split_name", default="test", show_default=True, help="The split to score.")
@click.option(
    "--predictions",
    type=click.Path(dir_okay=False, path_type=Path),
    help="A COCO results file: scored in the model's place if it exists, and written if it does not.",
)
@options.as_json
def command(
    data: Path, model: str, device: str, split_name: str, predictions: Path | None, as_json: bool
) -> None:
    """Score a model on a caption set such as RSICD or UCM."""
    from rs_caption.model import load_captioner
    from rs_caption.training import evaluation, metrics

    split = evaluation.read_split(data, split_name)
    if predictions and predictions.exists():
        click.echo(f"Scoring the captions in {predictions}; no model is run.", err=True)
        captions = evaluation.read_predictions(predictions, split)
    else:
        captioner = load_captioner(model, device)
        click.echo(f"Captioning {len(split)} images on {captioner.device}.", err=True)
        captions = evaluation.caption_split(split, captioner)
        if predictions:
            evaluation.write_predictions(predictions, split, captions)
    scores = metrics.score(captions, [image.captions for image in split.values()])
    if as_json:
        click.echo(json.dumps({"split": split_name, "images": len(split), **scores}))
    else:
        click.echo("\n".join(f"{name:8} {value:.3f}" for name, value in scores.items()))
