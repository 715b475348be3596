"""Refuses to rank learners whose scores are of different things."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from rlsim.core.arrays import Columns, stacked
from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError
from rlsim.results.averages import places_in_lessons
from rlsim.storage.layout import Layout


class Unrankable(InputError):
    """Some learners cannot be ranked fairly, though each has its own score."""


def refuse_gaps(layout: Layout, problem: int, units: pd.DataFrame, metric: str) -> None:
    """From scores shaped [learner, unit]. A learner that has none at all is not ranked."""
    present = units.notna()[units.notna().any(axis=1)]
    if (present.any() & ~present.all()).any():
        counts = present.sum(axis=1).sort_values(kind="stable")
        fewest = counts.index[0]
        unit = "held-out " * layout.tuned + ("seeds" if layout.pooled[problem] else "runs")
        raise Unrankable(
            f"{layout.learners[fewest]['learner']} has {metric} on {counts[fewest]} of the "
            f"{present.any().sum()} {unit} of {layout.problem_frame['problem'][problem]} that its "
            "rivals have, so they cannot be ranked; run the whole study, or select learners, "
            "sources or runs that have no gaps"
        )


class ScoredStates:
    """Which learners' errors are over the same states."""

    def __init__(self, layout: Layout, values: Iterable[Columns]) -> None:
        self._layout = layout
        totals = layout.with_problems(pd.DataFrame(stacked(list(map(_digests, values)))))
        self._sums = {
            problem: own.pivot(index="learner", columns=["source", "run"], values="total")
            for problem, own in totals.groupby("_problem")
        }

    def refuse_others(self, problem: int, rows: Sequence[int]) -> None:
        """Unless all these learners are scored as the first is, on the runs that they share."""
        sums = self._sums[problem].loc[list(rows)].to_numpy(float)
        for place in np.flatnonzero((np.abs(sums - sums[0]) > 0).any(axis=1))[:1]:
            one, other = (self._layout.learners[rows[each]]["learner"] for each in (place, 0))
            raise Unrankable(
                f"{one} and {other} are scored on different states, so their errors cannot be "
                'compared; run or select them apart, or give the source start="uniform"'
            )


def _digests(values: Columns) -> Columns:
    """For each lesson, a sum of random weights, which tells one set of states from another."""
    places = places_in_lessons(values)
    weights = np.random.default_rng(0).integers(2**30, size=places.max(initial=0) + 1)
    firsts = np.flatnonzero(places == 0)
    totals = np.add.reduceat(weights[places] * values["_scored"], firsts)
    return {key: values[key][firsts] for key in OF_LESSON} | {"total": totals}
