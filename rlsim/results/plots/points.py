"""The points of a plot of metrics, and the lines that they join into."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.errors import InputError
from rlsim.results import statistics, tuning
from rlsim.results.analysis import Analysis, row_keys
from rlsim.results.plots import style
from rlsim.results.plots.options import MetricsPlot
from rlsim.specs.identity import label_for

_ACROSS_RUNS = ("bias2", "variance", "mse")
_Y = ["_y", "_y_low", "_y_high"]


def of(result: Analysis, plot: MetricsPlot, metric: str) -> pd.DataFrame:
    """The columns `_y`, `_y_low`, `_y_high` and `_line`, beside those that describe each point."""
    layout = result.layout
    of_learners, of_sources = layout.split(plot.columns)
    keys, metrics = row_keys(bool(of_sources)), result.numbered("metrics")
    ranked, kept = result.ranked_by(metric, plot.over, plot.highest), layout.parameters
    if metric in _ACROSS_RUNS and metric not in metrics:
        if plot.x is None:
            raise InputError(f"{metric} is of the final tables; give a parameter as x")
        y = statistics.bias_and_variance(result.final_tables(), keys)[metric]
        table = pd.DataFrame({"_y": y, "_y_low": np.nan, "_y_high": np.nan})
    elif plot.x is None:
        statistics.checked_metric(metrics, metric)
        scores = statistics.counting_divergence(metrics, layout.highest)
        table = result.means(scores, [*keys, layout.unit], metric).set_axis(_Y, axis=1)
    elif (best := _at_best(ranked, plot, ["group", *of_learners], bool(of_sources))) is not None:
        table, kept = best, [name for name in kept if name in of_learners]
    else:
        statistics.checked_metric(metrics, metric)
        table = ranked.means(ranked.run_scores(ranked.criterion.over), keys, metric)
        table = table.set_axis(_Y, axis=1)
    table = table.reset_index()
    points = layout.widen(table, groups=True).join(table.filter(regex="^_(y|tuned)"))
    points = style.only_groups(points, plot.groups).reset_index(drop=True)
    apart = ["problem"] if layout.has_several_problems and not of_sources else []
    described = [*kept, *(layout.source_frame.columns[1:] if of_sources else apart)]
    varied = [name for name in described if name not in (plot.x, plot.panel)]
    if plot.x:
        names = _line_names(points, varied, plot.x)
    else:
        by_method = layout.tuned and layout.has_several_problems
        names = _curve_names(points, "group" if by_method else "learner", plot.panel)
    points["_line"] = names
    if "source" in points:  # some sources differ in nothing that has a column
        place = list({"_line", *plot.columns})
        shared = points.groupby(place, dropna=False)["source"].transform("nunique") > 1
        points.loc[shared, "_line"] += " on " + points["source"].astype(str)[shared]
    points.attrs["varied"] = varied
    return points


def _at_best(
    ranked: Analysis, plot: MetricsPlot, keys: Sequence[str], by_source: bool
) -> pd.DataFrame | None:
    """Each point at the best of the settings that share its `keys`, on the held-out runs.

    None if there is nothing to choose, or no fair way to.
    """
    layout, (metric, _) = ranked.layout, ranked.criterion
    drawn = set(style.only_groups(layout.learner_frame, plot.groups).index)
    groups = [rows for rows in tuning.alike(layout, keys) if rows[0] in drawn]
    if layout.tuned or layout.resampled or all(len(rows) == 1 for rows in groups):
        return None
    everywhere = dict(ranked.units(by_source=by_source))
    if min(units.shape[1] for units in everywhere.values()) < 2:
        return None
    tables = {}
    for key, units in everywhere.items():
        choice = tuning.choose(units, groups, ranked.is_highest_best)
        tables[key] = statistics.with_interval(choice.held_out, metric, 0.95, False)
    table = pd.concat(tables, names=["source" if by_source else "_problem"]).set_axis(_Y, axis=1)
    table = table.reset_index()
    searched: dict[str, dict[str, None]] = {}
    for rows in groups:
        own = [layout.learners[row] for row in rows]
        varied = [name for name in layout.parameters if len({each.get(name) for each in own}) > 1]
        searched.setdefault(own[0]["group"], {}).update(dict.fromkeys(varied))
    table["_tuned"] = [
        ", ".join(searched[layout.learners[row]["group"]]) for row in table["learner"]
    ]
    return (layout.with_problems(table) if by_source else table).set_index("learner")


def _curve_names(points: pd.DataFrame, naming: str, panel: str | None) -> "pd.Series[str]":
    names = points[naming].astype(str)
    if "source" in points and not (panel or "").startswith("source"):
        return names + " on " + points["source"].astype(str)
    if "problem" in points and "source" not in points and panel != "problem":
        return names + " on " + points["problem"].astype(str)
    return names


def _line_names(points: pd.DataFrame, varied: Sequence[str], x: str) -> "pd.Series[str]":
    """Points join into a line when they differ only in x."""
    names: pd.Series[Any] = pd.Series("", points.index)
    for group, rows in points.groupby("group"):
        shown = [name for name in varied if rows[name].nunique(dropna=False) > 1]
        settings = rows[shown].to_dict("records") if shown else [{}] * len(rows)
        names.loc[rows.index] = [
            label_for(str(group), {str(k): v for k, v in setting.items() if pd.notna(v)})
            for setting in settings
        ]
    if "_tuned" in points:
        names += (", best " + points["_tuned"]).where(points["_tuned"] != "", "")
    is_level = points[x].isna()
    return names.mask(is_level & names.isin(names[~is_level]), names + f", no {x}")
