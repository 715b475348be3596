"""Metrics as lines with bands: over time, or against a parameter."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import attrs
import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from rlsim.core.columns import listed
from rlsim.core.errors import InputError
from rlsim.results import captions
from rlsim.results.analysis import Analysis
from rlsim.results.plots import legends, limits, looks, naming, splits, style, text, ticks
from rlsim.results.plots import points as plotted
from rlsim.results.plots.options import UNITS, MetricsPlot
from rlsim.results.plots.questions import Questions
from rlsim.results.plots.sheet import Sheet, in_rows

_NAMES = {
    "rmse": "RMS error",
    "return_rmse": "RMS error against returns",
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
_MOST_ACROSS = 6
_MOST_MARKED = 60
"""The markers of a longer sweep would run together."""


def draw(result: Analysis, plot: MetricsPlot) -> Figure:
    layout = result.layout
    if plot.x in UNITS:
        if plot.x != layout.unit:
            raise InputError(f"these runs were measured by the {layout.unit}; give that as x")
        plot = attrs.evolve(plot, x=None)
    is_placed = "problem" in plot.columns or layout.split(plot.columns)[1]
    asked = Questions(layout, plot.columns)
    panels = [
        *listed(None if is_placed else splits.panel_for_each_problem(layout)),
        *["question"] * asked.need_a_place,
        *listed(plot.panel),
    ]
    x, metrics = plot.x or layout.unit, listed(plot.y) or [_usual_metric(result, plot)]
    by, copies = listed(plot.by), 1 if plot.overlay else len(metrics)
    result, title = asked.thinned(result, plot.title, panels, by, copies)
    layout = result.layout
    points, varied = _points(result, plot, metrics, panels, asked)
    if plot.overlay and len(metrics) > 1:
        points, by, metrics = _overlaid(points), ["_measure"], [""]
    titles = _number_panels(points, metrics, panels, splits.captioner(layout))
    of_sources = [name for name in varied if name not in layout.learner_frame]
    apart = ["group", *varied] if plot.x else [layout.naming_column, *of_sources]
    look = looks.of(result, points, by, varied, apart, plot.colors)
    known = naming.in_study(result).with_values(
        [result.unselected.learner_frame, points], [*by, *panels]
    )
    if look.is_direct:
        firsts = points[~look.names.duplicated()]
        naming.check_order(result, firsts, labels=plot.labels, colors=plot.colors)
    else:
        why = "the legend has no entry for each line"
        naming.refuse_lists(why, labels=plot.labels, colors=plot.colors)
    label = naming.labeller(plot.labels, list(look.legend), known, titles)
    points = points.assign(_pen=look.pens, _name=look.names, _place=pd.factorize(look.names)[0])
    points = points.sort_values("_place", kind="stable")  # so each panel has the legend's order

    across = min(len(titles), 4 if len(titles) != 4 else 2)
    if layout.question_columns and len(titles) in (5, 6, 9):
        across = 3
    if len(panels) > 1:
        across = min(points[panels[-1]].nunique(dropna=False), _MOST_ACROSS)
    size = (6.0, 4.2) if len(titles) == 1 else (4.0, 3.3)
    sheet = Sheet(plot.ax, in_rows(len(titles), across), size, title)
    if look.is_direct and len(look.legend) <= style.LONGEST_LEGEND:
        style.set_apart(look.legend.values(), [line for p in sheet.panels for line in p.lines])
    heading, entries = sheet.in_brief(list(look.legend), label)
    scales = collections.defaultdict(list)
    for number, (_, rows) in enumerate(points.groupby("_panel")):
        scales[rows["_metric"].iloc[0], splits.scales_in(rows)].append(number)
    free = [p for p in sheet.panels if p.get_autoscaley_on() and p.get_yscale() == "linear"]
    lines: dict[Line2D, str] = {}
    for (metric, _), numbers in scales.items():
        together = points[points["_panel"].isin(numbers)]
        cut = _cut(result, plot, together, metric)
        for number in numbers:
            panel, own = sheet.panels[number], together[together["_panel"] == number]
            ylim = plot.ylim or (cut if panel in free else None)
            lines |= _draw_panel(panel, plot, own, x, ylim, label)
            sheet.name(panel, label(titles[number]))
            panel.set_xlabel(_x_label(plot, own, x, list(look.legend)))
            _note_gaps(panel, plot, own, x, ylim, lambda name: entries.get(name) or label(name))
            if len(metrics) > 1 or sheet.starts_a_row(panel):
                panel.set_ylabel(text.literal(plot.ylabel or _NAMES.get(metric, metric)), wrap=True)
        sheet.share_y([sheet.panels[number] for number in numbers])
    for panel, (_, own) in zip(sheet.panels, points.groupby("_panel"), strict=True):
        _space_ticks(panel, own[x], is_swept=plot.x is not None)
        if x in layout.question_columns:
            ticks.thin_names(panel.xaxis)
    if plot.legend:
        handles = [Line2D([], [], **_marked(pen)) for pen in look.legend.values()]
        key = legends.Key(handles, list(entries.values()), heading)
        sheet.explain(key, lines if look.is_direct else None)
    return sheet.figure


def _usual_metric(result: Analysis, plot: MetricsPlot) -> str:
    """A curve shows how things stand at each moment, as a final score does."""
    return result.ranked_by(None, plot.over if plot.x else "final", None).criterion.metric


def _points(
    result: Analysis,
    plot: MetricsPlot,
    metrics: Sequence[str],
    panels: Sequence[str],
    asked: Questions,
) -> tuple[pd.DataFrame, list[str]]:
    """Those of all the metrics, and the columns in which the lines of one panel may differ."""
    x = plot.x or result.layout.unit
    tables, varied = zip(
        *(plotted.of(result, plot, each, panels, asked) for each in metrics), strict=True
    )
    points = pd.concat(tables, keys=metrics, names=["_metric", None]).reset_index(level=0)
    points = points.reset_index(drop=True)
    if points[x].isna().all():
        raise InputError(f"no learner was given {x}, so there is nothing to draw against it")
    if plot.x and all(isinstance(value, bool | np.bool_) for value in points[x].dropna()):
        points[x] = points[x].map(lambda flag: captions.of_setting(x, flag), na_action="ignore")
    if x == "question" and x in result.layout.question_columns:
        points[x] = points[x].map(captions.of_question)
    if plot.xscale == "log" and not pd.api.types.is_numeric_dtype(points[x].infer_objects()):
        raise InputError(f"{x} is not a number, so it cannot have a log scale")
    return points, list(dict.fromkeys(itertools.chain(*varied)))


def _overlaid(points: pd.DataFrame) -> pd.DataFrame:
    """As one nameless metric, whose lines are told apart by what they measure."""
    measures = points["_metric"].map(lambda metric: _NAMES.get(metric, metric))
    lines = points["_line"] + ", " + measures if points["_line"].nunique() > 1 else measures
    return points.assign(_metric="", _measure=measures, _line=lines)


def _number_panels(
    points: pd.DataFrame, metrics: Sequence[str], columns: Sequence[str], caption: splits.Caption
) -> list[str]:
    """Add the column `_panel`, and return the panels' titles."""
    cells = [("", points[points["_metric"] == metric]) for metric in metrics]
    for column in columns:
        cells = [
            (f"{a}\n{b}".strip(), own)
            for a, rows in cells
            for b, own in splits.levels(rows, column, caption)
        ]
    points["_panel"] = 0
    for number, (_, rows) in enumerate(cells):
        points.loc[rows.index, "_panel"] = number
    return [title for title, _ in cells]


