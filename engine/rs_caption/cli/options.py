"""Options that several commands share."""

import click

model = click.option(
    "--model", default="default", show_default=True, help="A built-in model's name, or a model folder."
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cpu", "cuda", "mps"]),
    default="auto",
    show_default=True,
    help="Where the model runs; auto takes a GPU that works.",
)
protocol = click.option(
    "--protocol",
    type=click.Choice(["official", "random"]),
    default="official",
    show_default=True,
    help="The data's own split, or one fixed 80/10/10 shuffle of all its images.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object a line.")
