"""The `rs-caption` command. Each subcommand is the `command` of the module of its name."""

from importlib import import_module
from typing import Any

import click

from rs_caption.errors import OptionError, RsCaptionError

# Listed here, so that `--help` imports none of them.
COMMANDS = {
    "caption": "Caption rasters into a layer of tiles.",
    "search": "Find tiles by their words and their meaning, best first.",
    "describe": "Caption whole pictures, georeferenced or not.",
    "report": "Write one self-contained web page about a caption layer.",
    "export": "Export a caption layer, with its corrections.",
    "train": "Train a model on captioned images, or fine-tune one.",
    "evaluate": "Score a model on captioned images that it was not trained on.",
    "doctor": "Check the versions, the device and the model files.",
    "serve": "Answer the QGIS plugin's requests on stdin and stdout.",
}
INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"{__name__}.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (OptionError, click.UsageError) as error:
            message = error.format_message() if isinstance(error, click.UsageError) else str(error)
            raise click.UsageError(message) from error  # without a context, click prints one line
        except RsCaptionError as error:
            raise click.ClickException(str(error)) from error
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rs-caption")
def main() -> None:
    """Caption aerial and satellite imagery, and search it by text."""
    import logging

    log = logging.getLogger("rs_caption")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
