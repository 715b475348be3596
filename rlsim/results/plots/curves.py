"""Metrics as lines with bands: over time, or against a parameter."""

import collections
import itertools
import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis, YAxis
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.columns import listed
from rlsim.core.errors import InputError
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import line_labels, looks, style
from rlsim.results.plots import points as plotted
from rlsim.results.plots.options import MetricsPlot

_NAMES = {
    "rmse": "RMS error",
    "bias2": "squared bias",
    "variance": "variance",
    "mse": "mean squared error",
    "rmsve": "RMS value error",
    "rmspbe": "RMS projected Bellman error",
    "weighted_rmse": "weighted RMS error",
    "episode_return": "return of an episode",
    "episode_length": "steps in an episode",
    "greedy_return": "return of the greedy policy",
    "running_return": "return of the latest episode",
    "mean_return": "mean return of an episode",
    "reward_rate": "reward of a step",
}
_MOST_ACROSS, _LETTERS_TO_AN_INCH = 6, 9
_MARGIN = 0.4
"""About how many inches of a panel's size its ticks and titles take."""
_NEAR, _FAR = 3, 10
"""Times the usual error. Where a sweep has points that are far, it shows those that are near."""


def draw(result: Analysis, plot: MetricsPlot) -> Figure:
    layout = result.layout
    is_placed = "problem" in plot.columns or layout.split(plot.columns)[1]
    panels = [
        *listed(None if is_placed else style.panel_for_each_problem(layout)),
        *listed(plot.panel),
    ]
    x, metrics = plot.x or layout.unit, listed(plot.y) or [_usual_metric(result, plot)]
    tables, varied = zip(*(plotted.of(result, plot, each, panels) for each in metrics), strict=True)
    points = pd.concat(tables, keys=metrics, names=["_metric", None]).reset_index(level=0)
    points = points.reset_index(drop=True).assign(_panel=0)
    if points[x].isna().all():
        raise InputError(f"no learner was given {x}, so there is nothing to draw against it")
    if plot.x and all(isinstance(value, bool | np.bool_) for value in points[x].dropna()):
        points[x] = points[x].map(lambda flag: captions.of_setting(x, flag), na_action="ignore")
    if plot.xscale == "log" and not pd.api.types.is_numeric_dtype(points[x].infer_objects()):
        raise InputError(f"{x} is not a number, so it cannot have a log scale")
    by, caption = listed(plot.by), style.captioner(layout)
    if plot.overlay and len(metrics) > 1:
        points, by, metrics = _overlaid(points), ["_measure"], [""]
    cells = [("", points[points["_metric"] == metric]) for metric in metrics]
    for column in panels:
        cells = [
            (f"{a}\n{b}".strip(), own)
            for a, rows in cells
            for b, own in style.levels(rows, column, caption)
        ]
    for number, (_, rows) in enumerate(cells):
        points.loc[rows.index, "_panel"] = number
    points["_pen"], legend = looks.of(points, by, list(dict.fromkeys(itertools.chain(*varied))))

    across = min(len(cells), 4 if len(cells) != 4 else 2)
    if len(panels) > 1:
        across = min(points[panels[-1]].nunique(dropna=False), _MOST_ACROSS)
    size = (6.0, 4.2) if len(cells) == 1 else (4.0, 3.3)
    figure, axes = style.panels(math.ceil(len(cells) / across), across, size, plot.title)
    for panel in axes.flat[len(cells) :]:
        panel.remove()
    scales = collections.defaultdict(list)
    pens: dict[Line2D, int] = {}
    for number, (_, rows) in enumerate(cells):
        scales[rows["_metric"].iloc[0], style.problems_in(rows)].append(number)
    for (metric, _), numbers in scales.items():
        together, limits = points[points["_panel"].isin(numbers)], plot.ylim
        is_error = layout.metric(metric).of_scored_states or metric in plotted.ACROSS_RUNS
        if limits is None and plot.yscale == "linear":
            if plot.x and is_error:
                limits = _limits(together)
            elif not plot.x and layout.metric(metric).better == "higher":
                limits = _limits_past_the_start(together)
        for number, own in together.groupby("_panel"):
            panel = axes.flat[number]
            if number != numbers[0]:
                panel.sharey(axes.flat[numbers[0]])
            if limits is not None:  # the band of a point far off the chart would flood it
                own["_y_low"] = own["_y_low"].where(own["_y"].between(min(limits), max(limits)))
                panel.set_ylim(*limits)
            pens |= _draw_lines(panel, own, x, markers=plot.x is not None)
            _dress(panel, plot, own, x, size[0])
            panel.set_title(cells[number][0], fontsize="medium")
            if len(metrics) > 1 or panel.get_subplotspec().is_first_col():
                panel.set_ylabel(style.literal(plot.ylabel or _NAMES.get(metric, metric)))
    _name_lines(figure, pens, legend, size, across)
    chosen = points["_best"].map(style.literal).unique()
    if unsaid := [each for each in chosen if each and f"best {each}" not in "".join(legend)]:
        said = f"Each point is at its own best {' or '.join(unsaid)}."
        figure.supxlabel(said, fontsize="medium", color="0.3")
    return figure


def _usual_metric(result: Analysis, plot: MetricsPlot) -> str:
    """A curve shows how things stand at each moment, as a final score does."""
    return result.ranked_by(None, plot.over if plot.x else "final", None).criterion.metric


def _name_lines(
    figure: Figure,
    pens: dict[Line2D, int],
    legend: dict[str, dict[str, Any]],
    size: tuple[float, float],
    across: int,
) -> None:
    """Where they end, if each has a name of its own and that fits; or else in a legend."""
    names = {id(pen): name for name, pen in legend.items()}
    labels = {line: names[pen] for line, pen in pens.items() if pen in names}
    inches = size[0] - _MARGIN, size[1] - _MARGIN
    if len(labels) < len(pens) or not line_labels.add(figure.axes, labels, inches):
        style.legend(figure, legend)
    else:
        figure.set_figwidth(figure.get_figwidth() + line_labels.room(labels) * across)


