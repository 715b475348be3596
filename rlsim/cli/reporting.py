"""Which tables and figures the commands show."""

import runpy
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import attrs
import click
import pandas as pd
from matplotlib.figure import Figure

from rlsim.cli.outputs import OutputFiles
from rlsim.experiment.files import ExperimentFile, Report, plot_options
from rlsim.results import typeset
from rlsim.results.plots.options import MetricsPlot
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
    _print_report(result, file.report)
    for name, figure in figures(result, file.plots, file.title):
        outputs.write(f"{name}.png", figure)
    outputs.announce()


def figures(
    result: Result, plots: Sequence[dict[str, Any]], title: str
) -> Iterator[tuple[str, Figure]]:
    """The file's plots or, without any, the first metric's learning curves or else the values."""
    names = result.metric_names
    for number, table in enumerate(plots or [{"y": names[0]} if names else {"kind": "values"}], 1):
        plot = plot_options({"title": title, **table})
        draw = result.plot if isinstance(plot, MetricsPlot) else result.plot_values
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
    cells = typeset.readable(frame)
    numeric = set(frame.select_dtypes("number"))
    rows = [list(cells.columns), *cells.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        padded = [
            cell.rjust(width) if name in numeric else cell.ljust(width)
            for name, cell, width in zip(rows[0], row, widths, strict=True)
        ]
        click.echo("  ".join(padded).rstrip())


def _print_report(result: Result, report: Report) -> None:
    names, layout = result.metric_names, result.layout
    if not names:
        click.echo("\nThe true values are unknown, so there is no error. The learned values:")
        values = layout.with_problems(result.numbered("values"))
        means = values.groupby(["_problem", "learner", "state"], sort=False)["value"].mean()
        table = layout.widen(means.groupby("_problem").head(_LONGEST_TABLE).reset_index())
        print_table(table.drop(columns=["algorithm", *layout.parameters]))
        return
    metric = names[0] if report.metric == "rmse" and "rmse" not in names else report.metric
    what = f"{metric} {'averaged over checkpoints' if report.over == 'mean' else 'at the end'}"
    by, of_sources = layout.split(report.by)
    table = result.summary(report.over, by_source=bool(of_sources))
    many = len(layout.learners) > _LONGEST_TABLE
    if (by or many) and not (of_sources or layout.resampled) and table["runs"].min() > 1:
        click.echo(f"\nThe best settings by {what}, picked and scored on separate runs:")
        print_table(
            result.best(by or "group", metric, report.over).drop(columns="group", errors="ignore")
        )
        return
    intervals = ", with 95% intervals" * bool(table["runs"].max() > 1)
    click.echo(f"\n{what}{intervals}{', lowest first' * many}:")
    if many:
        apart = ["problem"] * layout.has_several_problems
        table = table.sort_values([*apart, metric], kind="stable")
        table = (table.groupby(apart) if apart else table).head(_LONGEST_TABLE)
    if "source" in table:  # its label says the problem
        table = table.drop(columns="problem", errors="ignore")
    print_table(table.loc[:, ~table.columns.str.startswith("source_")])
