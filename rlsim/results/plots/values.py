"""Learned values beside the true ones, averaged over runs: as lines, or as maps."""

import collections
import itertools
import math

import attrs
import numpy as np
import pandas as pd
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import grids, style
from rlsim.results.plots.options import ValuesPlot

_MOST_MAPS_ACROSS = 4


def draw(result: Analysis, plot: ValuesPlot) -> Figure:
    layout = result.layout
    numbered = result.numbered(plot.table)
    frame = layout.widen(layout.with_problems(numbered), groups=True)
    frame["_diverged"] = result.diverged_at(numbered, final=plot.table == "values")
    frame = style.only_groups(frame, plot.groups)
    split = [name for name in (plot.x, plot.rows, plot.columns) if name]
    if not any(name == "problem" or name in layout.source_frame for name in split):
        each = style.panel_for_each_problem(layout)
        plot = attrs.evolve(
            plot, rows=plot.rows or each, columns=plot.columns or (plot.rows and each)
        )
    used = [name for name in (plot.x, plot.y, plot.rows, plot.columns) if name]
    for name in used:
        if name not in frame:
            raise unknown("column", name, frame.columns)
    frame = frame[frame[plot.x].notna()]  # one problem's states may lack the parts of another's
    moment = [layout.unit] if plot.table == "snapshots" else []
    naming = "group" if layout.tuned else "learner"
    apart = [n for n in ("source", naming, *moment, "action") if n in frame and n not in used]
    caption = style.captioner(layout, plot.unit)
    if plot.y is None:
        return _lines(frame, plot, apart, caption)
    for name in [*apart, "state"]:
        if (frame.groupby(used)[name].nunique() > 1).any():
            raise InputError(
                f"a map would mix several values of {name}; tell them apart by rows or columns"
            )
    return _maps(frame, plot, plot.y, caption)


def _grid(
    frame: pd.DataFrame, plot: ValuesPlot, caption: style.Caption
) -> list[list[tuple[str, pd.DataFrame]]]:
    grid = [
        [
            ("\n".join(filter(None, (row, column))), cell)
            for column, cell in style.levels(rows, plot.columns, caption)
        ]
        for row, rows in style.levels(frame, plot.rows, caption)
    ]
    style.refuse_many_panels(sum(map(len, grid)))
    return grid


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
    grid = _grid(frame, plot, caption)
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
                    panel.plot(own.groupby(plot.x)["true_value"].mean(), **truth)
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


def _maps(frame: pd.DataFrame, plot: ValuesPlot, y: str, caption: style.Caption) -> Figure:
    grid = _grid(frame, plot, caption)
    if "true_value" in frame:
        for cells in grid:
            sources = {
                cell["source"].iloc[0] if "source" in cell else "": cell for _, cell in cells
            }
            for source, cell in sources.items():
                row = [caption(plot.rows, cell[plot.rows].iloc[0])] if plot.rows else []
                whose = [style.literal(source)] * (len(sources) > 1)
                exact = cell.assign(value=cell["true_value"], _diverged=False).drop(
                    columns="greedy", errors="ignore"
                )
                cells.append(("\n".join([*row, *whose, "exact"]), exact))
    if len(grid) == 1 and len(grid[0]) > _MOST_MAPS_ACROSS:
        across = math.ceil(len(grid[0]) / math.ceil(len(grid[0]) / _MOST_MAPS_ACROSS))
        grid = [grid[0][first : first + across] for first in range(0, len(grid[0]), across)]
    figure, axes = style.panels(len(grid), max(map(len, grid)), (2.9, 3.1), plot.title)
    by_problem = collections.defaultdict(list)
    for row, cells in zip(axes, grid, strict=True):
        for panel in row[len(cells) :]:
            panel.remove()
        for panel, (title, cell) in zip(row, cells, strict=False):
            problem = cell["problem"].iloc[0] if "problem" in cell else ""
            by_problem[problem].append((panel, _map_of(cell, plot.x, y), cell))
            panel.set_title(title, fontsize="medium")
            if cell["_diverged"].any():
                style.note_divergence(panel, [], everything=True)
    for maps in by_problem.values():
        everything = np.concatenate([table.to_numpy().ravel() for _, table, _ in maps])
        finite = everything[np.isfinite(everything)]
        scale = Normalize(finite.min(), finite.max()) if len(finite) else Normalize(0, 1)
        for panel, table, cell in maps:
            image = grids.draw_map(panel, table, scale)
            if "greedy" in cell and (y, plot.x) == ("row", "column"):
                first = cell.drop_duplicates(["row", "column"]).set_index(["row", "column"])
                grids.mark_actions(panel, table, scale, first["greedy"].str.split())
        panels = [panel for panel, *_ in maps]
        figure.colorbar(image, ax=panels, label="value", shrink=0.8, pad=0.01)
    return figure


def _map_of(cell: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    table = cell.pivot_table("value", y, x, dropna=False)
    return table * np.nan if cell["_diverged"].any() else table
