"""Refuses to rank learners whose scores are of different things."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError
from rlsim.results.averages import places_in_lessons
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces, places_of


class Unrankable(InputError):
    """Some learners cannot be ranked fairly, though each has its own score."""


def refuse_gaps(layout: Layout, problem: int, units: pd.DataFrame, metric: str) -> None:
    """From scores shaped [learner, unit]. A learner that has none at all is not ranked."""
    present = ~np.isnan(units.to_numpy(float))
    counts, n_units = present.sum(axis=1), present.any(axis=0).sum()
    if (lacking := np.flatnonzero((counts > 0) & (counts < n_units))).size:
        fewest = lacking[counts[lacking].argmin()]
        label = layout.learners[units.index[fewest]]["learner"]
        unit = "held-out " * layout.tuned + ("seeds" if layout.pooled[problem] else "runs")
        raise Unrankable(
            f"{label} has {metric} on {counts[fewest]} of the {n_units} {unit} of "
            f"{layout.problem_names[problem]} that its rivals have, so they cannot be ranked; run "
            "the whole study, or select learners, sources or runs that have no gaps"
        )


class ScoredStates:
    """Which learners' errors are over the same states."""

    def __init__(self, layout: Layout, pieces: Pieces) -> None:
        problems = layout.problem_numbers[pieces.jobs[:, 0]]
        self._layout, self._jobs = layout, pd.Series(problems).groupby(problems).indices
        self._sums = np.full((len(layout.learners), len(pieces.jobs)), np.nan)
        for values in pieces.of("values"):
            places = places_in_lessons(values)
            firsts = np.flatnonzero(places == 0)
            # A sum of random weights tells one set of states from another.
            weights = np.random.default_rng(0).integers(2**30, size=places.max(initial=0) + 1)
            sums = np.add.reduceat(weights[places] * values["_scored"], firsts)
            sources, runs, learners = (values[key][firsts] for key in OF_LESSON)
            self._sums[learners, places_of(pieces.jobs, sources, runs)] = sums

    def refuse_others(self, problem: int, rows: Sequence[int]) -> None:
        """Unless all these learners are scored as the first is, on the runs that they share."""
        sums = self._sums[:, self._jobs[problem]][list(rows)]
        for place in np.flatnonzero((np.abs(sums - sums[0]) > 0).any(axis=1))[:1]:
            one, other = (self._layout.learners[rows[each]]["learner"] for each in (place, 0))
            raise Unrankable(
                f"{one} and {other} are scored on different states, so their errors cannot be "
                'compared; run or select them apart, or give the source start="uniform"'
            )
