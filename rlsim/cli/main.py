"""The `rlsim` command."""

import io
import os
import sys
from typing import Any

import click

from rlsim.cli import authoring, estimating, listing, replaying, running, saved, solving
from rlsim.core import memory
from rlsim.core.errors import InputError


class _Commands(click.Group):
    """Turns bad input into one line. A plugin's own exception keeps its traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with memory.shortage_explained():
                return super().invoke(ctx)
        except InputError as error:
            notes = "".join(f" ({note})" for note in getattr(error, "__notes__", ()))
            click.echo(f"Error: {error}{notes}", err=True)
            ctx.exit(2)
        except click.UsageError as error:
            if isinstance(error, click.exceptions.NoArgsIsHelpError):
                raise
            click.echo(f"Error: {error.format_message()}", err=True)
            ctx.exit(2)
        except OSError as error:
            if hasattr(error, "__notes__") or isinstance(error, BrokenPipeError):
                raise
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="rlsim", prog_name="rlsim")
def main() -> None:
    """Value prediction and control: many learners side by side, scored against the truth.

    Start with: rlsim run n-step-walk
    """
    os.environ["MPLBACKEND"] = "agg"  # figures go to files, so no window is wanted
    if isinstance(sys.stdout, io.TextIOWrapper):  # not every console can show λ
        sys.stdout.reconfigure(errors="backslashreplace")


for command in (
    running.run,
    replaying.replay,
    listing.list_plugins,
    solving.solve,
    estimating.estimate,
    saved.table,
    saved.export,
    saved.plot,
    authoring.new,
    authoring.check,
):
    main.add_command(command)
