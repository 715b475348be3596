"""The base class of sources that replay a fixed set of episodes."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import attrs
import pandas as pd

from rlsim.core.arrays import sums
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem, Task, gamma_for
from rlsim.mdp.policies import refuse_uncovered
from rlsim.offline.discounted import DiscountedRecording
from rlsim.offline.recording import Recording
from rlsim.offline.support import MOST_UNSEEN, Cause, refuse_impossible_ratios
from rlsim.plugin import Source
from rlsim.specs.sweeps import as_source


@attrs.define(slots=False, kw_only=True)
class RecordedSource(Source):
    """The base class for a source of fixed episodes. A subclass defines `recording`.

    It then works with `rlsim.estimate`, `rlsim.estimate_return`, `rlsim.fit_model` and
    `rlsim.cross_validate`. `rlsim.run` plays the episodes to any learners, in order, and refuses
    `runs` above 1 unless `resample` is set. A run under another policy needs the logged actions'
    probabilities.

    In a run, a step with no `next_state` borrows one from a step with the same state, and if
    possible the same action. Failing that it stays put, and the states that depend on it get no
    value. Nor do states that depend on actions that the log lacks.
    """

    resample: bool = False
    """Make each run a bootstrap sample of the episodes or groups, so that runs give intervals."""

    def recording(self, task: Task) -> Recording:
        """The episodes, as an `rlsim.Recording`. Anyone may call this.

        If `task.policy` is given, set the recording's `policy`. If the logged probabilities are
        then unknown, return `recording.with_counted_ratios()`.
        """
        raise NotImplementedError(f"{type(self).__name__} must define recording(self, task)")

    def problem(self, task: Task) -> Problem:
        recording = self.recording(task)
        if recording.counted:
            raise InputError(
                "to replay a log under another policy, give it a probability column, or give "
                "behaviour; rlsim.estimate and rlsim.estimate_return need neither"
            )
        problem = recording.problem(task.gamma, resample=self.resample)
        policy, behaviour, actions = recording.policy, recording.behaviour, recording.actions
        if not (policy is None or behaviour is None or actions is None):
            refuse_uncovered(policy, behaviour, problem.reachable, recording.states, actions)
        has_gaps = "rho" in recording.columns or recording.has_dead_ends
        return _with_gaps(problem, recording) if has_gaps else problem


def as_recorded(given: Any, reading: Mapping[str, Any]) -> RecordedSource:
    """A DataFrame or a path is a log, whose parameters are in `reading`."""
    if isinstance(given, pd.DataFrame):
        given = {"name": "log", "data": given, **reading}
    elif isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file_name(given)):
        given = {"name": "log", "path": given, **reading}
    elif reading:
        raise InputError(
            f"unknown parameter {next(iter(reading))!r}; those of a log go to rlsim.source, or "
            "with a DataFrame or a path in its place"
        )
    found = as_source(given)
    if not isinstance(found, RecordedSource):
        raise InputError("this is for recorded data, such as a log; use rlsim.run or rlsim.solve")
    return found


def discounted(
    source: RecordedSource, gamma: float | None, policy: Any, behaviour: Any
) -> DiscountedRecording:
    """The source's episodes, in an order that no estimate can depend on."""
    discount = gamma_for(source, gamma)
    task = Task(gamma=discount, policy=policy, behaviour=behaviour)
    recording = source.recording(task).sorted_by_content()
    refuse_impossible_ratios(recording)
    return DiscountedRecording(recording, discount)


def _is_file_name(text: str) -> bool:
    """A plugin's name has no dot or slash, unless it is `module:Class`."""
    return Path(text).exists() or ("." in text and not text.rpartition(":")[2].isidentifier())


def _with_gaps(problem: Problem, recording: Recording) -> Problem:
    """The problem, knowing which values lean on actions or destinations that were never logged."""
    data, n_states = DiscountedRecording(recording, problem.gamma), len(recording.states)
    shares = data.support("steps").shares
    unseen = shares[Cause.UNLOGGED] + shares[Cause.DEAD_END] + shares[Cause.STAYING]
    by_action = None
    if recording.actions is not None:
        pair, shape = recording.pairs, (n_states, len(recording.actions))
        ahead = (data.steps.discount * unseen[data.steps.after])[: len(pair)]
        by_action = (sums(pair, ahead - MOST_UNSEEN, shape[0] * shape[1]) > 0).reshape(shape)
    return attrs.evolve(
        problem, unsupported=unseen[:n_states] > MOST_UNSEEN, unsupported_actions=by_action
    )