def _overlaid(points: pd.DataFrame) -> pd.DataFrame:
    """As one nameless metric, whose lines are told apart by what they measure."""
    measures = points["_metric"].map(lambda metric: _NAMES.get(metric, metric))
    lines = points["_line"] + ", " + measures if points["_line"].nunique() > 1 else measures
    return points.assign(_metric="", _measure=measures, _line=lines)


def _limits(points: pd.DataFrame) -> tuple[float, float] | None:
    """Settings on the brink of divergence would press all the others flat."""
    finite = points[np.isfinite(points["_y"])]
    ys = finite["_y"]
    usual = max(ys.median(), finite.groupby(["_panel", "_line"])["_y"].min().max())
    if not 0 < _FAR * usual < ys.max():
        return None
    return min(0.0, ys.min()), 1.15 * ys[ys <= _NEAR * usual].max()


def _limits_past_the_start(points: pd.DataFrame) -> tuple[float, float] | None:
    """The losses of a controller's first episodes would press all its later ones flat."""
    finite = points[np.isfinite(points["_y"])]
    ys = finite["_y"]
    usual = finite.groupby(["_panel", "_line"])["_y"].median().min()
    size = max(abs(usual), ys.max() - usual)
    if not (size > 0 and ys.min() < usual - _FAR * size):
        return None
    return usual - _NEAR * size, ys.max() + size / 5


def _draw_lines(panel: Axes, points: pd.DataFrame, x: str, markers: bool) -> dict[Line2D, Any]:
    """Returns the identity of each drawn line's pen."""
    drawn = {}
    lines = points.groupby([points["_pen"].map(id), "_line"], sort=False)
    few, diverged = lines.ngroups <= style.FEW_LINES, []
    for (identity, _), line in lines:
        pen: dict[str, Any] = line["_pen"].iloc[0] | {"linewidth": 1.6 if few else 0.8}
        is_infinite = np.isinf(line["_y"])
        line = line.assign(_y=line["_y"].mask(is_infinite)).sort_values(x)
        if is_infinite.any() and line["_y"].isna().all():
            diverged.append(style.literal(line["_line"].iloc[0]))
        band = {"color": pen["color"], "alpha": 0.18, "linewidth": 0}
        levels = line.loc[line[x].isna() & line["_y"].notna(), ["_y", "_y_low", "_y_high"]]
        for level, low, high in levels.to_numpy():  # a learner without this parameter
            drawn[panel.axhline(level, **pen)] = identity
            if few and np.isfinite(high - low):
                panel.axhspan(low, high, **band)
        line = line[line[x].notna()]
        if line.empty:
            continue
        numeric = pd.api.types.is_numeric_dtype(line[x])
        across = line[x].to_numpy(float) if numeric else line[x].map(style.literal).to_numpy(str)
        if markers or line["_y"].count() == 1:
            pen = {"marker": "o", "markersize": 3} | pen | {"markevery": None}
        drawn[panel.plot(across, line["_y"], **pen)[0]] = identity
        known = line["_y"].notna()
        alone = known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False)
        if "marker" not in pen and alone.any():  # a line cannot show a point between two blanks
            panel.scatter(across[alone], line["_y"][alone], 6, color=pen["color"])
        if few and line["_y"].count() == 1:
            panel.vlines(
                across, line["_y_low"], line["_y_high"], colors=pen["color"], alpha=0.3, linewidth=4
            )
        elif few:
            panel.fill_between(across, line["_y_low"], line["_y_high"], **band)
    if points["_is_unbounded"].any() and np.isinf(points["_y"]).any():
        style.note(panel, "not drawn where infinite in some run")
    elif diverged:
        style.note_divergence(panel, diverged, everything=not np.isfinite(points["_y"]).any())
    return drawn


def _dress(panel: Axes, plot: MetricsPlot, points: pd.DataFrame, x: str, inches: float) -> None:
    xs, ys = points[x], points["_y"]
    if plot.xscale == "log" and np.isfinite(ys).any():
        ticks = np.unique(xs[xs > 0].to_numpy(float))
        base = 2 if len(ticks) > 2 and not (np.log2(ticks) % 1).any() else 10
        panel.set_xscale("log", base=base)
        gaps, letters = np.diff(np.log(ticks)), np.array([len(f"{tick:g}") for tick in ticks])
        needed = (letters[1:] + letters[:-1] + 1) / 2 / (_LETTERS_TO_AN_INCH * inches)
        if (gaps >= needed * gaps.sum()).all():
            panel.set_xticks(ticks)
            panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            panel.xaxis.set_minor_locator(ticker.NullLocator())
        elif base == 10:
            _write_plainly(panel.xaxis, *panel.get_xlim())
    if plot.yscale == "log" and np.isfinite(ys).any():
        panel.set_yscale("log")
        _write_plainly(panel.yaxis, *panel.get_ylim())
    elif plot.yscale == "symlog":
        panel.set_yscale("symlog")
    panel.grid(alpha=0.25)
    panel.set_xlabel(style.literal(plot.xlabel or captions.of_parameter(x)))


def _write_plainly(axis: Axis, low: float, high: float) -> None:
    """On a log axis of moderate numbers, 0.2 reads better than 2 × 10⁻¹."""
    if 1e-4 < low < high / 5 and high < 1e6:
        is_short = high < low * (300 if isinstance(axis, YAxis) else 30)
        axis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if is_short else (1,)))
        axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))
        axis.set_minor_formatter(ticker.NullFormatter())
