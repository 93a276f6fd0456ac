"""The `rs-caption` command. Each subcommand is the `command` of the module of its name."""

import logging
from importlib import import_module
from typing import Any

import click

from rs_caption.errors import OptionError, RsCaptionError
from rs_caption.usage import COMMANDS, HELP, HELP_OPTIONS

INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def format_help(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write(HELP)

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


@click.group(cls=_Commands, context_settings={"help_option_names": HELP_OPTIONS})
@click.version_option(package_name="rs-caption")
def main() -> None:
    log = logging.getLogger("rs_caption")
    log.handlers = [logging.StreamHandler()]
    log.setLevel(logging.INFO)
