"""`rlsim run`."""

import contextlib
import gc
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from rlsim.cli import experiments, flags
from rlsim.core import signals
from rlsim.core.errors import InputError, require


@click.command()
@experiments.options
@click.option("--runs", type=int, help="Independent streams from each source.  [default: 1]")
@click.option(
    "--probes",
    type=flags.probes,
    metavar="TEXT",
    help='The continuous states at which to read values: a count, or "[[-0.5,0],[0.3,0.04]]".',
)
@click.option("--rollouts", type=int, help="Episodes from each probe, for its true value.")
@click.option("--workers", type=int, help="Cores to use.  [default: all, where that pays]")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
@click.option("--out", metavar="DIR", help="Save or resume here.  [default: new, in results/]")
@click.option("--overwrite", is_flag=True, help="Replace tables and figures that you edited.")
@click.option(
    "--long-tables",
    is_flag=True,
    help="Write CSV even for tables of over 1,048,575 rows. Their numbers are saved in any case.",
)
def run(
    experiment: str | None, scheduler: str | None, overwrite: bool, long_tables: bool, **given: Any
) -> None:
    """Run an experiment, print a summary, and save its tables and figures.

    EXPERIMENT is a TOML file, or a name from `rlsim list`. Flags override its values, or
    describe an experiment on their own:

    \b
      rlsim run n-step-walk
      rlsim run -s random-walk -l mc -l "td0 alpha=0.1,0.3" --episodes 50 --runs 20
      rlsim run -s two-loops -l td0 -q "visits=each gamma=0.5,0.9" --steps 1000

    A plugin is written `NAME key=value ...`, where `a,b` is a list and `0:30` a range. A plugin
    inside another takes its parameters after a dot: `features=fourier features.order=5`.

    A question is written `key=value ...`, with the keywords of `rlsim.question`. A table by state
    is `reward={a=1,b=-2}`, and a state that is a tuple is `visits=(13, 2, False)`. Quotes keep
    a text whole, as in `label='steps home'`. Names after `policy=` sweep policies, so to give an
    action for each state, use numbers or a table.

    Sources, learners or questions given by flag replace all those of the file, and drop its title,
    report and plots.

    At most 30 rows of a table are printed. The CSV files and figures show only this command's
    learners and sources; `rlsim export` writes the whole folder. A rerun replaces or removes those
    files only if you have not changed them.
    """
    from tqdm.contrib.logging import logging_redirect_tqdm

    from rlsim import running
    from rlsim.cli import hints, reporting
    from rlsim.cli.outputs import OutputFiles
    from rlsim.experiment import files
    from rlsim.storage.folder import Folder

    path = None if experiment is None else files.locate(experiment)
    if path and files.is_script(path):
        if extra := set(flags.given(given | {"scheduler": scheduler})) - {"out"}:
            raise InputError(f"{experiment} is a script, {path}, so it takes no --{min(extra)}")
        with _place(given["out"], str(experiment)) as out:
            reporting.run_script(path, out, overwrite)
        return

    file = files.structure(experiments.merged({} if path is None else files.read(path), given))
    prepared = file.prepare()
    name = path.stem if path else prepared.sources[0].name
    # A sweep's instances set off full collections, each of which would walk all that lasts.
    gc.freeze()
    gc.set_threshold(*gc.get_threshold()[:2], 100)
    with contextlib.ExitStack() as stack:
        workers = stack.enter_context(_client(scheduler)) if scheduler else file.workers
        out = stack.enter_context(_place(file.out, name))
        report = reporting.settings_of(file)
        study = stack.enter_context(running.open_study(prepared, workers, Folder(out), report))
        outputs = OutputFiles(out, overwrite)
        logging.basicConfig(format="%(message)s")
        try:
            # Without the redirection, a warning would land in the middle of the bar.
            with hints.about_compiling(prepared), logging_redirect_tqdm(), signals.as_raised():
                result = running.perform(prepared, workers, study, progress=None)
        except (KeyboardInterrupt, OSError) as error:
            click.echo(f"Stopped. To go on from the finished runs, add --out {out}", err=True)
            if isinstance(error, OSError):
                raise
            raise SystemExit(130) from None
        reporting.present(result, file, outputs, long_tables)
        if study.holds_more:
            click.echo(
                f"These show only this command's runs; `rlsim export {out}` writes them all."
            )


@contextlib.contextmanager
def _place(out: str | None, name: str) -> Iterator[Path]:
    """The folder asked for, or a new one that is removed if nothing is put in it."""
    if out is not None:
        yield Path(out)
        return
    from rlsim.cli.outputs import new_path

    folder = new_path(name)
    folder.mkdir(parents=True)
    try:
        yield folder
    finally:
        with contextlib.suppress(OSError):
            folder.rmdir()


def _client(address: str) -> Any:
    distributed = require("distributed", extra="cluster")
    try:
        return distributed.Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {address}: {error}") from None
