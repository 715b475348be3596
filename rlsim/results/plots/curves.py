"""Metrics as lines with bands: over time, or against a parameter."""

import math
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlsim.core.errors import InputError
from rlsim.results import statistics
from rlsim.results.analysis import Analysis, row_keys
from rlsim.results.plots import style
from rlsim.results.plots.options import MetricsPlot
from rlsim.specs.identity import label_for

_ACROSS_RUNS = ("bias2", "variance", "mse")
_NAMES = {
    "rmse": "RMS error",
    "bias2": "squared bias",
    "mse": "mean squared error",
    "rmsve": "RMS value error",
    "rmspbe": "RMS projected Bellman error",
}


def draw(result: Analysis, plot: MetricsPlot) -> Figure:
    layout = result.layout
    _, of_sources = layout.split([name for name in (plot.x, plot.by, plot.panel) if name])
    keys = row_keys(bool(of_sources))
    apart = ["problem"] if layout.has_several_problems and not of_sources else []
    if apart and not (plot.panel or "problem" in (plot.x, plot.by)):
        plot = attrs.evolve(plot, panel=style.panel_for_each_problem(layout))
    x, metrics = plot.x or layout.unit, [plot.y] if isinstance(plot.y, str) else list(plot.y)
    tables = [_points(result, plot, keys, metric) for metric in metrics]
    points = pd.concat(tables, keys=metrics, names=["_metric", None]).reset_index(level=0)
    points = style.only_groups(points, plot.groups).reset_index(drop=True)
    if points[x].isna().all():
        raise InputError(f"no learner was given {x}, so there is nothing to draw against it")
    described = [*layout.parameters, *(layout.source_frame.columns[1:] if of_sources else apart)]
    varied = [name for name in described if name not in (x, plot.panel)]
    points["_line"] = _line_names(points, varied) if plot.x else _curve_names(points, plot.panel)
    if "source" in points:  # some sources differ in nothing that has a column
        place = list({"_line", *filter(None, (plot.x, plot.by, plot.panel))})
        shared = points.groupby(place, dropna=False)["source"].transform("nunique") > 1
        points.loc[shared, "_line"] += " on " + points["source"].astype(str)[shared]

    if plot.ylim is not None:  # the band of a point far off the chart would flood it
        points["_y_low"] = points["_y_low"].where(
            points["_y"].between(min(plot.ylim), max(plot.ylim))
        )
    colour = plot.by or _colour_column(points, varied)
    shades = _shades(points, colour)
    ordered = pd.api.types.is_numeric_dtype(points[colour])
    pens = dict(zip(shades, style.pens(len(shades), ordered=ordered), strict=True))
    for name, rows in shades.items():
        points.loc[rows, "_shade"] = name

    cells = [
        (metric, title, rows)
        for metric in metrics
        for title, rows in style.levels(points[points["_metric"] == metric], plot.panel)
    ]
    across = min(len(cells), 4 if len(cells) != 4 else 2)
    size = (6.0, 4.2) if len(cells) == 1 else (4.0, 3.3)
    one_scale = len(metrics) == 1 and plot.panel != "problem"
    figure, axes = style.panels(
        math.ceil(len(cells) / across), across, size, plot.title, sharey=one_scale
    )
    for panel in axes.flat[len(cells) :]:
        panel.remove()
    for panel, (metric, title, rows) in zip(axes.flat, cells, strict=False):
        _draw_lines(panel, rows, x, pens, markers=plot.x is not None)
        _dress(panel, plot, rows[x], metric, title)
    style.legend(figure, pens)
    return figure


def _points(result: Analysis, plot: MetricsPlot, keys: list[str], metric: str) -> pd.DataFrame:
    """The columns `_y`, `_y_low` and `_y_high`, beside those that describe each point."""
    layout, metrics = result.layout, result.numbered("metrics")
    if metric in _ACROSS_RUNS and metric not in metrics:
        if plot.x is None:
            raise InputError(f"{metric} is of the final tables; give a parameter as x")
        y = statistics.bias_and_variance(result.final_tables(), keys)[metric]
        table = pd.DataFrame({"_y": y, "_y_low": np.nan, "_y_high": np.nan})
    else:
        statistics.checked_metric(metrics, metric)
        if plot.x is None:
            scores, keys = statistics.counting_divergence(metrics), [*keys, layout.unit]
        else:
            scores = result.run_scores(plot.over)
        table = result.means(scores, keys, metric).set_axis(["_y", "_y_low", "_y_high"], axis=1)
    table = table.reset_index()
    return layout.widen(table, groups=True).join(table.filter(regex="^_y"))


