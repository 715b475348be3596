"""The table of methods by problems."""

import html
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.columns import STUCK
from rlsim.core.errors import checked_count
from rlsim.results import fairness, scores, statistics, typeset
from rlsim.results.analysis import Analysis
from rlsim.results.flat import flattened
from rlsim.results.scores import BEST, TIED, Score


class ScoreTable(pd.DataFrame):
    """A frame of `Score` cells, which shows their intervals and marks."""

    @property
    def _constructor(self) -> type["ScoreTable"]:
        return ScoreTable

    def round(self, decimals: Any = 0, *args: Any, **keywords: Any) -> Any:
        """Scores are shown to so many decimals, and keep their digits."""
        rounded = super().round(decimals, *args, **keywords).copy()
        rounded.attrs["decimals"] = checked_count("decimals", decimals)
        return rounded

    def __repr__(self) -> str:
        if (spread := self._spread_out()) is None:
            return super().__repr__()
        return f"{typeset.text(spread)}\n{scores.caption(spread, '*')}".rstrip()

    def _repr_html_(self) -> Any:
        if (spread := self._spread_out()) is None:
            return pd.DataFrame(self)._repr_html_()  # type: ignore[operator]
        return f"{typeset.html(spread)}<p><small>{html.escape(scores.caption(spread))}</small></p>"

    def _spread_out(self) -> pd.DataFrame | None:
        spread = scores.spread_out(flattened(self))
        spread.attrs = self.attrs
        return spread if scores.marked_columns(spread) else None


def of(ranked: Analysis, confidence: float) -> ScoreTable:
    layout, metric = ranked.layout, ranked.criterion.metric
    names = [learner[layout.naming_column] for learner in layout.learners]
    columns = {}
    for problem, units in ranked.units():
        fairness.refuse_gaps(layout, problem, units, metric)
        means = statistics.with_interval(
            units, metric, ranked.described, confidence, ranked.is_resampled(problem)
        )
        marks = _marks(ranked, problem, units, means[metric], confidence)
        columns[layout.problem_frame["problem"][problem]] = {
            names[row]: Score(mean, low, high, marks[row])
            for row, mean, low, high in means.itertuples()
            if not np.isnan(mean)
        }
    # One that has no score, such as a controller that ended no episode, must not vanish for it.
    rivals = {names[row] for row in ranked.scorer.learners_with(metric)}.union(*columns.values())
    rows = [n for n in dict.fromkeys(names) if n in rivals or ranked.described.of_the_stream]
    table = ScoreTable(
        [[column.get(name) for column in columns.values()] for name in rows],
        pd.Index(rows, name="method" if layout.tuned else "learner"),
        pd.Index(list(columns), name="problem"),
        object,
    )
    has_intervals = any(np.isfinite(s.low) for column in columns.values() for s in column.values())
    runs = ranked.run_scores(ranked.criterion.over)
    infinite = runs[np.isinf(runs[metric])].groupby("learner")["diverged"]
    table.attrs["diverged"] = bool(infinite.any().all())  # a blank is infinitely bad too
    direction = f"; {ranked.described.better} is better" if ranked.described.better else ""
    table.attrs["about"] = (
        f"{ranked.caption}{', on held-out runs' * layout.tuned}"
        f"{f', with {100 * confidence:g}% intervals' * has_intervals}{direction}."
    )
    if STUCK in runs and runs[STUCK].any():
        stuck = dict.fromkeys(names[row] for row in runs["learner"][runs[STUCK]])
        table.attrs["about"] += f" Stuck in an episode that did not end: {', '.join(stuck)}."
    return table


def _marks(
    ranked: Analysis,
    problem: int,
    units: pd.DataFrame,
    means: "pd.Series[float]",
    confidence: float,
) -> "pd.Series[str]":
    """Bonferroni's correction leaves the truly best unmarked at most half as often as allowed."""
    marks = pd.Series("", means.index)
    sound = means[means != ranked.described.worst].dropna()
    if sound.empty or means.count() < 2 or ranked.described.better is None:
        return marks
    best: Any = sound.idxmax() if ranked.is_highest_best else sound.idxmin()
    differences = ranked.differences(problem, units[means.notna()], best, confidence)
    close = differences[~differences["significant"] & differences.index.isin(sound.index)]
    marks[close.index] = TIED
    marks[[best, *sound.index[sound == sound[best]]]] = BEST
    return marks