def _cut(
    result: Analysis, plot: MetricsPlot, points: pd.DataFrame, metric: str
) -> tuple[float, float] | None:
    described = result.layout.metric(metric)
    # One question's errors may well be many times another's.
    are_mixed = {plot.x, *listed(plot.by)}.intersection(result.layout.question_columns)
    if plot.yscale != "linear" or are_mixed:
        return None
    if described.of_scored_states or metric in plotted.ACROSS_RUNS:
        return limits.of_errors(points, plot.x or result.layout.unit, is_swept=bool(plot.x))
    return limits.of_returns(points) if described.better == "higher" and not plot.x else None


def _draw_panel(
    panel: Axes,
    plot: MetricsPlot,
    points: pd.DataFrame,
    x: str,
    ylim: Sequence[float] | None,
    label: Callable[[str], str],
) -> dict[Line2D, str]:
    """Returns each drawn line's label."""
    ys = points["_y"]
    if ylim is not None:  # the band of a point far off the chart would flood it
        points = points.assign(_y_low=points["_y_low"].where(ys.between(min(ylim), max(ylim))))
        panel.set_ylim(*ylim)
    lines = points.groupby([points["_pen"].map(id), "_line"], sort=False)
    drawn: dict[Line2D, str] = {}
    for _, line in lines:
        name = label(line["_name"].iloc[0])
        artists = _draw_line(panel, line, x, plot.x is not None, lines.ngroups <= style.FEW_LINES)
        for artist in artists[-1:]:
            artist.set_label(text.for_a_legend(name))
        drawn |= dict.fromkeys(artists, name)

    if pd.api.types.is_numeric_dtype(points[x]):  # the axis also spans the points that diverged
        xs = points[x].dropna().to_numpy(float)
        panel.update_datalim(np.column_stack([xs, xs]), updatey=False)
    if plot.xscale == "log" and np.isfinite(ys).any():
        swept = _positive(points[x])
        panel.set_xscale("log", base=2 if len(swept) > 2 and not (np.log2(swept) % 1).any() else 10)
    if plot.yscale == "symlog" or (plot.yscale == "log" and np.isfinite(ys).any()):
        panel.set_yscale(plot.yscale)
    return drawn


