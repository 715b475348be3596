"""`rlsim export` and `rlsim plot`, which work on a saved folder."""

from pathlib import Path
from typing import Any, Literal

import click

_FORMATS = ["csv", "parquet", "jsonl", "xlsx", "md", "markdown", "tex", "latex"]

_folder = click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
_out = click.option(
    "--out", type=click.Path(path_type=Path), help="The folder to write to.  [default: DIR/export]"
)
_overwrite = click.option("--overwrite", is_flag=True, help="Replace existing files.")


@click.command()
@_folder
@click.option("-f", "--format", type=click.Choice(_FORMATS), default="csv", show_default=True)
@click.option("--table", "tables", multiple=True, help="Only this table, such as summary.")
@click.option("--over", type=click.Choice(["mean", "final"]), default="mean", show_default=True)
@click.option("--baseline", metavar="LEARNER", help="Add paired comparisons with this learner.")
@_out
@_overwrite
def export(folder: Path, out: Path | None, **options: Any) -> None:
    """Write the tables of a saved experiment."""
    from rlsim.results.result import load

    for path in load(folder).export(out or folder / "export", **options):
        click.echo(path)


@click.command()
@_folder
@click.option(
    "-f", "--format", type=click.Choice(["png", "svg", "pdf"]), default="png", show_default=True
)
@click.option("-y", "--y", multiple=True, help="A metric.  [default: rmse]")
@click.option("-x", "--x", help="A parameter.  [default: the episode or step]")
@click.option("--by", help="The column that colours the lines.")
@click.option("--panel", help="The column that splits the panels.")
@click.option(
    "--over", type=click.Choice(["mean", "final"]), help="With -x, what stands for a run."
)
@click.option("--xscale", type=click.Choice(["linear", "log"]))
@click.option("--yscale", type=click.Choice(["linear", "log"]))
@_out
@_overwrite
def plot(
    folder: Path,
    format: Literal["png", "svg", "pdf"],
    out: Path | None,
    overwrite: bool,
    **options: Any,
) -> None:
    """Draw a saved experiment: its own figures, or the one described."""
    from rlsim.cli import outputs, reporting
    from rlsim.core import files
    from rlsim.results.result import load
    from rlsim.storage.folder import Manifest

    result, saved = load(folder), Manifest.read(folder).report or {}
    asked = {key: value for key, value in options.items() if value}
    plots = [asked] if asked else saved.get("plots", [])
    drawn = reporting.figures(result, plots, "" if asked else saved.get("title", ""))
    figures = {(out or folder / "export") / f"{name}.{format}": figure for name, figure in drawn}
    if not overwrite:
        files.refuse_existing(figures)
    for path, figure in figures.items():
        outputs.save_figure(figure, path)
        click.echo(path)
