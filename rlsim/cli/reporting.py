"""Which tables and figures the commands show."""

import contextlib
import functools
import runpy
from collections.abc import Callable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any

import attrs
import click
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from rlsim.cli.outputs import OutputFiles
from rlsim.core.columns import listed
from rlsim.experiment.files import ExperimentFile, Report, plot_options
from rlsim.results import export, probes, sampling, typeset
from rlsim.results.fairness import Unrankable
from rlsim.results.plots.options import UNITS, MetricsPlot, PolicyPlot
from rlsim.results.result import Result
from rlsim.specs import parameters

_MANY, _SCREENFUL = 20, 30
"""More settings than the first are ranked. No table is printed with more rows than the second."""
_FEW_QUESTIONS = 6
"""So many share a screen, where each has more rows than fit."""


def settings_of(file: ExperimentFile) -> dict[str, Any]:
    return {"title": file.title, "report": attrs.asdict(file.report), "plots": file.plots}


def present(result: Result, file: ExperimentFile, outputs: OutputFiles, long_tables: bool) -> None:
    too_long = []
    for name in result.frames.names:
        if long_tables or result.pieces.n_rows(name) <= export.SHEET_ROWS:
            outputs.write(f"{name}.csv", result.frames.in_pieces(name))
        else:
            outputs.withdraw(f"{name}.csv")
            too_long.append(name)
    outputs.write("summary.csv", result.summary(file.report.over))
    if file.title:
        click.echo(file.title)
    report, chosen = file.report, selected(result, file.report)
    _print_report(chosen, report, outputs)
    if chosen.caveat and not (report.tuned or report.table):  # a table says it itself
        click.echo(chosen.caveat)
    if report.tuned or report.table:
        table = (tuned(chosen, report) if report.tuned else chosen).table()
        if chosen.layout.question_columns:  # it fits itself to the screen
            click.echo(f"\n{table!r}")
        else:
            click.echo(f"\n{table.head(_SCREENFUL)!r}")
            _say_if_cut(table, f"`rlsim table {outputs.folder}` prints")
        for format in listed(report.table):
            outputs.write(f"table.{export.suffix_of(format)}", table)
    if "best.csv" not in outputs.written:
        outputs.withdraw("best.csv")
    for name, figure in figures(chosen, file.plots, file.title, report):
        outputs.write(f"{name}.png", figure)
    outputs.announce()
    if too_long:
        click.echo(
            f"Too long for a spreadsheet, and so not written as CSV: {', '.join(too_long)}.\n"
            f"Add --long-tables for those, or use `rlsim export {outputs.folder} -f parquet`."
        )


def selected(result: Result, report: Report) -> Result:
    """The learners, sources and questions that the report is of, with its criterion."""
    if any(each is not None for each in (report.learners, report.sources, report.questions)):
        result = result.select(report.learners, report.sources, questions=report.questions)
    names, metric = result.metric_names, report.metric
    if (metric or result.criterion.metric) == "rmse" and names and "rmse" not in names:
        metric = names[0]
    return result.ranked_by(metric, report.over, report.highest)


def tuned(chosen: Result, report: Report) -> Result:
    return chosen.tuned(report.by or "group")


def figures(
    chosen: Result, plots: Sequence[dict[str, Any]], title: str, report: Report
) -> Iterator[tuple[str, Figure]]:
    """The file's plots or, without any, the learning curves or else the values.

    In a tuned report, plots are of the winners, apart from those against a parameter.
    """
    default = [{} if chosen.metric_names else {"kind": "values"}]
    winners = functools.cache(lambda: tuned(chosen, report))
    for number, table in enumerate(plots or default, 1):
        plot = plot_options({"title": title, **table})
        is_sweep = isinstance(plot, MetricsPlot) and plot.x not in (None, *UNITS)
        result = winners() if table.get("tuned", report.tuned and not is_sweep) else chosen
        draws: dict[type, Callable[..., Figure]] = {
            MetricsPlot: result.plot,
            PolicyPlot: result.plot_policy,
        }
        draw = draws.get(type(plot), result.plot_values)
        yield "figure" if number == 1 else f"figure-{number}", draw(**parameters.values_of(plot))


def run_script(path: Path, out: Path, overwrite: bool) -> None:
    """A bundled experiment that TOML cannot say. Its `main` returns a table and a figure."""
    outputs = OutputFiles(out, overwrite)
    script = runpy.run_path(str(path))
    table, figure = script["main"]()
    outputs.write("summary.csv", table)
    outputs.write("figure.png", figure)
    click.echo(script["__doc__"].splitlines()[0])
    print_table(table)
    outputs.announce()


def print_table(frame: pd.DataFrame) -> None:
    click.echo(typeset.text(frame))


