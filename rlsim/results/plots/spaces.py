"""Continuous states laid out by their parts: as a filled map, as points, or along one part."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, Normalize

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import style, text, ticks

INCHES, STRIP_INCHES = (3.5, 3.0), (3.5, 1.0)
"""Of a panel, with its labels."""
_ROLLOUTS, _RETURNS = "mean of rollouts", "return that followed"
_BAND = "± 2 standard errors"
_FEW_POINTS, _MANY_POINTS = 200, 2000
"""More than the first are drawn smaller, and more than the second as pixels even in a PDF."""


def parts_of(result: Analysis) -> list[str]:
    """Those that all its sources share, if their states are continuous."""
    if not result.probes:
        return []
    row, first = next(iter(result.probes.items()))
    alike = [each for each in result.probes.values() if each.parts == first.parts]
    if len(alike) < len(np.unique(result.pieces.jobs[:, 0])):
        raise InputError(
            "the sources' states have different parts; select one source to draw, such as "
            f"{result.layout.sources[row]['source']!r}"
        )
    return first.parts


def axes(
    frame: pd.DataFrame,
    parts: Sequence[str],
    x: str | None,
    y: str | None,
    panels: Sequence[str | None],
    *,
    needs_both: bool = False,
) -> tuple[str, str | None]:
    """As given, or else the first parts that vary. A lone `x` stays so, unless it `needs_both`."""
    for name in (x, y) if y else ():
        if name is not None and name not in parts:
            raise InputError(f"a map's x and y are parts of the state: choose from {list(parts)}")
    if x is not None and x == y:
        raise InputError(f"x and y are both {x}; give two different parts")
    free = [name for name in parts if name not in (x, y, *panels)]
    spare = iter(name for name in free if frame[name].nunique() > 1)
    across = x or next(spare, None) or next(iter(free), parts[0])
    return across, y or (next(spare, None) if needs_both or x is None else None)


def distinct(cells: pd.DataFrame, parts: Sequence[str], x: str, y: str | None) -> pd.DataFrame:
    """One row for each state. The layers of a grid over more parts would hide one another."""
    cells, shown = cells.drop_duplicates(list(parts)), [name for name in (x, y) if name]
    if cells.duplicated(shown).any() and _is_a_grid(cells.drop_duplicates(shown), x, y):
        raise InputError(
            "a map would mix several probes at one place; give each a panel, as with "
            f"rows={_others(cells, parts, x, y)[0]!r}, or run with probes that vary in fewer parts"
        )
    return cells


def draw(
    panel: Axes,
    cells: pd.DataFrame,
    x: str,
    y: str | None,
    numbers: "pd.Series[Any]",
    scale: Normalize,
    colours: Colormap,
) -> ScalarMappable:
    """Colour each of the `distinct` cells by its number. With no `y` they make a strip."""
    xs, ys = cells[x].to_numpy(float), cells[y].to_numpy(float) if y else np.zeros(len(cells))
    look: dict[str, Any] = {"cmap": colours, "norm": scale}
    if _is_a_grid(cells, x, y):
        (across, column), (up, row) = (np.unique(each, return_inverse=True) for each in (xs, ys))
        table = np.empty((len(up), len(across)))
        table[row, column] = numbers
        edges = _edges(across), _edges(up) if y else np.array([-0.5, 0.5])
        drawn: ScalarMappable = panel.pcolorfast(*edges, table, **look)
        panel.set_xlim(across[0], across[-1])  # the outer cells would reach past the bounds
        panel.set_ylim((up[0], up[-1]) if y else (-0.5, 0.5))
        panel.grid(False)
    else:
        area = style.marker_size(0.8) ** 2 * min(1, _FEW_POINTS / len(cells)) ** 0.5
        look |= {"linewidths": 0, "rasterized": len(cells) > _MANY_POINTS, "plotnonfinite": True}
        drawn = panel.scatter(xs, ys, area, numbers.to_numpy(float), **look)
    panel.set_xlabel(text.literal(captions.of_part(x)))
    ticks.space(panel.xaxis)
    if y:
        panel.set_ylabel(text.literal(captions.of_part(y)))
    else:
        panel.set_yticks([])
    return drawn


def note_others(
    panel: Axes, cells: pd.DataFrame, parts: Sequence[str], x: str, y: str | None
) -> None:
    """Neighbours in the picture may be far apart in the parts that it does not show."""
    if others := list(map(captions.of_part, _others(cells, parts, x, y))):
        said = " and ".join(others) if len(others) < 3 else f"{len(others)} other parts"
        text.note(panel, text.literal(f"the probes also differ in {said}"))


def with_truth(frame: pd.DataFrame) -> pd.DataFrame:
    """With what the values are measured against as `true_value`, and its name as `_truth`."""
    known = frame.reindex(columns=["true_value", "return"]).astype(float)
    if known.isna().all(axis=None):
        return frame.drop(columns="true_value", errors="ignore")
    names = np.where(known["true_value"].notna(), _ROLLOUTS, _RETURNS)
    return frame.assign(true_value=known["true_value"].fillna(known["return"]), _truth=names)


def name_of_truth(cells: pd.DataFrame) -> str:
    """For the title of a map, which cannot show the error of each."""
    name, largest = str(cells["_truth"].iloc[0]), np.max(cells.get("true_value_se", 0.0))
    return f"{name}\nstandard error up to {largest:.2g}" if largest > 0 else name


def along(cells: pd.DataFrame, x: str, column: str) -> "pd.Series[Any]":
    return cells.set_index(cells[x].to_numpy())[column].sort_index(kind="stable")


def dots(marker: str) -> style.Pen:
    size = style.marker_size(0.5)
    return {"linestyle": "", "marker": marker, "markersize": size, "markevery": None}


def pens_of_truths(frame: pd.DataFrame, are_points: bool) -> dict[str, style.Pen]:
    """For a legend, by name. A return is one draw, so returns are never joined."""
    if "_truth" not in frame:
        return {}
    names = frame.loc[frame["true_value"].notna(), "_truth"].unique()
    grey = {"color": style.ink(0.65), "zorder": 1.9}
    pens = {
        name: grey | (dots("x") if are_points or name == _RETURNS else {"linestyle": "--"})
        for name in names
    }
    if np.max(frame.get("true_value_se", 0.0)) > 0:
        pens[_BAND] = {"color": style.ink(0.2), "linewidth": 1.5 if are_points else 6}
    return pens


def draw_truths(
    panel: Axes,
    cell: pd.DataFrame,
    x: str,
    pens: Mapping[str, style.Pen],
    label: Callable[[str], str],
) -> None:
    """Each source's, against one part."""
    if not pens:
        return
    for _, own in cell[cell["true_value"].notna()].groupby("_source"):
        own, name = own.drop_duplicates("state"), own["_truth"].iloc[0]
        truth = along(own, x, "true_value")
        (line,) = panel.plot(truth, **pens[name])
        if label(name) not in panel.get_legend_handles_labels()[1]:
            line.set_label(label(name))
        if _BAND in pens and name == _ROLLOUTS:
            reach = 2 * along(own, x, "true_value_se").to_numpy()
            band = panel.fill_between if pens[name]["linestyle"] else panel.vlines
            band(truth.index, truth - reach, truth + reach, color=pens[_BAND]["color"], zorder=1)


def _others(cells: pd.DataFrame, parts: Sequence[str], x: str, y: str | None) -> list[str]:
    return [name for name in parts if name not in (x, y) and cells[name].nunique() > 1]


def _is_a_grid(places: pd.DataFrame, x: str, y: str | None) -> bool:
    """Whether distinct places have each pair of their values. A lone place or line has no area."""
    counts = [places[name].nunique() for name in (x, y) if name]
    is_whole = len(places) == np.prod(counts) and not places.duplicated([x, y or x]).any()
    return bool(min(counts) > 1 and is_whole)


def _edges(middles: Floats) -> Floats:
    """Of cells that each hold the places nearest to their middle."""
    padded = np.pad(middles, 1, "reflect", reflect_type="odd")
    return (padded[:-1] + padded[1:]) / 2
