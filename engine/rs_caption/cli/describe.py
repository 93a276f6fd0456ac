"""`rs-caption describe`"""

import json
import sys
from pathlib import Path

import click

from rs_caption.cli import options
from rs_caption.errors import InputError, OptionError

MOST_PLOTTED = 50


@click.command("describe")
@click.argument("images", metavar="IMAGE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@options.model
@options.device
@click.option("--top", metavar="N", type=click.IntRange(1, 10), default=1, help="Up to N captions a picture.")
@options.as_json
@click.option(
    "--plot",
    metavar="OUT.png",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the regions attended to for each word.",
)
def command(
    images: tuple[Path, ...], model: str, device: str, top: int, as_json: bool, plot: Path | None
) -> None:
    """Caption whole pictures, georeferenced or not."""
    from rs_caption.jobs.describe import describe
    from rs_caption.model import load_captioner
    from rs_caption.model.plot import save_attention_plot

    if plot and len(images) > MOST_PLOTTED:
        raise OptionError(f"--plot draws {MOST_PLOTTED} pictures at most. Name fewer.")
    if plot and plot.exists() and any(image.exists() and plot.samefile(image) for image in images):
        raise OptionError(f"--plot would replace the picture {plot}. Name another file.")
    captioner, plotted, failed = load_captioner(model, device), [], False
    for image in images:
        try:
            chip, caption = describe(image, captioner, top + 2)
        except InputError as error:
            click.echo(f"Error: {error}", err=True)
            failed = True
            continue
        others = caption.alternatives[: top - 1]
        if as_json:
            fields = {"caption": caption.text, "confidence": caption.confidence, "tags": caption.tags}
            click.echo(json.dumps({"source": str(image), **fields, "alternatives": others}))
        else:
            click.echo("\n".join(f"{image}: {text}" for text in (caption.text, *others)))
        if plot:
            plotted.append((chip, caption))
    if plot and plotted:
        save_attention_plot(plotted, plot)
    sys.exit(failed)
