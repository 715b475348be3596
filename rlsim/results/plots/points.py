"""The points of a plot of metrics, and the lines that they join into."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.errors import InputError
from rlsim.results import captions, probes, tuning
from rlsim.results.analysis import Analysis, row_keys
from rlsim.results.fairness import Unrankable
from rlsim.results.plots import splits
from rlsim.results.plots.options import MetricsPlot
from rlsim.results.plots.questions import Questions
from rlsim.specs import inner

ACROSS_RUNS = ("bias2", "variance", "mse")
_Y = ["_y", "_y_low", "_y_high"]


def of(
    result: Analysis, plot: MetricsPlot, metric: str, panels: Sequence[str], asked: Questions
) -> tuple[pd.DataFrame, list[str]]:
    """The columns `_y`, `_y_low`, `_y_high`, `_line` and `_best`, and those that name each point.

    After them come the columns in which the lines of one panel may differ.
    """
    layout = result.layout
    of_learners, of_sources = layout.split(plot.columns)
    keys = row_keys(bool(of_sources))
    ranked, is_one_line = result.ranked_by(metric, plot.over, plot.highest), False
    if metric in ACROSS_RUNS and metric not in result.metric_names:
        if plot.x is None:
            raise InputError(f"{metric} is of the final tables; give a parameter as x")
        y = result.numbered_bias_variance(bool(of_sources))[metric]
        table = pd.DataFrame({"_y": y, "_y_low": np.nan, "_y_high": np.nan})
    elif plot.x is None:
        curves = ranked.numbered_curves(bool(of_sources))
        table = curves.set_index([*keys, layout.unit]).set_axis(_Y, axis=1)
    else:
        groups = _rivals(result, plot, of_learners)
        if (best := _at_best(ranked, groups, bool(of_sources))) is None:
            ranked.scorer.checked(metric)
            table = ranked.means(ranked.run_scores(ranked.criterion.over), keys, metric)
            table, is_one_line = (
                table.set_axis(_Y, axis=1),
                layout.tuned or all(len(rows) == 1 for rows in groups),
            )
        else:
            table, is_one_line = best, True
    noises = probes.noise_by_problem(layout, result.noises) if metric == "rmse" else {}
    table = table.reset_index()
    table["_y_noise"] = table["_problem"].map(noises).fillna(0.0)
    points = asked.framed(layout, table).join(table.filter(regex="^_y"))
    points["_is_unbounded"] = result.scorer.is_unbounded(metric)
    points = splits.only_groups(points, plot.groups).reset_index(drop=True)
    parameters = inner.independent(layout.parameters, of_learners)
    chosen = [name for name in parameters if is_one_line and name not in of_learners]
    apart = ["problem"] if layout.has_several_problems and not of_sources else []
    questions = [
        n for n in layout.question_columns if n in plot.columns and n not in (plot.x, *panels)
    ]
    described = [*parameters, *(layout.source_columns[1:] if of_sources else apart), *questions]
    varied = [name for name in described if name not in (*chosen, plot.x, *panels)]
    searched = _searched(result, chosen, of_learners, plot.x) if plot.x else {}
    points["_best"] = [searched.get(group, "") for group in points["group"]]
    methods = points["group"].astype(str).map(captions.of_groups(layout))
    if plot.x:
        points["_line"] = _line_names(points.assign(group=methods), varied, plot.x)
    else:
        by_method = layout.tuned and len(layout.problem_frame) > 1
        learners = points["learner"].astype(str).map(captions.in_layout(layout))
        points["_line"] = _curve_names(points, methods if by_method else learners, panels)
        for name in (name for name in questions if points[name].nunique(dropna=False) > 1):
            said = {value: splits.caption(name, value) for value in points[name].dropna().unique()}
            own = points[name].astype(object).map(said).fillna(splits.caption(name, None))
            points["_line"] += ", " + own
    if "source" in points:  # some sources differ in nothing that has a column
        place = list({"_line", *plot.columns, *panels})
        shared = points.groupby(place, dropna=False)["source"].transform("nunique") > 1
        points.loc[shared, "_line"] += " on " + points["source"].astype(str)[shared]
    return points, varied


def _rivals(result: Analysis, plot: MetricsPlot, keys: Sequence[str]) -> list[list[int]]:
    """The settings that compete for each point."""
    drawn = set(splits.only_groups(result.layout.learner_frame, plot.groups).index)
    return [rows for rows in tuning.alike(result.layout, ["group", *keys]) if rows[0] in drawn]


def _at_best(
    ranked: Analysis, groups: Sequence[Sequence[int]], by_source: bool
) -> pd.DataFrame | None:
    """Each group's best, on held-out runs. None if there is nothing to choose, or no fair way."""
    layout = ranked.layout
    if layout.tuned or layout.resampled or all(len(rows) == 1 for rows in groups):
        return None
    try:
        choices = ranked.choices(groups, by_source=by_source)
    except Unrankable:
        return None
    table = ranked.held_out_means(choices, "source" if by_source else "_problem")
    table = table.set_axis(_Y, axis=1).reset_index()
    return (layout.with_problems(table) if by_source else table).set_index("learner")


def _searched(
    result: Analysis, chosen: Sequence[str], keys: Sequence[str], x: str
) -> dict[str, str]:
    """For each group, the parameters that are chosen anew for each point of its lines."""
    layout = result.layout
    varied: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for rows in tuning.alike(layout, ["group", *(key for key in keys if key != x)]):
        own = [layout.learners[row] for row in rows]
        # An inner plugin that lacks a parameter has no cell for it, which is no choice.
        cells = {name: {each[name] for each in own if name in each} for name in chosen}
        names = [name for name in chosen if len(cells[name]) > 1]
        varied[own[0]["group"]].update(dict.fromkeys(map(captions.of_parameter, names)))
    return {group: ", ".join(names) for group, names in varied.items() if names}


def _curve_names(
    points: pd.DataFrame, learners: "pd.Series[Any]", panels: Sequence[str]
) -> "pd.Series[str]":
    names = learners.astype(str)
    if "source" in points and not any(name.startswith("source") for name in panels):
        return names + " on " + points["source"].astype(str)
    if "problem" in points and "source" not in points and "problem" not in panels:
        return names + " on " + points["problem"].astype(str)
    return names


def _line_names(points: pd.DataFrame, varied: Sequence[str], x: str) -> "pd.Series[str]":
    """Points join into a line when they differ only in x."""
    names: pd.Series[Any] = pd.Series("", points.index)
    for group, rows in points.groupby("group"):
        shown = [name for name in varied if rows[name].nunique(dropna=False) > 1]
        best = rows["_best"].iloc[0]
        settings = rows[shown].to_dict("records") if shown else [{}] * len(rows)
        names.loc[rows.index] = [
            captions.of_settings(str(group), {str(k): v for k, v in setting.items() if pd.notna(v)})
            + (f", best {best}" if best else "")
            for setting in settings
        ]
    is_level = points[x].isna()
    return names.mask(
        is_level & names.isin(names[~is_level]), names + f", no {captions.of_parameter(x)}"
    )
