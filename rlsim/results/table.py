"""The table of methods by problems."""

import html
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats
from rlsim.core.columns import STUCK
from rlsim.core.errors import checked_count
from rlsim.results import fairness, sampling, scores, statistics, typeset
from rlsim.results.analysis import Analysis
from rlsim.results.flat import flattened
from rlsim.results.moments import Moments
from rlsim.results.scores import BEST, TIED, Score

_MOST_ACROSS, _MOST_DOWN = 8, 20
"""Of a printed table of questions."""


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
        if (printed := self._printed()) is None:
            return super().__repr__()
        spread, cut = printed
        return "\n".join(filter(None, (typeset.text(spread), scores.caption(spread, "*"), cut)))

    def _repr_html_(self) -> Any:
        if (printed := self._printed()) is None:
            return pd.DataFrame(self)._repr_html_()  # type: ignore[operator]
        spread, cut = printed
        said = html.escape(f"{scores.caption(spread)} {cut}".strip())
        return f"{typeset.html(spread)}<p><small>{said}</small></p>"

    def _printed(self) -> tuple[pd.DataFrame, str] | None:
        """The cells to show, and a sentence on any that are left out. None if it has no scores."""
        shown, cut = _within_a_screen(self) if self.attrs.get("questions") else (self, "")
        spread = scores.spread_out(flattened(shown))
        spread.attrs = self.attrs
        return (spread, cut) if scores.marked_columns(spread) else None


def _within_a_screen(table: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    table = scores.upright(table)
    rows, columns = map(sampling.spread, map(range, table.shape), (_MOST_DOWN, _MOST_ACROSS))
    counts = [
        f"{len(kept)} of the {len(axis):,} {axis.name or 'label'}s"
        for kept, axis in zip((rows, columns), table.axes, strict=True)
        if len(kept) < len(axis)
    ]
    said = f"This shows {' and '.join(counts)}; select others, or write the table to a file."
    return table.iloc[rows, columns], said if counts else ""


def of(ranked: Analysis, confidence: float) -> ScoreTable:
    layout, metric = ranked.layout, ranked.criterion.metric
    names = [learner[layout.naming_column] for learner in layout.learners]
    columns = {}
    for problem, units in ranked.units():
        fairness.refuse_gaps(layout, problem, units, metric)
        samples, resampled = units.to_numpy(float).T, ranked.is_resampled(problem)
        means, lows, highs = statistics.columns(
            Moments.of(samples), metric, ranked.described, confidence, samples, resampled
        ).values()
        marks = _marks(ranked, problem, units, means, confidence)
        cells = zip(units.index, means.tolist(), lows.tolist(), highs.tolist(), marks, strict=True)
        columns[problem] = {
            names[row]: Score(mean, low, high, mark)
            for row, mean, low, high, mark in cells
            if not np.isnan(mean)
        }
    # One that has no score, such as a controller that ended no episode, must not vanish for it.
    rivals = {names[row] for row in ranked.scorer.learners_with(metric)}.union(*columns.values())
    rows = [n for n in dict.fromkeys(names) if n in rivals or ranked.described.of_the_stream]
    across = (
        "question" if layout.question_columns and not layout.has_several_problems else "problem"
    )
    table = ScoreTable(
        [[column.get(name) for column in columns.values()] for name in rows],
        pd.Index(rows, name="method" if layout.tuned else "learner"),
        pd.Index([layout.problem_names[each] for each in columns], name=across),
        object,
    )
    if layout.question_columns:
        table.attrs["questions"] = True
    has_intervals = any(np.isfinite(s.low) for column in columns.values() for s in column.values())
    runs = ranked.run_scores(ranked.criterion.over)
    infinite = runs[np.isinf(runs[metric])].groupby("learner")["diverged"]
    table.attrs["diverged"] = bool(infinite.any().all())  # a blank is infinitely bad too
    direction = f"; {ranked.described.better} is better" if ranked.described.better else ""
    table.attrs["about"] = (
        f"{ranked.caption}{', on held-out runs' * layout.tuned}"
        f"{f', with {100 * confidence:g}% intervals' * has_intervals}{direction}."
    )
    if ranked.caveat:
        table.attrs["about"] += f" {ranked.caveat}"
    if lacking := [name for i, name in enumerate(layout.problem_names) if i not in columns]:
        listed = (
            ", ".join(lacking) if len(lacking) <= _MOST_ACROSS else f"{len(lacking):,} problems"
        )
        table.attrs["about"] += f" Left out, for want of {metric}: {listed}."
    if ranked.described.of_the_stream and layout.is_control and runs["diverged"].any():
        diverged = dict.fromkeys(names[row] for row in runs.loc[runs["diverged"], "learner"])
        table.attrs["about"] += (
            f" The values of {', '.join(diverged)} diverged in some runs, whose steps still count."
        )
    if STUCK in runs and runs[STUCK].any():
        stuck = dict.fromkeys(names[row] for row in runs["learner"][runs[STUCK]])
        table.attrs["about"] += f" Stuck in an episode that did not end: {', '.join(stuck)}."
    return table


def _marks(
    ranked: Analysis, problem: int, units: pd.DataFrame, means: Floats, confidence: float
) -> list[str]:
    """Bonferroni's correction leaves the truly best unmarked at most half as often as allowed."""
    scored = np.flatnonzero(~np.isnan(means))
    is_sound = ~np.isnan(means) & (means != ranked.described.worst)
    if not is_sound.any() or len(scored) < 2 or ranked.described.better is None:
        return [""] * len(means)
    sound = np.flatnonzero(is_sound)
    best = sound[means[sound].argmax() if ranked.is_highest_best else means[sound].argmin()]
    differences = ranked.differences(problem, units.take(scored), units.index[best], confidence)
    is_close = np.zeros(len(means), bool)
    is_close[scored[scored != best]] = ~differences["significant"].to_numpy()
    marks: list[str] = np.select(
        [means == means[best], is_close & is_sound], [BEST, TIED], ""
    ).tolist()
    return marks
