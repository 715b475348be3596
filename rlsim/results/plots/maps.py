"""Learned values as maps over two parts of the state, beside maps of the true ones."""

import collections
import math
from typing import TypeAlias

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from rlsim.results.plots import grids, style
from rlsim.results.plots.options import ValuesPlot

_Cells: TypeAlias = list[tuple[str, pd.DataFrame]]
_MOST_MAPS_ACROSS = 4
_INCHES, _WIDEST = 2.9, 2
"""A map's side, and how many times that a wide grid may be."""


def draw(frame: pd.DataFrame, plot: ValuesPlot, y: str, caption: style.Caption) -> Figure:
    grid = style.grid(frame, plot.rows, plot.columns, caption)
    if "true_value" in frame:
        grid = [[*cells, *_exact(cells, plot, caption)] for cells in grid]
    if len(grid) == 1 and len(grid[0]) > _MOST_MAPS_ACROSS:
        across = math.ceil(len(grid[0]) / math.ceil(len(grid[0]) / _MOST_MAPS_ACROSS))
        grid = [grid[0][first : first + across] for first in range(0, len(grid[0]), across)]
    shape = frame[plot.x].nunique() / frame[y].nunique() if y == "row" else 1
    width = _INCHES * min(max(shape, 1), _WIDEST)
    size = width, min(width / shape, _INCHES) + 0.2
    figure, axes = style.panels(len(grid), max(map(len, grid)), size, plot.title)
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
                _draw_greedy(panel, table, scale, cell)
        panels = [panel for panel, *_ in maps]
        figure.colorbar(image, ax=panels, label="value", shrink=0.8, pad=0.01)
    return figure


def _exact(cells: _Cells, plot: ValuesPlot, caption: style.Caption) -> _Cells:
    """One map of the truth for all the cells that show the same entries of one source."""
    alike = {}
    for title, cell in cells:
        entries = cell.filter(["source", "state", "action"]).itertuples(index=False)
        alike[frozenset(entries)] = title, cell
    maps = []
    for title, cell in alike.values():
        if len(alike) < len(cells) or len(cells) == 1:
            sources = {own["source"].iloc[0] for _, own in cells if "source" in own}
            names = [*[plot.rows] * bool(plot.rows), *["source"] * (len(sources) > 1)]
            title = "\n".join(caption(str(name), cell[name].iloc[0]) for name in names)
        exact = cell.assign(value=cell["true_value"], _diverged=False)
        maps.append((f"{title}\nexact".strip(), exact.drop(columns="greedy", errors="ignore")))
    return maps


def _draw_greedy(panel: Axes, table: pd.DataFrame, scale: Normalize, cell: pd.DataFrame) -> None:
    """The values are means over the runs, but a policy is one run's."""
    first = cell.drop_duplicates(["row", "column"]).set_index(["row", "column"])
    grids.mark_actions(panel, table, scale, first["greedy"].str.split())
    if cell["_differs"].any():
        panel.set_xlabel(f"arrows of run {first['run'].iloc[0]}, mean values")


def _map_of(cell: pd.DataFrame, x: str, y: str) -> pd.DataFrame:
    table = cell.pivot_table("value", y, x, dropna=False)
    return table * np.nan if cell["_diverged"].any() else table
