"""Which estimated values get an interval, and what each interval has to span."""

import functools
from typing import Any

import attrs
import numpy as np
from tqdm import tqdm

from rlsim.core.arrays import Array, Floats, Ints
from rlsim.experiment.progress import progress_bar
from rlsim.offline import resampling
from rlsim.offline.discounted import Form
from rlsim.offline.estimators import LearnersOnData
from rlsim.offline.quantiles import LowQuantile, block_sizes
from rlsim.offline.unseen import UnseenOutcome

_FEWEST_RESAMPLES, _MOST_REPLAYS, MOST_RESAMPLES = 100, 400, 2000
_WORK = 400_000_000
"""Rows times resamples. A state costs as much as 20 rows."""
FEWEST_GROUPS = 5
"""For an interval. The range of fewer is too likely to miss their mean."""


def no_spread(groups: Ints, in_log: int, returns: Floats, resamples: int) -> Array:
    """For values seen in so many `groups`, why each can have no interval, or else empty text."""
    least, most = returns.min(), returns.max()
    reasons = {
        f"the log has fewer than {FEWEST_GROUPS} episodes or groups": in_log < FEWEST_GROUPS,
        "it was seen in only one episode or group": groups < 2,
        "every return in the log is the same": most - least <= 1e-9 * max(-least, most),
        "one resample shows no spread": resamples == 1,
    }
    texts = np.full(len(groups), "", object)
    for reason, applies in reasons.items():
        texts[(texts == "") & applies] = reason
    return texts


@attrs.frozen(slots=False, eq=False)
class Intervals:
    estimators: LearnersOnData
    resamples: int | None
    tail: float
    workers: Any
    progress: bool | None

    @property
    def count(self) -> int:
        """The resamples asked for, or by default as many as take a few seconds."""
        if self.resamples is not None:
            return self.resamples
        steps = self.estimators.data.steps
        most = _MOST_REPLAYS if None in self.estimators.forms else MOST_RESAMPLES
        return min(max(_WORK // (len(steps.node) + 20 * steps.n_states), _FEWEST_RESAMPLES), most)

    @functools.cached_property
    def unseen(self) -> UnseenOutcome:
        return UnseenOutcome.of(self.estimators.data)

    def lacking(self, form: Form) -> Array:
        """For each state, why it can have no interval, or else empty text."""
        equations = self.estimators.data.support(form).equations
        groups = (equations.masses > 0).sum(axis=1)[: equations.targets.n_states]
        extremes = np.append(self.unseen.least, self.unseen.most)
        reasons = no_spread(groups, equations.targets.n_groups, extremes, self.count)
        return np.where(reasons == "", "", "no interval: " + reasons)

    def bounds(self, values: Floats) -> Floats:
        """The low bounds and the high, each shaped [learner, state].

        Resamples cannot show a bias: a replayed learner's toward its start, or that of returns
        whose heaviest weights were never drawn. Those intervals take in batch TD's as well.
        """
        forms = self.estimators.forms
        replayed = np.array([form is None for form in forms])
        biased = replayed | self.estimators.data.recording.off_policy
        needed: list[Form] = ["steps"] if biased.any() else []
        needed += filter(None, forms)
        total = self.count * (len(set(needed)) + (None in forms))
        with progress_bar(total, "resamples", self.progress) as bar:
            by_form = {form: self._of_equations(form, bar) for form in dict.fromkeys(needed)}
            found = np.stack([by_form[form or "steps"] for form in forms], axis=1)
            if replayed.any():
                found[:, replayed] = self._of_replays(values[replayed], bar)
        low, high = np.fmin(found[0], values), np.fmax(found[1], values)
        if biased.any():
            low[biased] = np.fmin(low[biased], by_form["steps"][0])
            high[biased] = np.fmax(high[biased], by_form["steps"][1])
        return np.array([low, high])

    def _of_equations(self, form: Form, bar: "tqdm[Any]") -> Floats:
        support, unseen = self.estimators.data.support(form), self.unseen
        low, high = resampling.bounds(
            support.equations, unseen, self.count, self.tail, self.estimators.seed, bar.update
        )
        widened = np.array([low + support.doubt(unseen.least), high + support.doubt(unseen.most)])
        return widened[:, : support.equations.targets.n_states]

    def _of_replays(self, values: Floats, bar: "tqdm[Any]") -> Floats:
        lows, highs = (LowQuantile(values.size, self.count, self.tail) for _ in range(2))
        for block, size in enumerate(block_sizes(self.count, 8 * values.size)):
            samples = self.estimators.replayed(size, block, self.workers).reshape(size, -1)
            lows.add(samples)
            highs.add(-samples)
            bar.update(size)
        found = np.array([lows.bound(values.ravel()), -highs.bound(-values.ravel())])
        return found.reshape(2, *values.shape)
