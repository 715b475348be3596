"""Greedy policies: as arrows on a grid, or as a map of the actions."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure

from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import DIRECTIONS, on_grid
from rlsim.results import captions, policies
from rlsim.results.analysis import Analysis
from rlsim.results.plots import grids, style
from rlsim.results.plots.options import PolicyPlot

_GRID = ["row", "column"]
_CELL_INCHES, _WIDEST_INCHES = 0.42, 12.0
_PATH: dict[str, Any] = {
    "color": style.PALETTE[1],
    "linewidth": 6,
    "alpha": 0.45,
    "marker": "o",
    "markersize": 13,
}
_END: dict[str, Any] = {"marker": "*", "markersize": 16, "color": "0.15", "linestyle": ""}
_TIE: dict[str, Any] = {"color": "0.85", "linewidth": 8}


class _Policy(NamedTuple):
    title: str
    cells: pd.DataFrame
    """A row for each state: its label, its parts, and a tuple of its `best` actions."""
    path: pd.DataFrame | None


def draw(result: Analysis, plot: PolicyPlot) -> Figure:
    found = list(_policies(result, plot))
    style.refuse_many_panels(len(found))
    if plot.x is None and plot.y is None and all(set(_GRID) <= set(p.cells) for p in found):
        return _grids(found, plot)
    return _maps(found, plot, style.captioner(result.layout))


def _policies(result: Analysis, plot: PolicyPlot) -> Iterator[_Policy]:
    layout, values = result.layout, policies.of_run(result, plot.run)
    drawn = style.only_groups(pd.DataFrame(layout.learners), plot.groups).index
    names = list(captions.of_learners(layout.learners).values())
    has_paths = "greedy_path" in result.tables
    paths = policies.of_run(result, plot.run, "greedy_path") if has_paths else values[:0]
    for source, own in enumerate(layout.sources):
        where = style.literal(f"{own['source']}\n") * (len(layout.sources) > 1)
        here = values[(values["source"] == source) & values["learner"].isin(drawn)]
        for learner in here["learner"].unique():
            title = where + style.literal(names[learner])
            rows = here[here["learner"] == learner]
            path = paths.merge(rows[list(OF_LESSON)].head(1))
            cells = _cells(rows, "value", plot)
            if result.ended_diverged(rows).any():
                cells["best"] = [()] * len(cells)
                title, path = f"{title}\ndiverged", path[:0]
            if result.experiment["runs"] > 1:
                title += f", run {rows['run'].iloc[0]}"
            if len(path) and path["state"].duplicated().iloc[-1]:
                title += ": its path loops"
            yield _Policy(title, cells, _placed(path, plot) if len(path) else None)
        if "true_value" in here and here["true_value"].notna().any():
            name = "optimal" if layout.is_control else "greedy in the true values"
            yield _Policy(where + name, _cells(_with_ties(rows), "true_value", plot), None)


def _with_ties(rows: pd.DataFrame) -> pd.DataFrame:
    """Exact values that are equal can differ in their last digits."""
    exact = rows["true_value"]
    best = exact.groupby(pd.factorize(rows["state"])[0]).transform("max")
    return rows.assign(true_value=exact.mask(np.isclose(exact, best, 1e-9, 0.0), best))


def _cells(rows: pd.DataFrame, column: str, plot: PolicyPlot) -> pd.DataFrame:
    states, actions, chances = policies.greedy(rows, column)
    actions = captions.of_actions(actions, plot.actions)
    best = [tuple(str(actions[a]) for a in np.flatnonzero(row)) for row in chances]
    cells = pd.DataFrame(states.columns(np.arange(len(states))) | {"best": best})
    if not states.parts and {isinstance(s, tuple) and len(s) for s in states} == {states.depth}:
        cells = cells.join(pd.DataFrame(list(states)).add_prefix("obs_"))
    is_known = rows[column].notna().groupby(pd.factorize(rows["state"])[0]).any()
    return _placed(cells[is_known if is_known.any() else ~is_known], plot)


def _placed(cells: pd.DataFrame, plot: PolicyPlot) -> pd.DataFrame:
    if plot.width is None:
        return cells
    return cells.drop(columns=list(_GRID), errors="ignore").join(
        on_grid(cells["state"], plot.width)
    )


def _grids(found: Sequence[_Policy], plot: PolicyPlot) -> Figure:
    places = pd.concat([each for p in found for each in (p.cells, p.path) if each is not None])
    height, width = (int(places[part].max()) + 1 for part in _GRID)
    inches = min(_CELL_INCHES, _WIDEST_INCHES / max(height, width))
    across = max(1, min(len(found), int(_WIDEST_INCHES / (inches * width))))
    size = max(inches * width, 2.4), inches * height + 0.4
    figure, axes = style.panels(math.ceil(len(found) / across), across, size, plot.title)
    for panel in axes.flat[len(found) :]:
        panel.remove()
    for panel, (title, cells, path) in zip(axes.flat, found, strict=False):
        if cells.duplicated(_GRID).any():
            raise InputError("several states share a cell; give x, y and rows, for maps")
        named = {name for best in cells["best"] for name in best}
        if named and named.isdisjoint(DIRECTIONS):
            raise InputError(
                f"no action is named {' or '.join(DIRECTIONS)}; give actions=[...], with such "
                "a name for each"
            )
        whole = pd.concat([cells, path])
        grids.draw_arrows(panel, cells, cells["best"], whole)
        if path is not None:
            panel.plot(path["column"], path["row"], markevery=[0], **_PATH)
            if (last := path[-1:]).merge(cells, on=_GRID).empty:  # the episode ends there
                panel.plot(last["column"], last["row"], **_END)
        panel.set_aspect("equal")
        panel.set_title(title, fontsize="medium")
    return figure


def _maps(found: Sequence[_Policy], plot: PolicyPlot, caption: style.Caption) -> Figure:
    parts = [str(name) for name in found[0].cells if name not in ("state", "best")]
    if len({tuple(policy.cells) for policy in found}) > 1:
        raise InputError("the sources' states have different parts; select one source to draw")
    x, y, split = _axes(parts, plot)
    names = sorted({best[0] for p in found for best in p.cells["best"] if len(best) == 1})
    colours = style.colours(len(names), ordered=False)
    grid = [style.levels(policy.cells, split, caption) for policy in found]
    style.refuse_many_panels(sum(map(len, grid)))
    figure, axes = style.panels(max(map(len, grid)), len(grid), (2.9, 2.9), plot.title)
    shades, scale = ListedColormap([*colours, _TIE["color"]]), Normalize(-0.5, len(names) + 0.5)
    for column, policy, levels in zip(axes.T, found, grid, strict=True):
        for panel, (level, cells) in zip(column, levels, strict=False):
            if cells.duplicated([name for name in (x, y) if name]).any():
                raise InputError("a map would mix several states; tell them apart by x, y and rows")
            _draw_actions(panel, cells, x, y, names, scale, shades)
            panel.set_title("\n".join(filter(None, (policy.title, level))), fontsize="medium")
    pens = {style.literal(n): _TIE | {"color": c} for n, c in zip(names, colours, strict=True)}
    has_ties = any(len(best) > 1 for policy in found for best in policy.cells["best"])
    style.legend(figure, pens | ({"several": _TIE} if has_ties else {}))
    return figure


def _axes(parts: list[str], plot: PolicyPlot) -> tuple[str, str | None, str | None]:
    """As given, or else the state's first parts: up the side, along the foot, and by panel."""
    for name in filter(None, (plot.x, plot.y, plot.rows)):
        if name not in ("state", *parts):
            raise unknown("column", name, ["state", *parts])
    spare = iter(name for name in parts if name not in (plot.x, plot.y, plot.rows))
    y = plot.y or (None if plot.x == "state" or len(parts) < 2 else next(spare, None))
    return plot.x or next(spare, "state"), y, plot.rows or next(spare, None)


def _draw_actions(
    panel: Axes,
    cells: pd.DataFrame,
    x: str,
    y: str | None,
    names: list[str],
    scale: Normalize,
    shades: ListedColormap,
) -> None:
    codes = {(name,): number for number, name in enumerate(names)} | {(): np.nan}
    coded = cells.assign(best=[codes.get(best, len(names)) for best in cells["best"]])
    table = coded.assign(**{" ": ""}).pivot_table("best", y or " ", x, dropna=False)
    grids.draw_map(panel, table, scale, shades)