def _print_report(result: Result, report: Report, outputs: OutputFiles) -> None:
    if not result.metric_names:
        _print_values(result, outputs.folder)
        return
    layout, metric = result.layout, result.scorer.checked(result.criterion.metric)
    by, of_sources = layout.split(report.by)
    table = result.summary(report.over, by_source=bool(of_sources))
    many = len(layout.learners) > _MANY
    can_tune = not (of_sources or layout.resampled) and table["runs"].min() > 1
    if (by or many or report.tuned) and can_tune:
        with contextlib.suppress(Unrankable):  # each setting's own score still stands
            _print_best(result, by or ["group"], outputs)
            return
    intervals = ", with 95% intervals" * bool(table["runs"].max() > 1)
    first = "highest" if result.is_highest_best else "lowest"
    click.echo(f"\n{result.caption}{intervals}{f', {first} first' * many}:")
    shown = table
    if many:
        apart = [*["problem"] * layout.has_several_problems, *layout.question_columns[:1]]
        rising = [*[True] * len(apart), not result.is_highest_best]
        shown = table.sort_values([*apart, metric], ascending=rising, kind="stable")
        groups = shown.groupby(apart, dropna=False) if apart else shown
        shown = groups.head(_share_of_a_problem(result))
    shown = _of_a_few_questions(result, shown)
    if "source" in table:  # its label says the problem
        shown = shown.drop(columns="problem", errors="ignore")
    print_table(shown.loc[:, ~shown.columns.str.startswith("source_")].head(_SCREENFUL))
    _say_if_cut(table, "summary.csv has", len(shown))


def _print_best(result: Result, by: Sequence[str], outputs: OutputFiles) -> None:
    """Where those of `by` would overflow the screen, each group's best stands for them."""
    best = result.best(by)
    is_coarser = len(best) > _SCREENFUL and list(by) != ["group"]
    shown = _of_a_few_questions(result, result.best() if is_coarser else best)
    outputs.write("best.csv", best)
    click.echo(f"\nThe best settings by {result.caption}, picked and scored on separate runs:")
    hidden = ["group", *["at_edge"] * bool((shown["at_edge"] == "").all())]
    print_table(shown.drop(columns=hidden, errors="ignore").head(_SCREENFUL))
    if len(best) > _SCREENFUL:
        each = " and ".join([*result.layout.question_columns[:1], *by])
        click.echo(f"best.csv has all {len(best):,}, one for each {each}.")


def _print_values(result: Result, folder: Path) -> None:
    layout = result.layout
    if result.probes:
        click.echo(f"\n{probes.NO_ERROR.capitalize()}. The learned values:")
    else:
        click.echo("\nThe true values are unknown, so there is no error. The learned values:")
    labels = set(sampling.spread(layout.questions, _FEW_QUESTIONS))
    rows = [row for row, label in enumerate(layout.questions) if label in labels]
    if is_a_sample := len(rows) < len(layout.sources):
        click.echo(f"These are {len(labels)} of the {len(set(layout.questions)):,} questions.")
    result = result.on_sources(rows) if is_a_sample else result
    layout = result.layout
    values = layout.with_problems(result.mean_values("values"))
    parts = dict.fromkeys(name for each in result.probes.values() for name in each.parts)
    keys = ["_problem", "learner", "state", *parts]
    means = values.groupby(keys, sort=False, dropna=False)["value"].mean()
    shown = means.groupby("_problem").head(_share_of_a_problem(result)).head(_SCREENFUL)
    said = ["algorithm", *layout.parameters, *layout.question_columns[1:]]  # by the labels
    print_table(layout.widen(shown.reset_index()).drop(columns=said))
    _say_if_cut(means, f"`rlsim export {folder}` writes", len(shown))


def _of_a_few_questions(result: Result, table: pd.DataFrame) -> pd.DataFrame:
    """The rows of as many questions as fit the screen, evenly spaced among them all."""
    if not result.layout.question_columns:
        return table
    numbers = table["question"].factorize()[0]
    room = max(_SCREENFUL // pd.Series(numbers).value_counts().max(), 1)
    return table[np.isin(numbers, sampling.spread(numbers, room))]


def _share_of_a_problem(result: Result) -> int:
    """In rows."""
    layout = result.layout
    count = len(set(layout.bare_problems)) * min(len(set(layout.questions)), _FEW_QUESTIONS)
    return max(min(_MANY, _SCREENFUL // count), 1)


def _say_if_cut(table: Sized, where: str, offered: int = _SCREENFUL) -> None:
    if (shown := min(offered, _SCREENFUL)) < len(table):
        click.echo(f"That is {shown} of {len(table):,} rows; {where} them all.")
