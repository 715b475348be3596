"""Which tables and figures the commands show."""

import contextlib
import functools
import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import click
import pandas as pd
from matplotlib.figure import Figure

from rlsim.cli.outputs import OutputFiles
from rlsim.core.columns import listed
from rlsim.experiment.files import ExperimentFile, Report, plot_options
from rlsim.results import export, typeset
from rlsim.results.fairness import Unrankable
from rlsim.results.plots.options import MetricsPlot, PolicyPlot
from rlsim.results.result import Result
from rlsim.specs import parameters

_LONGEST_TABLE = 20


def settings_of(file: ExperimentFile) -> dict[str, Any]:
    return {"title": file.title, "report": attrs.asdict(file.report), "plots": file.plots}


def present(result: Result, file: ExperimentFile, outputs: OutputFiles) -> None:
    summary = result.summary(file.report.over)
    tables = {"metrics": result.metrics, "values": result.values, "summary": summary}
    for name, frame in (tables | result.tables).items():
        outputs.write(f"{name}.csv", frame)
    if file.title:
        click.echo(file.title)
    report, chosen = file.report, selected(result, file.report)
    _print_report(chosen, report)
    if report.tuned or report.table:
        table = (tuned(chosen, report) if report.tuned else chosen).table()
        click.echo(f"\n{table!r}")
        for format in listed(report.table):
            outputs.write(f"table.{export.suffix_of(format)}", table)
    for name, figure in figures(chosen, file.plots, file.title, report):
        outputs.write(f"{name}.png", figure)
    outputs.announce()


def selected(result: Result, report: Report) -> Result:
    """The learners and sources that the report is of, with its criterion."""
    if report.learners is not None or report.sources is not None:
        result = result.select(report.learners, report.sources)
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
        is_sweep = isinstance(plot, MetricsPlot) and plot.x is not None
        result = winners() if table.get("tuned", report.tuned and not is_sweep) else chosen
        draws = {MetricsPlot: result.plot, PolicyPlot: result.plot_policy}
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


def _print_report(result: Result, report: Report) -> None:
    names, layout = result.metric_names, result.layout
    if not names:
        click.echo("\nThe true values are unknown, so there is no error. The learned values:")
        values = layout.with_problems(result.numbered("values"))
        means = values.groupby(["_problem", "learner", "state"], sort=False)["value"].mean()
        table = layout.widen(means.groupby("_problem").head(_LONGEST_TABLE).reset_index())
        print_table(table.drop(columns=["algorithm", *layout.parameters]))
        return
    metric = result.scorer.checked(result.criterion.metric)
    what = result.caption
    by, of_sources = layout.split(report.by)
    table = result.summary(report.over, by_source=bool(of_sources))
    many = len(layout.learners) > _LONGEST_TABLE
    can_tune = not (of_sources or layout.resampled) and table["runs"].min() > 1
    if (by or many or report.tuned) and can_tune:
        with contextlib.suppress(Unrankable):  # each setting's own score still stands
            best = result.best(by or "group").drop(columns="group", errors="ignore")
            click.echo(f"\nThe best settings by {what}, picked and scored on separate runs:")
            print_table(best if (best["at_edge"] != "").any() else best.drop(columns="at_edge"))
            return
    intervals = ", with 95% intervals" * bool(table["runs"].max() > 1)
    first = "highest" if result.is_highest_best else "lowest"
    click.echo(f"\n{what}{intervals}{f', {first} first' * many}:")
    if many:
        apart = ["problem"] * layout.has_several_problems
        rising = [*[True] * len(apart), not result.is_highest_best]
        table = table.sort_values([*apart, metric], ascending=rising, kind="stable")
        table = (table.groupby(apart) if apart else table).head(_LONGEST_TABLE)
    if "source" in table:  # its label says the problem
        table = table.drop(columns="problem", errors="ignore")
    print_table(table.loc[:, ~table.columns.str.startswith("source_")])
