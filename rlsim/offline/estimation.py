"""Values with intervals, where there is data but no truth."""

from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.arrays import Mask
from rlsim.core.errors import InputError, checked_count
from rlsim.offline.discounted import Form
from rlsim.offline.estimators import LearnersOnData
from rlsim.offline.intervals import Intervals
from rlsim.offline.returns import markov
from rlsim.offline.returns.evidence import Evidence
from rlsim.offline.source import as_recorded, discounted
from rlsim.offline.support import Cause
from rlsim.results.statistics import risk
from rlsim.workers.runner import checked as checked_workers

_FIGURES = ("value", "value_low", "value_high")
_NOT_OPEN = (
    "no value: the ratios fall short, as if the policy's action was not open on some rows; if the "
    "states hold all that matters, give probability=False"
)


def estimate(
    source: Any,
    learners: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    behaviour: Any = None,
    resamples: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
    workers: Any = None,
    progress: bool | None = None,
    **reading: Any,
) -> pd.DataFrame:
    """A row for each learner and state: `visits`, `value`, `value_low`, `value_high` and `note`.

    The learners are `mc` and `batch-td` by default. The value is learned from all the data, and
    the interval from `resamples` resamples of whole episodes or groups: by default 2,000, or down
    to 100 in a large log. What the data cannot support is left blank, and `note` says why.
    A DataFrame or a path is read as a log, with any other keywords as the log's parameters.
    """
    resamples = None if resamples is None else checked_count("resamples", resamples)
    tail = risk(confidence) / 2
    data = discounted(as_recorded(source, reading), gamma, policy, behaviour)
    estimators, recording = LearnersOnData.of(data, learners, seed), data.recording
    n_states = len(recording.states)
    for part in {"learner", "visits", "note", *_FIGURES}.intersection(recording.states.parts):
        raise InputError(f"the states have a part {part!r}, and that column name is taken")

    values = estimators.tables()
    low, high = np.full((2, *values.shape), np.nan)
    # A replayed learner is believed no further than batch TD, which has no bias from its start.
    forms: list[Form] = [form or "steps" for form in estimators.forms]
    notes = np.array([data.support(form).reasons()[:n_states] for form in forms])
    notes[(notes == "") & np.isnan(values)] = "no value: this learner does not learn it"
    notes[(notes == "") & np.isinf(values)] = "no value: this learner diverged"
    if policy is not None and recording.unlogged is not None and not recording.unlogged.any():
        notes[notes == Cause.UNLOGGED.value] = _NOT_OPEN
    reason, refuted = _refuted(Evidence.of(data, policy, seed), forms)
    notes[(notes == "") & refuted] = f"no value: {reason}"
    values[notes != ""] = np.nan

    if resamples != 0:
        intervals = Intervals(estimators, resamples, tail, checked_workers(workers), progress)
        lacking = np.array([intervals.lacking(form) for form in forms])
        notes = np.where(notes == "", lacking, notes)
        if (notes == "").any():
            low, high = np.where(notes == "", intervals.bounds(values), np.nan)

    states = np.tile(np.arange(n_states), len(values))
    labels = estimators.layout.learner_frame["learner"].array
    return pd.DataFrame(
        {
            "learner": labels.take(np.arange(len(values)).repeat(n_states)),
            **recording.states.columns(states),
            "visits": np.bincount(recording.columns["state"], minlength=n_states)[states],
            **dict(zip(_FIGURES, map(np.ravel, (values, low, high)), strict=True)),
            "note": pd.array(notes.ravel(), "str"),
        }
    )


def _refuted(evidence: Evidence, forms: list[Form]) -> tuple[str, Mask]:
    """Why the model is wrong, if it is, and the values that fall with it."""
    data = evidence.logged
    recording, n = data.recording, len(data.recording.states)
    leaning = np.array([data.support(form).leaning[:n] for form in forms])
    if recording.off_policy:  # another policy may reach a state by other ways
        leaning |= np.bincount(recording.columns["state"], recording.ages, n) > 0
    reason = markov.Surprises.of(evidence).refutation if leaning.any() else ""
    return reason, leaning & bool(reason)