def _curve_names(points: pd.DataFrame, panel: str | None) -> Any:
    names = points["learner"].astype(str)
    if "source" in points and not (panel or "").startswith("source"):
        return names + " on " + points["source"].astype(str)
    if "problem" in points and "source" not in points and panel != "problem":
        return names + " on " + points["problem"].astype(str)
    return names


def _line_names(points: pd.DataFrame, varied: Sequence[str]) -> Any:
    """Points join into a line when they differ only in x."""
    names = np.empty(len(points), object)
    for group, rows in points.groupby("group"):
        shown = [name for name in varied if rows[name].nunique(dropna=False) > 1]
        settings = rows[shown].to_dict("records") if shown else [{}] * len(rows)
        names[rows.index] = [
            label_for(str(group), {str(k): v for k, v in setting.items() if pd.notna(v)})
            for setting in settings
        ]
    return names


def _colour_column(points: pd.DataFrame, varied: Sequence[str]) -> str:
    """Each line has its own colour while a legend can tell them apart."""
    if points["_line"].nunique() <= style.LONGEST_LEGEND:
        return "_line"
    several = [name for name in ("group", *varied) if points[name].nunique() > 1]
    return several[0] if several else "_line"


def _shades(points: pd.DataFrame, colour: str) -> dict[str, Any]:
    if colour == "_line":
        return {style.literal(n): rows.index for n, rows in points.groupby(colour, sort=False)}
    return {name: rows.index for name, rows in style.levels(points, colour)}


def _draw_lines(
    panel: Axes, points: pd.DataFrame, x: str, pens: dict[str, dict[str, Any]], markers: bool
) -> None:
    lines = points.groupby(["_shade", "_line"], sort=False)
    few = lines.ngroups <= style.LONGEST_LEGEND
    for _, line in lines:
        pen: dict[str, Any] = pens[line["_shade"].iloc[0]] | {"linewidth": 1.6 if few else 0.8}
        line = line.sort_values(x).replace({"_y": {np.inf: np.nan}})
        for level in line.loc[line[x].isna(), "_y"].dropna():  # a learner without this parameter
            panel.axhline(level, **pen)
        line = line[line[x].notna()]
        if line.empty:
            continue
        numeric = pd.api.types.is_numeric_dtype(line[x])
        across = line[x].to_numpy(float) if numeric else line[x].map(style.literal).to_numpy(str)
        marker = "o" if markers or len(line) == 1 else ""
        panel.plot(across, line["_y"], marker=marker, markersize=3, **pen)
        if few:
            low, high = line["_y_low"], line["_y_high"]
            panel.fill_between(across, low, high, color=pen["color"], alpha=0.18, linewidth=0)


def _dress(panel: Axes, plot: MetricsPlot, xs: "pd.Series[Any]", metric: str, title: str) -> None:
    if plot.xscale == "log":
        panel.set_xscale("log")
        if xs.nunique() <= 10:
            panel.set_xticks(sorted(xs.dropna().unique()))
            panel.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
            panel.xaxis.set_minor_locator(ticker.NullLocator())
    if plot.yscale == "log":
        panel.set_yscale("log")
    if plot.ylim is not None:
        panel.set_ylim(*plot.ylim)
    panel.grid(alpha=0.25)
    panel.set_title(title, fontsize="medium")
    panel.set_xlabel(style.literal(plot.xlabel or str(xs.name).removeprefix("source_")))
    if not isinstance(plot.y, str) or panel.get_subplotspec().is_first_col():  # type: ignore[union-attr]
        panel.set_ylabel(style.literal(plot.ylabel or _NAMES.get(metric, metric)))
