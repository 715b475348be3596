"""`rlsim replay`."""

from typing import Any

import click

from rlsim.cli import experiments
from rlsim.core.errors import InputError


@click.command()
@experiments.options
@click.option("--run", type=int, default=0, help="The number of the run to show.  [default: 0]")
@click.option("--skip", type=int, default=0, help="Episodes or steps to learn from, but not show.")
@click.option("--width", type=int, help="Draw numbered states as a grid with rows of this length.")
@click.option("--actions", metavar="NAMES", help="Names for the actions, as in left,down,right,up.")
@click.option("--out", metavar="FILE", help="The .html file.  [default: new, in results/]")
@click.option("--overwrite", is_flag=True, help="Replace the file if it exists.")
def replay(
    experiment: str | None,
    run: int,
    skip: int,
    width: int | None,
    actions: str | None,
    out: str | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Write a page that shows what each step of a run changes.

    It takes an EXPERIMENT or flags, as `rlsim run` does:

    \b
      rlsim replay -s gridworld -l "td0 alpha=0.5" -l mc --episodes 3 --out page.html
      rlsim replay cliff --skip 498
      rlsim replay -s two-loops -l td0 --gamma 0.5,0.9 --steps 50

    The replay's own options, such as `--skip`, cannot go in an experiment file. For the page's
    layouts and limits, see `rlsim.replay`.
    """
    from rlsim.cli.outputs import new_path
    from rlsim.experiment import files
    from rlsim.replays import boards, document, limits, playing
    from rlsim.specs import parameters

    names = None if actions is None else [name.strip() for name in actions.split(",")]
    hints = parameters.build(boards.Hints, {"width": width, "actions": names}, "replay")
    if out is not None:
        document.checked_path(out, overwrite)
    path = None if experiment is None else files.locate(experiment)
    if path and files.is_script(path):
        raise InputError(f"{experiment} is a script, so it cannot be replayed")
    tables = experiments.merged({} if path is None else files.read(path), given)
    of_the_run = {key: tables[key] for key in tables if key not in ("runs", "plots", "report")}
    file = files.structure(of_the_run)
    limits.refuse_many_questions(file.source, file.questions, file.gamma)
    prepared = file.prepare()
    page = playing.of(prepared, run, skip, hints, progress=None)
    target = out or new_path(path.stem if path else prepared.sources[0].name, ".html")
    click.echo(f"Saved {page.save(target, overwrite=overwrite)}. Open it in a browser.")
