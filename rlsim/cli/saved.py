"""`rlsim table`, `rlsim export` and `rlsim plot`, which work on a saved folder."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from rlsim.cli import flags
from rlsim.core.files import FORMAT_ALIASES, PICTURE_FORMATS, TABLE_FORMATS

if TYPE_CHECKING:
    from rlsim.experiment.files import Report
    from rlsim.results.result import Result

_FORMATS = click.Choice([*TABLE_FORMATS, *FORMAT_ALIASES])

_SHARED = (
    click.argument("folder", metavar="DIR", type=click.Path(path_type=Path)),
    click.option(
        "-l",
        "--learner",
        "learners",
        multiple=True,
        help='Only these learners: a group, a label, a name, or "[NAME] key=value ...".',
    ),
    click.option(
        "-s", "--source", "sources", multiple=True, help="Only these sources, in the forms of -l."
    ),
    click.option(
        "-q",
        "--question",
        "questions",
        multiple=True,
        help='Only these questions: a label, or "[LABEL] key=value ...", as in "gamma=0.5,0.9".',
    ),
    click.option("--tuned/--no-tuned", default=None, help="Each method's best, on held-out runs."),
    click.option(
        "--tune-by",
        metavar="COLUMN",
        multiple=True,
        help="Tune, with a method for each value of these columns.  [default: group]",
    ),
    click.option("--metric", help="What to tune by and to show.  [default: rmse, or a return]"),
    click.option(
        "--over",
        type=click.Choice(["mean", "final"]),
        help="Score a run by its mean over the checkpoints, or by the last one.",
    ),
    click.option("--highest/--lowest", default=None, help="Which end of the metric is best."),
    click.option(
        "--out",
        type=click.Path(path_type=Path),
        help="The folder to write to.  [default: DIR/export]",
    ),
    click.option("--overwrite", is_flag=True, help="Replace existing files."),
)


def _on_a_folder(command: Callable[..., None]) -> Any:
    for option in reversed(_SHARED):
        command = option(command)
    return click.command()(command)


@_on_a_folder
@click.option(
    "-f", "--format", "formats", type=_FORMATS, multiple=True, help="Also write it in this format."
)
def table(
    folder: Path, formats: Sequence[str], out: Path | None, overwrite: bool, **given: Any
) -> None:
    """Print a saved study's table of methods by problems.

    DIR is the study's folder. The `[report]` that was saved with it gives the flags' defaults.

    \b
      rlsim table study --tuned -f tex
    """
    from rlsim.cli import reporting
    from rlsim.core import files
    from rlsim.core.errors import InputError
    from rlsim.results.export import suffix_of, write_table

    if out and not formats:
        raise InputError("--out is the folder to write to, so give a --format too")
    result, report = _opened(folder, _saved_settings(folder).get("report", {}), given)
    scores = (reporting.tuned(result, report) if report.tuned else result).table()
    paths = [(out or folder / "export") / f"table.{suffix_of(each)}" for each in formats]
    if not overwrite:
        files.refuse_existing(paths)
    click.echo(repr(scores))
    for path in paths:
        click.echo(write_table(scores, path, overwrite=True))


@_on_a_folder
@click.option(
    "-f", "--format", type=_FORMATS, default="csv", show_default=True, help="The files' format."
)
@click.option("--table", "tables", multiple=True, help="Only this table, such as summary.")
@click.option("--baseline", metavar="LEARNER", help="Add paired comparisons with this learner.")
def export(
    folder: Path,
    format: str,
    tables: Sequence[str],
    baseline: str | None,
    out: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Write a saved study's tables to files.

    DIR is the study's folder. The `[report]` that was saved with it applies only if you tune.

    \b
      rlsim export study --format xlsx --baseline mc
      rlsim export study --tune-by group --tune-by lam --over final
    """
    from rlsim.cli import reporting

    # Unless asked to tune, it writes all that there is, whatever the file's report was of.
    is_tuned = given["tuned"] or given["tune_by"]
    result, report = _opened(
        folder, _saved_settings(folder).get("report", {}) if is_tuned else {}, given
    )
    result = reporting.tuned(result, report) if report.tuned else result
    options: dict[str, Any] = {"tables": tables, "baseline": baseline, "overwrite": overwrite}
    if baseline is not None:
        metric, over = result.criterion
        click.echo(f"The comparison is of {metric}, with --over {over}.", err=True)
    for path in result.export(out or folder / "export", format, **options):
        click.echo(path)


@_on_a_folder
@click.option(
    "-f",
    "--format",
    type=click.Choice(PICTURE_FORMATS),
    default="png",
    show_default=True,
    help="The files' format.",
)
@click.option("-y", "--y", multiple=True, help="A metric to draw.  [default: --metric]")
@click.option("-x", "--x", help="A parameter for the x axis.  [default: the episode or step]")
@click.option("--by", multiple=True, help="A column that colours the lines.")
@click.option("--panel", help="The column that splits the panels.")
@click.option("--xscale", type=click.Choice(["linear", "log"]), help="The scale of the x axis.")
@click.option(
    "--yscale", type=click.Choice(["linear", "log", "symlog"]), help="The scale of the y axis."
)
def plot(
    folder: Path,
    format: str,
    out: Path | None,
    overwrite: bool,
    **given: Any,
) -> None:
    """Draw a saved study's own figures, or the one that the flags describe.

    DIR is the study's folder. The `[report]` that was saved with it gives the flags' defaults.

    \b
      rlsim plot study --format svg -x alpha --by n
      rlsim plot study --tuned -s gridworld -l mc -l "n-step n=2,4"
    """
    from rlsim.cli import outputs, reporting
    from rlsim.core import files

    options = {name: given.pop(name) for name in ("y", "x", "by", "panel", "xscale", "yscale")}
    asked, saved = {key: value for key, value in options.items() if value}, _saved_settings(folder)
    result, report = _opened(folder, saved.get("report", {}), given)
    is_described = asked or given["learners"] or given["sources"]
    plots = [asked] if is_described and result.metric_names else saved.get("plots", [])
    drawn = reporting.figures(result, plots, "" if is_described else saved.get("title", ""), report)
    figures = {(out or folder / "export") / f"{name}.{format}": figure for name, figure in drawn}
    if not overwrite:
        files.refuse_existing(figures)
    for path, figure in figures.items():
        outputs.save_figure(figure, path)
        click.echo(path)


def _saved_settings(folder: Path) -> dict[str, Any]:
    from rlsim.storage.manifest import Manifest

    return dict(Manifest.read(folder).report or {})


def _opened(
    folder: Path, saved: dict[str, Any], given: dict[str, Any]
) -> tuple["Result", "Report"]:
    """The selected part of the result, and the saved report as the flags amend it."""
    from rlsim.cli import reporting
    from rlsim.experiment.files import Report
    from rlsim.results.result import load

    asked = flags.given(given)
    if "metric" in asked:
        saved = saved | {"highest": None}
    if "tune_by" in asked:
        asked |= {"by": asked.pop("tune_by"), "tuned": asked.get("tuned", True)}
    for name in {"learners", "sources", "questions"}.intersection(asked):
        asked[name] = list(map(flags.selector, asked[name]))
    report = Report(**saved | asked)
    result = reporting.selected(load(folder), report)
    if "metric" in asked:
        result.scorer.checked(asked["metric"])
    return result, report
