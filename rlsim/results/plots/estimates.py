"""Estimated values with their intervals: a row for each state, in as many columns as they need."""

import math
import textwrap
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.errors import InputError
from rlsim.results.plots import legends, naming, style, text, ticks
from rlsim.results.plots.options import checked_names
from rlsim.results.plots.sheet import Sheet, in_rows
from rlsim.results.plotting import Colors, Labels, Panels
from rlsim.specs import keywords

_FIGURES = ["value", "value_low", "value_high"]
_ROWS, _MOST_STATES = 34, 136
_LONGEST_LABEL = 32
_MARKERS = "osD^v"
_MARGIN = 0.05
_MOST_QUESTIONS, _QUESTIONS_ACROSS = 12, 3
_LONGEST_CAPTION = 40


class _Panel(NamedTuple):
    caption: str
    points: pd.DataFrame
    places: "pd.Index[Any]"
    limits: tuple[float, float]


@keywords.checked
def plot_estimates(
    table: pd.DataFrame,
    *,
    title: str | None = None,
    sort: bool = False,
    ax: Panels = None,
    colors: Colors = None,
    labels: Labels = None,
    legend: bool = True,
) -> Figure:
    """Draw each estimated value and its interval in a row of its own.

    The rows fill up to four columns on one scale. Of more than 136 states, the most visited are
    drawn. A value with no interval is hollow, and an arrow marks an interval too wide to fit.

    Each of several questions has a panel on its own scale, with the 34 most visited states. Only
    the first 12 questions are drawn, so select the rows of any others.

    Args:
        table: Any rows of a table from `rlsim.estimate` or `rlsim.estimate_return`.
        sort: Put the highest value first, by the first question if there are several.
        title, ax, colors, labels, legend: As in `rlsim.Result.plot`. Colours and labels are those
            of the table's learners.
    """
    columns = set(getattr(table, "columns", ()))
    row = "estimator" if "estimator" in columns else "state"
    if not {row, *_FIGURES} <= columns or table.empty:
        raise InputError(
            "give a table from rlsim.estimate or rlsim.estimate_return, with some rows"
        )
    series = table["learner"].astype(str) if "learner" in table else pd.Series("", table.index)
    place, states = pd.factorize(table[row], use_na_sentinel=False)
    asked, questions = pd.factorize(table.get("question", series.str[:0]), use_na_sentinel=False)
    points = table[_FIGURES].astype(float)
    points = points.assign(place=place, series=series.to_numpy(), question=asked)
    if points.duplicated(["place", "series", "question"]).any():
        raise InputError(f"the table has several rows for one {row}; name each in a column learner")
    visits = table.get("visits", pd.Series(0, table.index)).groupby(place).max()
    shown = visits.nlargest(_ROWS if len(questions) > 1 else _MOST_STATES).index.sort_values()
    if sort:
        means = points[asked == 0].groupby("place")["value"].mean().reindex(shown)
        shown = means.sort_values(ascending=False, kind="stable").index
    points = points[points["place"].isin(shown) & (asked < _MOST_QUESTIONS)]

    names = list(series[series.isin(points["series"])].unique())
    colours = style.colours(len(names), ordered=False)
    pens = {
        name: {"color": colour, "marker": _MARKERS[i % len(_MARKERS)]}
        for i, (name, colour) in enumerate(zip(names, colours, strict=True))
    }
    known = naming.Known(groups=names)
    naming.recolour(pens, checked_names("colors", colors), known)
    label = naming.labeller(checked_names("labels", labels), names, known)
    panels = _panels(points, shown, ["" if pd.isna(x) else str(x) for x in questions])
    rows = len(panels[0].places)
    grid = in_rows(len(panels), _QUESTIONS_ACROSS) if len(questions) > 1 else [len(panels)]
    longest = max(len(_shortened(states[each])) for each in shown)
    width = (5.0 if len(panels) == 1 else 2.9) + 0.07 * longest
    pitch = (0.3 if rows <= 12 else 0.12) + 0.05 * len(names)
    captions = 0.2 * max(len(each.caption.splitlines()) for each in panels)
    sheet = Sheet(ax, grid, (width, 0.7 + captions + pitch * rows), title)
    size = style.marker_size(0.9 if rows <= 12 else 0.6)
    is_small = rows > 12 and not style.is_chosen("ytick.labelsize")
    font: dict[str, Any] = {"fontsize": "small"} if is_small else {}
    for panel, own in zip(sheet.panels, panels, strict=True):
        _draw(panel, own.points, own.places, pens, own.limits, size, label)
        names = [text.literal(_shortened(states[each])) for each in own.places]
        panel.set_yticks(range(len(names)), names, **font)
        panel.set(ylim=(rows - 0.5, -0.5), xlabel="value" if row == "state" else "return")
        sheet.name(panel, text.literal(own.caption))
    if row == "state":
        sheet.panels[0].set_ylabel(_heading(table))
    if legend:
        left_out = _left_out(len(shown), len(states), len(questions))
        sheet.explain(_key(points, pens, panels, left_out, label), beside=False)
    return sheet.figure