def _note_gaps(
    panel: Axes,
    plot: MetricsPlot,
    points: pd.DataFrame,
    x: str,
    ylim: Sequence[float] | None,
    label: Callable[[str], str],
) -> None:
    """Say which points the panel lacks, and why."""
    ys, notes, diverged, details, has_gaps = points["_y"], [], [], [], False
    if ylim and not plot.ylim:
        above = points.loc[np.isfinite(ys) & (ys > max(ylim)), "_name"].unique()
        notes += [text.about("off the chart", list(map(label, above)))] if len(above) else []
    for (name, _), line in points.groupby(["_name", "_line"], sort=False):
        lost, is_drawn = line.loc[np.isinf(line["_y"]), x], np.isfinite(line["_y"]).any()
        if len(lost) and is_drawn and plot.x:
            has_gaps = True
        elif len(lost):
            diverged.append(label(str(name)))
            details.append(diverged[-1] + (f" by {x} {lost.min():,}" if is_drawn else ""))
    if ys.isna().all():
        notes.append("not measured here")
    if noise := points["_y_noise"].max():
        notes.append(f"the truth is a mean of rollouts: exact values would score about {noise:.2g}")
    if points["_is_unbounded"].any() and np.isinf(ys).any():
        notes.append("not drawn where infinite in some run")
    elif diverged and not np.isfinite(ys).any():
        text.note_all_diverged(panel)
    else:
        notes += [text.about("diverged", diverged, details)] if diverged else []
        notes += ["points left out where settings diverged"] if has_gaps else []
    if notes:
        text.note(panel, "\n".join(notes))


def _draw_line(
    panel: Axes, line: pd.DataFrame, x: str, is_swept: bool, is_one_of_few: bool
) -> list[Line2D]:
    pen, drawn = _marked(line["_pen"].iloc[0]), []
    if not is_one_of_few:
        pen["linewidth"] = pen.get("linewidth", mpl.rcParams["lines.linewidth"]) / 2
    line = line.assign(_y=line["_y"].mask(np.isinf(line["_y"]))).sort_values(x)
    band: dict[str, Any] = {"color": pen["color"], "alpha": 0.18, "linewidth": 0}
    levels = line.loc[line[x].isna() & line["_y"].notna(), ["_y", "_y_low", "_y_high"]]
    for level, low, high in levels.to_numpy():  # a learner without this parameter
        drawn.append(panel.axhline(level, **pen))
        if is_one_of_few and np.isfinite(high - low):
            panel.axhspan(low, high, **band)
    line = line[line[x].notna()]
    if line.empty:
        return drawn
    numeric = pd.api.types.is_numeric_dtype(line[x])
    across = line[x].to_numpy(float) if numeric else line[x].map(text.literal).to_numpy(str)
    known = line["_y"].notna()
    if is_marked := (is_swept and len(line) <= _MOST_MARKED) or known.sum() == 1:
        pen = {"marker": "o", "markersize": style.marker_size(1 / 2)} | pen | {"markevery": None}
    drawn += panel.plot(across, line["_y"], **pen)
    alone = known & ~known.shift(1, fill_value=False) & ~known.shift(-1, fill_value=False)
    if alone.any() and not is_marked:  # no line joins it to another point
        panel.scatter(across[alone], line["_y"][alone], 6, color=pen["color"])
    if is_one_of_few and known.sum() == 1:
        panel.vlines(
            across, line["_y_low"], line["_y_high"], colors=pen["color"], alpha=0.3, linewidth=4
        )
    elif is_one_of_few:
        panel.fill_between(across, line["_y_low"], line["_y_high"], **band)
    return drawn


def _marked(pen: style.Pen) -> style.Pen:
    return ({"markersize": style.marker_size(2 / 3)} if "marker" in pen else {}) | pen


def _x_label(plot: MetricsPlot, points: pd.DataFrame, x: str, legend: Sequence[str]) -> str:
    """It says what was chosen for each point, unless the legend does."""
    said = plot.xlabel or captions.of_parameter(x)
    chosen = filter(None, points["_best"].unique())
    if unsaid := [each for each in chosen if f"best {each}" not in "".join(legend)]:
        said += f"\n(each point at its best {' or '.join(unsaid)})"
    return text.literal(said)


def _space_ticks(panel: Axes, xs: "pd.Series[Any]", *, is_swept: bool) -> None:
    if pd.api.types.is_numeric_dtype(xs):
        swept = _positive(xs) if is_swept else ()
        ticks.space(panel.xaxis, swept, whole=pd.api.types.is_integer_dtype(xs))
    ticks.space(panel.yaxis)


def _positive(xs: "pd.Series[Any]") -> Any:
    return np.unique(xs[xs > 0].to_numpy(float))
