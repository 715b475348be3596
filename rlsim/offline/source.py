"""The base class of sources that replay a fixed set of episodes."""

import functools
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
from rlsim.offline.rewriting import rewritten
from rlsim.offline.support import MOST_UNSEEN, Cause, refuse_impossible_ratios
from rlsim.plugin import Source
from rlsim.specs.questions import Question, is_sweep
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

    All of a run's questions share its stream. So they share those borrowed states, which are
    weighted by the run's policy, and the actions that `predict="q"` draws after cuts. A
    borrowed state takes no account of its step's cell in a column of discounts. If such a column
    depends on the next state, give the discounts by state, or use `rlsim.estimate`.
    """

    resample: bool = False
    """Make each run a bootstrap sample of the episodes or groups, so that runs give intervals."""

    @property
    def logged_gamma(self) -> float | None:
        """The discount that the data seems to give every step, if any.

        Where each question has a discount of its own, `recording` is asked for this one.
        """
        return None

    def recording(self, task: Task) -> Recording:
        """The episodes, as an `rlsim.Recording`. Anyone may call this.

        If `task.policy` is given, set the recording's `policy`. If the logged probabilities are
        then unknown, return `recording.with_counted_ratios()`. Put the columns that
        `task.columns` names in its `extras`.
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
        if "rho" not in recording.columns and not recording.has_dead_ends:
            return problem
        assert problem.logged is not None
        gaps = functools.partial(_gaps, recording)
        logged = problem.logged._replace(gaps=gaps)
        return attrs.evolve(problem, logged=logged, **gaps(Question(), problem.gamma))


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
        raise InputError(
            "this is for recorded data, such as a log; use rlsim.run, or rlsim.solve if the source "
            "has a model"
        )
    return found


def discounted(
    source: RecordedSource, gamma: float | None, policy: Any, behaviour: Any
) -> DiscountedRecording:
    """The source's episodes at one discount."""
    if is_sweep("gamma", gamma):
        raise InputError(
            "gamma must be one number here, so make a call for each; rlsim.estimate takes a list"
        )
    discount = gamma_for(source, gamma)
    task = Task(gamma=discount, policy=policy, behaviour=behaviour)
    return in_order(rewritten(source.recording(task), Question(), discount))


def in_order(data: DiscountedRecording) -> DiscountedRecording:
    """Checked, and in an order that no estimate can depend on."""
    recording = data.recording.sorted_by_content()
    refuse_impossible_ratios(recording)
    return attrs.evolve(data, recording=recording)


def _is_file_name(text: str) -> bool:
    """A plugin's name has no dot or slash, unless it is `module:Class`."""
    return Path(text).exists() or ("." in text and not text.rpartition(":")[2].isidentifier())


def _gaps(recording: Recording, question: Question, gamma: float) -> dict[str, Any]:
    """Which of a question's values lean on actions or destinations that were never logged."""
    played = recording.with_destinations() if callable(question.reward) else recording
    data = rewritten(recording, question, gamma, played.destinations)
    shares, n_states = data.support("steps").shares, len(recording.states)
    unseen = shares[Cause.UNLOGGED] + shares[Cause.DEAD_END] + shares[Cause.STAYING]
    by_action = None
    if recording.actions is not None:
        pair, shape = recording.pairs, (n_states, len(recording.actions))
        ahead = (data.steps.discount * unseen[data.steps.after])[: len(pair)]
        by_action = (sums(pair, ahead - MOST_UNSEEN, shape[0] * shape[1]) > 0).reshape(shape)
    return {"unsupported": unseen[:n_states] > MOST_UNSEEN, "unsupported_actions": by_action}
