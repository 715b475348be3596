"""Colours, legends and panels that all figures share."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.columns import OF_LEARNER, listed
from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.storage.layout import Layout

Caption: TypeAlias = Callable[[str, Any], str]
"""From a column and a value in it."""

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MORE_COLOURS = [mpl.colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
STROKES: list[dict[str, Any]] = [
    {"linestyle": dash} | ({"marker": marker, "markersize": 4, "markevery": 0.15} if marker else {})
    for marker in ("", "s", "^", "x", "D", "v")
    for dash in ("-", "--", ":", "-.")
]
FEW_LINES = 14
"""So many have bands, and colours of their own."""
LONGEST_LEGEND = 48
_LONGEST_COLUMN = 16
_MOST_PROBLEM_PANELS, _MOST_PANELS = 12, 36


class _Figure(Figure):
    """A notebook shows a cell's value and then every open figure, which would make two of this."""

    def _repr_html_(self) -> Any:
        if "inline" in mpl.get_backend():
            plt.close(self)
        return super()._repr_html_()


def literal(text: object) -> str:
    """Text that matplotlib will not read as mathematics."""
    return str(text).replace("$", r"\$")


def caption(column: str, value: Any) -> str:
    """Of a parameter, or of a column that holds names."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return literal(f"{captions.of_parameter(column)} not given")
    is_a_name = column in (*OF_LEARNER, "source", "problem") or column.startswith("_")
    return literal(value if is_a_name else captions.of_setting(column, value))


def captioner(layout: Layout, unit: str | None = None) -> Caption:
    """Captions for any column of a result's frames. `unit` is another word for its own."""
    learners = captions.of_learners(layout.learners)

    def of(column: str, value: Any) -> str:
        if column == "learner":
            return literal(learners[value])
        if column == layout.unit:
            return literal(captions.of_moment(unit or column, int(value)))
        is_ours = column in (*OF_LEARNER, "problem", *layout.parameters, *layout.source_frame)
        if is_ours or pd.isna(value) is True:
            return caption(column, value)
        return literal(captions.of_level(column, value))

    return of


def levels(
    frame: pd.DataFrame, column: str | None, name: Caption
) -> list[tuple[str, pd.DataFrame]]:
    """The rows for each value of a column, with a caption; all rows if there is no column."""
    if column is None:
        return [("", frame)]
    if column not in frame:
        raise unknown("column", column, frame.columns)
    return [(name(column, value), rows) for value, rows in frame.groupby(column, dropna=False)]


def grid(
    frame: pd.DataFrame, rows: str | None, columns: str | None, name: Caption
) -> list[list[tuple[str, pd.DataFrame]]]:
    """The levels of one column within those of another."""
    cells = [
        [
            ("\n".join(filter(None, (row, column))), own)
            for column, own in levels(each, columns, name)
        ]
        for row, each in levels(frame, rows, name)
    ]
    refuse_many_panels(sum(map(len, cells)))
    return cells


def problems_in(rows: pd.DataFrame) -> frozenset[str]:
    """Panels may have one scale if these are the same."""
    return frozenset(rows["problem"].unique() if "problem" in rows else ())


def note_divergence(panel: Axes, names: Sequence[str], *, everything: bool) -> None:
    """Say which lines the panel lacks."""
    if everything:
        panel.text(0.5, 0.5, "everything diverged", ha="center", transform=panel.transAxes)
        panel.tick_params(left=False, labelleft=False)
        return
    said = "\n".join(names) if len(names) <= 3 else f"{len(names)} lines"
    note(panel, f"diverged: {said}")


def note(panel: Axes, text: str) -> None:
    place: dict[str, Any] = {
        "ha": "right",
        "va": "top",
        "transform": panel.transAxes,
        "in_layout": False,
    }
    ground = {"facecolor": "white", "alpha": 0.85, "linewidth": 0, "pad": 1}
    panel.text(0.98, 0.98, text, fontsize="small", color="0.3", bbox=ground, **place)


def panel_for_each_problem(layout: Layout) -> str | None:
    """The column that splits the panels by default. Many problems get lines of their own."""
    return "problem" if 1 < len(layout.problem_frame) <= _MOST_PROBLEM_PANELS else None


def only_groups(frame: pd.DataFrame, groups: Sequence[str] | None) -> pd.DataFrame:
    if groups is None:
        return frame
    wanted = listed(groups)
    for group in set(wanted) - set(frame["group"]):
        raise unknown("group", group, frame["group"].unique())
    return frame[frame["group"].isin(wanted)]


def colours(count: int, *, ordered: bool) -> list[Any]:
    """All different: a ramp where they have an order, or are very many."""
    if (ordered and count > 3) or count > len(_MORE_COLOURS):
        return list(map(tuple, mpl.colormaps["viridis"](np.linspace(0, 0.86, count))))
    return list(PALETTE if count <= len(PALETTE) else _MORE_COLOURS)[:count]


def blended(colour: Any, other: Any, share: float) -> tuple[float, ...]:
    return tuple(np.average([to_rgb(colour), to_rgb(other)], 0, [1 - share, share]).tolist())


def tones(colour: Any, count: int) -> list[Any]:
    """Of one hue, from light to dark."""
    shares = np.linspace(-0.35, 0.45, count) if count > 1 else [0.0]
    return [blended(colour, "white" if share < 0 else "black", abs(share)) for share in shares]


def pens(count: int, *, ordered: bool) -> list[dict[str, Any]]:
    """A look for each of `count` lines."""
    if ordered or count > LONGEST_LEGEND:
        strokes = STROKES[: 1 if count <= FEW_LINES or count > LONGEST_LEGEND else 4]
        shades = colours(count, ordered=ordered)
        return [{"color": each} | strokes[i % len(strokes)] for i, each in enumerate(shades)]
    return [{"color": PALETTE[i % len(PALETTE)]} | STROKES[i // len(PALETTE)] for i in range(count)]


def legend(figure: Figure, entries: dict[str, dict[str, Any]]) -> None:
    """Beside the panels. One that would be too long shows evenly spaced entries, and says so."""
    if not entries:
        return
    names, title = list(entries), None
    if len(names) > LONGEST_LEGEND:
        names = [names[round(i)] for i in np.linspace(0, len(names) - 1, FEW_LINES)]
        title = f"{len(names)} of {len(entries):,}"
    handles = [Line2D([], [], **entries[name]) for name in names]
    columns = math.ceil(len(names) / _LONGEST_COLUMN)
    figure.set_figwidth(figure.get_figwidth() + columns * (0.7 + 0.075 * max(map(len, names))))
    figure.legend(
        handles,
        names,
        loc="outside right center",
        frameon=False,
        title=title,
        ncols=columns,
        handlelength=2.8,
    )


def refuse_many_panels(count: int) -> None:
    if count > _MOST_PANELS:
        raise InputError(f"that would be more than {_MOST_PANELS} panels; draw fewer groups")


def panels(
    rows: int, columns: int, size: tuple[float, float], title: str | None, **sharing: Any
) -> tuple[Figure, Any]:
    figure, axes = plt.subplots(
        rows,
        columns,
        figsize=(size[0] * columns + 0.6, size[1] * rows + 0.6),
        squeeze=False,
        layout="constrained",
        FigureClass=_Figure,
        **sharing,
    )
    if title:
        figure.suptitle(literal(title))
    for panel in axes.flat:
        panel.spines[["top", "right"]].set_visible(False)
    return figure, axes