def _panels(points: pd.DataFrame, shown: "pd.Index[Any]", questions: list[str]) -> list[_Panel]:
    """A question has as many as its states need, and they share a scale."""
    rows = math.ceil(len(shown) / math.ceil(len(shown) / _ROWS))
    panels = []
    for number, question in enumerate(questions[:_MOST_QUESTIONS]):
        own = points[points["question"] == number]
        caption, limits = textwrap.fill(question, _LONGEST_CAPTION), _limits(own)
        firsts = range(0, len(shown), rows)
        panels += [_Panel(caption, own, shown[at : at + rows], limits) for at in firsts]
    return panels


def _left_out(shown: int, states: int, questions: int) -> str | None:
    drawn = min(questions, _MOST_QUESTIONS)
    said = [f"the first {drawn} of {questions:,} questions"] * (drawn < questions)
    said += [f"the {shown} most visited of {states:,} states"] * (shown < states)
    return ", and ".join(said) or None


def _draw(
    panel: Axes,
    points: pd.DataFrame,
    places: "pd.Index[Any]",
    pens: dict[str, dict[str, Any]],
    limits: tuple[float, float],
    size: float,
    label: Callable[[str], str],
) -> None:
    points = points.assign(y=places.get_indexer(pd.Index(points["place"]))).query("y >= 0")
    for i, (name, pen) in enumerate(pens.items()):
        own = points[points["series"] == name]
        y = own["y"].to_numpy() + (i - (len(pens) - 1) / 2) * min(0.7 / len(pens), 0.3)
        value, low, high = own[_FIGURES].to_numpy().T
        bounded = ~np.isnan(low)
        panel.hlines(y[bounded], low[bounded], high[bounded], pen["color"], linewidth=size / 3.5)
        dots: style.Pen = pen | {"linestyle": "", "markersize": size}
        panel.plot(value[bounded], y[bounded], **dots, label=text.for_a_legend(label(name)))
        panel.plot(value[~bounded], y[~bounded], **dots, fillstyle="none")
        for past, limit, arrow in zip(
            (low < limits[0], high > limits[1]), limits, "<>", strict=True
        ):
            at = np.full(past.sum(), limit)
            panel.plot(at, y[past], arrow, color=pen["color"], ms=size, clip_on=not past.any())
    is_blank = points[_FIGURES].isna().all(axis=1).groupby(points["y"]).all()
    for blank in is_blank.index[is_blank]:
        look: dict[str, Any] = {
            "va": "center",
            "ha": "center",
            "color": style.ink(0.55),
            "fontsize": "small",
        }
        panel.text(0.5, blank, "no value", transform=panel.get_yaxis_transform(), **look)
    for stripe in range(0, len(places), 2):
        panel.axhspan(stripe - 0.5, stripe + 0.5, color=style.ink(0.05), linewidth=0, zorder=0)
    panel.set_xlim(limits)
    panel.tick_params("y", length=0)
    panel.spines["left"].set_visible(False)
    ticks.space(panel.xaxis)


def _limits(points: pd.DataFrame) -> tuple[float, float]:
    """All the values and most of the intervals. A few very wide ones would flatten the rest."""
    known = points[_FIGURES].where(np.isfinite(points[_FIGURES]))
    if known.isna().all(axis=None):
        return 0.0, 1.0
    low, high = known.min().min(), known.max().max()
    if known["value"].notna().any() and known["value_low"].notna().any():
        reach = 3 * (known["value_high"] - known["value_low"]).median()
        reach = max(reach, (known["value"].max() - known["value"].min()) / 2)
        low, high = max(low, known["value"].min() - reach), min(high, known["value"].max() + reach)
    margin = _MARGIN * ((high - low) or abs(high) or 1.0)
    return low - margin, high + margin


def _key(
    points: pd.DataFrame,
    pens: dict[str, dict[str, Any]],
    panels: list[_Panel],
    left_out: str | None,
    label: Callable[[str], str],
) -> legends.Key:
    entries, grey = {}, style.ink(0.7)
    for name, pen in pens.items():
        is_blank = points.loc[points["series"] == name, _FIGURES].isna().all(axis=None)
        entries[label(f"{name}: no values" if is_blank else name)] = pen
    entries.pop("", None)
    if (points["value"].notna() & points["value_low"].isna()).any():
        entries["no interval"] = {"color": grey, "marker": "o", "fillstyle": "none", "ls": ""}
    if (points["value"].isna() & points["value_low"].notna()).any():
        entries["worst to best case, with no value"] = {"color": grey}
    if any(
        (own["value_low"] < low).any() or (own["value_high"] > high).any()
        for _, own, _, (low, high) in panels
    ):
        entries["the interval goes on"] = {"color": grey, "marker": ">", "ls": ""}
    return legends.Key([Line2D([], [], **pen) for pen in entries.values()], list(entries), left_out)


def _heading(table: pd.DataFrame) -> str:
    """The names of the states' parts, where they have any."""
    names = list(table.columns)
    parts = names[names.index("state") + 1 : names.index("visits")] if "visits" in names else []
    return text.literal(", ".join(map(str, parts)) or "state")


def _shortened(label: Any) -> str:
    """Without its middle, since paths that begin alike often differ at the end."""
    said = ", ".join(map(str, label)) if isinstance(label, tuple) else str(label)
    said, half = " ".join(said.split()), _LONGEST_LABEL // 2
    return said if len(said) <= _LONGEST_LABEL else f"{said[:half]}…{said[-half:]}"
