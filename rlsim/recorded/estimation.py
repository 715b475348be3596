"""Values with intervals, and held-out scores, where there is data but no truth."""

from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.arrays import Array, Floats
from rlsim.errors import InputError
from rlsim.experiment.running import run
from rlsim.kernels import kernel
from rlsim.problem import Task, checked_gamma
from rlsim.recorded.recording import RecordedSource, Recording
from rlsim.results import statistics
from rlsim.results.result import Result
from rlsim.specs import as_source, learner


@attrs.define(slots=False, kw_only=True)
class _Replay(RecordedSource):
    episodes: Recording

    def recording(self, task: Task) -> Recording:
        return self.episodes


@attrs.frozen
class _Study:
    recording: Recording
    learners: Any
    gamma: float

    @classmethod
    def of(cls, source: Any, learners: Any, gamma: float | None, policy: Any) -> "_Study":
        found = as_source(source)
        if not isinstance(found, RecordedSource):
            raise InputError("this is for recorded data, such as a log; use rlsim.run")
        discount = checked_gamma(found.default_gamma if gamma is None else gamma)
        recording = found.recording(Task(gamma=discount, policy=policy))
        if learners is None:
            learners = [learner("mc", weighting="weighted", label="mc"), "batch-td"]
        # One order for any order of the rows, with cuts last: they lean on the other episodes.
        return cls(
            recording.select(np.lexsort((recording.ranks, recording.cut))), learners, discount
        )

    def learn(self, recording: Recording, resamples: int = 0, **keywords: Any) -> Result:
        source = _Replay(episodes=recording, resample=resamples > 0)
        once = 2**62  # no checkpoint but the last
        return run(
            source, self.learners, gamma=self.gamma, every=once, runs=resamples or 1, **keywords
        )

    def tables(self, result: Result) -> Floats:
        """Shaped [run, learner, state]."""
        shape = -1, len(result.layout.learners), len(self.recording.states)
        return result.numbered("values")["value"].to_numpy().reshape(shape)


def estimate(
    source: Any,
    learners: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    resamples: int = 400,
    confidence: float = 0.95,
    seed: int = 0,
    workers: Any = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """A row for each learner and state: `visits`, `value`, `value_low` and `value_high`.

    The learners are `mc` and `batch-td` by default. The value is learned from all the data, and
    the interval from `resamples` bootstrap samples of whole episodes or groups. A state seen in
    only one of those gets no interval, and one that is never left gets no value.
    """
    if not (isinstance(resamples, int) and resamples >= 0):
        raise InputError(f"resamples must be a whole number from 0 up, not {resamples!r}")
    study = _Study.of(source, learners, gamma, policy)
    recording = study.recording
    result = study.learn(recording, seed=seed, progress=False)
    low = high = np.full(len(result.values), np.nan)
    if resamples and len(np.unique(recording.groups)) > 1:
        samples = study.learn(recording, resamples, seed=seed, workers=workers, progress=progress)
        by_row = study.tables(samples).reshape(resamples, -1).T
        _, low, high = statistics.interval(by_row, confidence, resampled=True)
        groups = pd.Series(recording.groups.repeat(np.diff(recording.bounds)))
        spread = groups.groupby(recording.columns["state"]).agg(["min", "max"])
        varied = np.isin(
            np.arange(len(recording.states)), spread.index[spread["min"] < spread["max"]]
        )
        low, high = (np.where(np.resize(varied, len(low)), bound, np.nan) for bound in (low, high))
    shown = ["learner", "state", *recording.states.parts, "visits", "value"]
    return result.values[shown].assign(value_low=low, value_high=high)


def cross_validate(
    source: Any,
    learners: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    folds: int = 5,
    confidence: float = 0.95,
    seed: int = 0,
) -> pd.DataFrame:
    """A row for each learner: its `mse` against the returns of held-out episodes.

    Each group is held out once. `difference` is from the first learner, paired by group. Cut
    episodes have no return, and states unseen in training no value: `unscored` counts their steps.
    """
    study = _Study.of(source, learners, gamma, policy)
    recording = study.recording
    labels, group = np.unique(recording.groups, return_inverse=True)
    if not (isinstance(folds, int) and 2 <= folds <= len(labels)):
        raise InputError(
            f"folds must be from 2 to the {len(labels)} episodes or groups, not {folds}"
        )
    fold = np.random.default_rng(seed).permutation(len(labels)) % folds
    results = [
        study.learn(recording.select(np.flatnonzero(fold[group] != k)), seed=seed, progress=False)
        for k in range(folds)
    ]
    tables = np.concatenate([study.tables(result) for result in results])

    columns, step_group = recording.columns, group.repeat(np.diff(recording.bounds))
    state, step_fold = columns["state"], fold[step_group]
    rho = np.ones(len(state)) * columns.get("rho", 1.0)
    flags = columns["terminated"], columns["truncated"]
    returns, weights = _returns(columns["reward"], rho, *flags, study.gamma)
    seen = np.array([each.numbered("values")["visits"][: tables.shape[2]] > 0 for each in results])
    scored = ~np.isnan(returns) & seen[step_fold, state]
    mass = np.bincount(step_group, weights * scored, len(labels))
    if np.count_nonzero(mass) < 2:
        raise InputError("too few held-out episodes finish in states that the others visit")
    units = []
    for table in tables.transpose(1, 0, 2):
        errors = np.nan_to_num(
            (table[step_fold, state] - returns)[scored] ** 2, nan=np.inf, posinf=np.inf
        )
        sums = np.bincount(step_group[scored], weights[scored] * errors, len(labels))
        mse = sums.sum() / mass.sum()
        # Groups differ in size, so each stands for its influence on the overall mean.
        units.append(mse + (sums - mse * mass) / mass.mean() if mse < np.inf else mass + np.inf)
    by_group = pd.DataFrame(units).rename_axis("learner")
    table = statistics.with_interval(by_group, "mse", confidence, False)
    if len(by_group) > 1:
        table = table.join(statistics.paired(by_group, 0, confidence, False))
    table = table.assign(scored=scored.sum(), unscored=(~scored).sum())
    return results[0].layout.widen(table.reset_index())


@kernel
def _returns(
    reward: Floats, rho: Floats, terminated: Array, truncated: Array, gamma: float
) -> tuple[Floats, Floats]:
    """Each step's return, NaN if its episode is cut, and its importance weight."""
    returns, weights = np.empty(len(reward)), np.empty(len(reward))
    total, weight = 0.0, 1.0
    for t in range(len(reward) - 1, -1, -1):
        if terminated[t] or truncated[t]:
            total, weight = 0.0 if terminated[t] else np.nan, 1.0
        total, weight = reward[t] + gamma * total, rho[t] * weight
        returns[t], weights[t] = total, weight
    return returns, weights
