"""Colours, legends and panels that all figures share."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.columns import OF_LEARNER
from rlsim.core.errors import unknown
from rlsim.specs.identity import short_text
from rlsim.storage.layout import Layout

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
DASHES = ("-", "--", ":", "-.")
LONGEST_LEGEND = 14
_MOST_PROBLEM_PANELS = 12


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
    named = column in (*OF_LEARNER, "source", "problem")
    text = str(value) if isinstance(value, str) else short_text(value)
    return literal(text if named else f"{column.removeprefix('source_')} = {text}")


def levels(frame: pd.DataFrame, column: str | None) -> list[tuple[str, pd.DataFrame]]:
    """The rows for each value of a column, with a caption; all rows if there is no column."""
    if column is None:
        return [("", frame)]
    if column not in frame:
        raise unknown("column", column, frame.columns)
    grouped = frame.groupby(column, dropna=False)
    return [(f"no {column}" if pd.isna(v) else caption(column, v), rows) for v, rows in grouped]


def panel_for_each_problem(layout: Layout) -> str | None:
    """The column that splits the panels by default. Many problems get lines of their own."""
    return "problem" if 1 < len(layout.problem_frame) <= _MOST_PROBLEM_PANELS else None


def only_groups(frame: pd.DataFrame, groups: Sequence[str] | None) -> pd.DataFrame:
    if groups is None:
        return frame
    wanted = [groups] if isinstance(groups, str) else groups
    for group in set(wanted) - set(frame["group"]):
        raise unknown("group", group, frame["group"].unique())
    return frame[frame["group"].isin(wanted)]


def pens(count: int, *, ordered: bool) -> list[dict[str, Any]]:
    """A look for each of `count` lines: a ramp where they have an order, or are many."""
    if (ordered and count > 3) or count > LONGEST_LEGEND:
        ramp = mpl.colormaps["viridis"](np.linspace(0, 0.92, count))
        return [{"color": tuple(colour), "linestyle": "-"} for colour in ramp]
    return [
        {"color": PALETTE[i % len(PALETTE)], "linestyle": DASHES[i // len(PALETTE)]}
        for i in range(count)
    ]


def legend(figure: Figure, entries: dict[str, dict[str, Any]]) -> None:
    """Beside the panels. A long legend shows evenly spaced entries."""
    names = list(entries)
    if len(names) > LONGEST_LEGEND:
        names = [names[round(i)] for i in np.linspace(0, len(names) - 1, LONGEST_LEGEND)]
    handles = [Line2D([], [], **entries[name]) for name in names]
    figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.075 * max(map(len, names)))
    figure.legend(handles, names, loc="outside right center", frameon=False)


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
