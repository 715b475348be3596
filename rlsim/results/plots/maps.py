"""Learned values as maps over two parts of the state, beside maps of the true ones."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import (
    Colormap,
    LinearSegmentedColormap,
    ListedColormap,
    Normalize,
    is_color_like,
)
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import grids, naming, spaces, splits, text
from rlsim.results.plots.options import ValuesPlot
from rlsim.results.plots.sheet import Sheet, in_rows, maps_across
from rlsim.specs.identity import short_text

_INCHES, _WIDEST = 2.9, 2
"""A map's side, and how many times that a wide grid may be."""
_BINS = 10
_BY_RANK = 0.75
"""How far a value's colour follows its rank among the values, and not its size."""


def draw(
    result: Analysis,
    frame: pd.DataFrame,
    plot: ValuesPlot,
    axes: tuple[str, str],
    parts: Sequence[str] = (),
) -> Figure:
    """`parts` are those of continuous states."""
    (x, y), of_questions = axes, result.layout.question_columns
    caption = splits.captioner(result.layout, plot.unit_label)
    grid = splits.grid(frame, plot.rows, plot.columns, caption)
    if "true_value" in frame:
        grid = [[*cells, *_exact(cells, plot, caption, of_questions)] for cells in grid]
    rows, cells = list(map(len, grid)), list(itertools.chain(*grid))
    if parts:
        cells = [(title, spaces.distinct(cell, parts, x, y)) for title, cell in cells]
    is_a_row = len(rows) == 1
    if is_a_row:
        rows = in_rows(rows[0], maps_across(rows[0]))
    naming.refuse_lists("maps have no legend to give an order", labels=plot.labels)
    label = naming.labeller(plot.labels, [title for title, _ in cells], naming.in_study(result))
    chosen = _chosen_colours(plot.colors)
    shape = frame[x].nunique() / frame[y].nunique() if y == "row" and not parts else 1
    width = _INCHES * min(max(shape, 1), _WIDEST)
    size = spaces.INCHES if parts else (width, min(width / shape, _INCHES) + 0.2)
    sheet = Sheet(plot.ax, rows, size, plot.title, shape if is_a_row else None)
    by_scale = collections.defaultdict(list)
    for panel, (title, cell) in zip(sheet.panels, cells, strict=True):
        if parts:
            table = cell[["value"]] * (np.nan if cell["_diverged"].any() else 1)
        else:
            table = _map_of(cell, x, y, of_questions)
        by_scale[cell["_scale"].iloc[0]].append((panel, table, cell))
        sheet.name(panel, label(title))
        if cell["_diverged"].any():
            text.note_all_diverged(panel)
    for maps in by_scale.values():
        everything = np.concatenate([table.to_numpy().ravel() for _, table, _ in maps])
        finite = everything[np.isfinite(everything)]
        scale = Normalize(finite.min(), finite.max()) if len(finite) else Normalize(0, 1)
        colours = chosen or _spread_over(finite)
        for panel, table, cell in maps:
            if parts:
                image = spaces.draw(panel, cell, x, y, table["value"], scale, colours)
                spaces.note_others(panel, cell, parts, x, y)
                continue
            image = grids.draw_map(panel, table, scale, colours)
            grids.write_values(panel, table, image, finite)
            if "greedy" in cell and (y, x) == ("row", "column"):
                _draw_greedy(panel, table, image, cell)
        if plot.legend:  # a colour bar can take its room from only one grid of axes
            near = [each for each, *_ in maps if each.get_gridspec() is panel.get_gridspec()]
            panel.figure.colorbar(
                image, ax=near, label=quantity(result, frame), shrink=0.8, pad=0.02
            )
    return sheet.figure


def quantity(result: Analysis, frame: pd.DataFrame) -> str:
    is_greedy = result.layout.is_control and "action" not in frame
    return "value of the best action" if is_greedy else "value"


def _chosen_colours(given: Any) -> Colormap | None:
    if given is None:
        return None
    if isinstance(given, str) and given in mpl.colormaps:
        return mpl.colormaps[given]
    if isinstance(given, str | Mapping) or len(given) < 2 or not all(map(is_color_like, given)):
        raise InputError(
            "for maps of values, colors is a colour map's name, such as 'magma', or a list of "
            f"colours from low to high, not {given!r:.60}"
        )
    return LinearSegmentedColormap.from_list("colors", given)


def _spread_over(values: Floats) -> Colormap:
    """The usual colours, changing fastest where most values lie. The colour bar stays linear.

    The bins are wide, so that values which nearly agree still look alike.
    """
    usual = mpl.colormaps[mpl.rcParams["image.cmap"]]
    if not (len(values) and np.ptp(values)):
        return usual
    counts, edges = np.histogram((values - values.min()) / np.ptp(values), _BINS)
    sizes = np.linspace(0, 1, 1024)
    ranks = np.interp(sizes, edges, np.cumsum([0, *counts]) / len(values))
    return ListedColormap(usual(_BY_RANK * ranks + (1 - _BY_RANK) * sizes))


def _exact(
    cells: splits.Cells, plot: ValuesPlot, caption: splits.Caption, of_questions: Sequence[str]
) -> splits.Cells:
    """One map of the truth for all the cells that show the same entries of a source's question."""
    alike = {}
    for title, cell in cells:
        if cell["true_value"].notna().any():
            entries = (
                own.tolist() for _, own in cell.filter(["_source", "state", "action"]).items()
            )
            alike[frozenset(zip(*entries, strict=True))] = title, cell
    maps = []
    for title, cell in alike.values():
        if len(alike) < len(cells) or len(cells) == 1:
            sources = {own["source"].iloc[0] for _, own in cells if "source" in own}
            names = [*[plot.rows] * bool(plot.rows), *["source"] * (len(sources) > 1)]
            names += [plot.columns] * (plot.columns in of_questions)
            title = "\n".join(caption(str(name), cell[name].iloc[0]) for name in names)
        exact = cell.assign(value=cell["true_value"], _diverged=False)
        name = spaces.name_of_truth(cell) if "_truth" in cell else "exact"
        maps.append((f"{title}\n{name}".strip(), exact.drop(columns="greedy", errors="ignore")))
    return maps


def _draw_greedy(panel: Axes, table: pd.DataFrame, image: AxesImage, cell: pd.DataFrame) -> None:
    """The values are means over the runs, but a policy is one run's."""
    first = cell.drop_duplicates(["row", "column"]).set_index(["row", "column"])
    grids.mark_actions(panel, table, image, first["greedy"].str.split())
    if cell["_differs"].any():
        panel.set_xlabel(f"arrows of run {first['run'].iloc[0]}, mean values")


def _map_of(cell: pd.DataFrame, x: str, y: str, of_questions: Sequence[str]) -> pd.DataFrame:
    table = cell.pivot_table("value", y, x, dropna=False)
    for axis, name in enumerate((y, x)):
        if name in of_questions:
            spelt = captions.of_question if name == "question" else short_text
            labels = pd.Index(map(spelt, table.axes[axis]), name=captions.of_parameter(name))
            table = table.set_axis(labels, axis="columns" if axis else "index")
    return table * np.nan if cell["_diverged"].any() else table
