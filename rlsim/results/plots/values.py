"""Learned values beside the true ones, averaged over runs: as lines, or as maps."""

import itertools
from typing import Any

import attrs
import pandas as pd
from matplotlib.figure import Figure

from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import maps, style
from rlsim.results.plots.options import ValuesPlot


def draw(result: Analysis, plot: ValuesPlot) -> Figure:
    layout = result.layout
    means = result.mean_values(
        plot.table, list(filter(None, (plot.x, plot.y, plot.rows, plot.columns)))
    )
    frame = layout.widen(layout.with_problems(means), groups=True).join(
        means[["_diverged", "_differs"]]
    )
    frame = style.only_groups(frame, plot.groups)
    split = [name for name in (plot.x, plot.rows, plot.columns) if name]
    if not any(name == "problem" or name in layout.source_frame for name in split):
        each = style.panel_for_each_problem(layout)
        plot = attrs.evolve(
            plot, rows=plot.rows or each, columns=plot.columns or (plot.rows and each)
        )
    if plot.y and plot.table == "snapshots" and layout.unit not in (plot.x, plot.y, plot.rows):
        plot = attrs.evolve(plot, columns=plot.columns or layout.unit)
    used = [name for name in (plot.x, plot.y, plot.rows, plot.columns) if name]
    for name in used:
        if name not in frame:
            raise unknown("column", name, frame.columns)
    frame = frame[frame[plot.x].notna()]  # one problem's states may lack the parts of another's
    moment = [layout.unit] if plot.table == "snapshots" else []
    naming = layout.naming_column
    apart = [n for n in ("source", naming, *moment, "action") if n in frame and n not in used]
    caption = style.captioner(layout, plot.unit_label)
    if plot.y is None:
        return _lines(frame, plot, apart, caption)
    for name in [*apart, "state"]:
        if (frame.groupby(used)[name].nunique() > 1).any():
            raise InputError(
                f"a map would mix several values of {name}; tell them apart by rows or columns"
            )
    return maps.draw(frame, plot, plot.y, caption)


def _lines(
    frame: pd.DataFrame, plot: ValuesPlot, apart: list[str], caption: style.Caption
) -> Figure:
    apart = [name for name in apart if frame[name].nunique() > 1]
    by_problem = "problem" in (plot.rows, plot.columns)
    if by_problem and "source" in apart and frame["source"].nunique() == frame["problem"].nunique():
        apart.remove("source")
    apart = apart or ["learner"]
    lines = frame[apart].drop_duplicates()
    names = {key: ", ".join(map(caption, apart, key)) for key in lines.itertuples(False, None)}
    ordered = len(apart) == 1 and pd.api.types.is_numeric_dtype(frame[apart[0]])
    pens = dict(zip(names.values(), style.pens(len(names), ordered=ordered), strict=True))
    if frame[plot.x].nunique() < 30:  # open markers keep lines that coincide both in sight
        for pen, marker in zip(pens.values(), itertools.cycle("oxs+^1")):
            pen.update(marker=marker, fillstyle="none", markersize=6, markevery=None)
    truth = {"color": "0.35", "linestyle": "--"}
    grid = style.grid(frame, plot.rows, plot.columns, caption)
    one_scale = len({style.problems_in(cell) for cells in grid for _, cell in cells}) == 1
    figure, axes = style.panels(
        len(grid),
        max(map(len, grid)),
        (6.0, 4.2) if len(grid) * len(grid[0]) == 1 else (4.6, 3.6),
        plot.title,
        sharey=one_scale,
    )
    for row, cells in zip(axes, grid, strict=True):
        for panel, (title, cell) in zip(row, cells, strict=False):
            xs = cell[plot.x].infer_objects()
            numeric = pd.api.types.is_numeric_dtype(xs)
            cell = cell.assign(**{plot.x: xs if numeric else xs.map(style.literal).astype(str)})
            diverged = []
            for key, line in (drawn := cell.groupby(apart)):
                if line["_diverged"].any():
                    diverged.append(names[key])
                else:
                    panel.plot(line.groupby(plot.x)["value"].mean(), **pens[names[key]])
            if diverged:
                style.note_divergence(panel, diverged, everything=len(diverged) == drawn.ngroups)
            for each in _sources(cell, plot.x) if "true_value" in cell else ():
                for _, own in style.levels(each, "action" if "action" in apart else None, caption):
                    exact = own.groupby(plot.x)["true_value"].mean()
                    lone: dict[str, Any] = {"marker": "_", "markersize": 18}  # it makes no line
                    panel.plot(exact, **truth, **(lone if exact.count() == 1 else {}))
            panel.set(title=title, xlabel=style.literal(captions.of_part(plot.x)))
            panel.grid(alpha=0.25)
            if pd.api.types.is_integer_dtype(cell[plot.x]):
                panel.locator_params("x", integer=True)
        row[0].set_ylabel("value")
    style.legend(figure, pens | ({"true values": truth} if "true_value" in frame else {}))
    return figure


def _sources(cell: pd.DataFrame, x: str) -> list[pd.DataFrame]:
    """The rows of each source, unless `x` already tells them apart."""
    if "source" not in cell or cell.groupby(x)["source"].nunique().max() == 1:
        return [cell]
    return [rows for _, rows in cell.groupby("source")]
