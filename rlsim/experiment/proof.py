"""Workers prove themselves by playing trial runs, which the caller plays too."""

import functools
import pickle
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rlsim import loop
from rlsim.experiment import comparison, fingerprint
from rlsim.experiment.definition import Experiment
from rlsim.loop import Plan
from rlsim.results.parts import Job, Part


class Unfit(Exception):
    """Why some workers cannot be used."""


class Trial(NamedTuple):
    """A run, and where the global generators stand as it starts, since a plugin may use them."""

    job: Job
    numpy_state: Any
    python_state: Any

    @classmethod
    def starting_now(cls, job: Job) -> Self:
        return cls(job, np.random.get_state(legacy=False), random.getstate())  # noqa: NPY002

    @classmethod
    def fresh(cls, job: Job) -> Self:
        return cls(job, np.random.RandomState().get_state(), random.Random().getstate())

    def play(self, plan: Plan, tick: Callable[[float], None] = lambda _: None) -> Part:
        before = self.starting_now(self.job)
        self._set_generators()
        try:
            return Part.of(*self.job, loop.play(plan, self.job[1], tick))
        finally:
            before._set_generators()

    def _set_generators(self) -> None:
        np.random.set_state(self.numpy_state)  # noqa: NPY002
        random.setstate(self.python_state)


class Evidence(NamedTuple):
    """A worker's play of one trial."""

    part: Part
    code: str
    """The digest of the plan, as the worker has it."""


class Sent(NamedTuple):
    """What the caller knows of the plans that it sent."""

    code: dict[int, str]
    """The digest of each trial's plan, by source."""
    whole: bool
    """No plugin's code was left for the workers to import."""
    generators: list[tuple[Any, bytes]]
    """The random generators in the plans, each with its pickle at the time."""
    tolerance: float


class Proof:
    """The caller's side: its own plays of the trials."""

    def __init__(self, experiment: Experiment, trials: Sequence[Trial]) -> None:
        self._plans, self.trials = experiment.plans, trials
        self.played: dict[Job, Part] = {}
        self._noise = comparison.Noise()
        self._independent: set[Job] = set()

    def verify(self, evidence: Sequence[Evidence], sent: Sent) -> None:
        for trial, (part, code) in zip(self.trials, evidence, strict=True):
            ours, plan = self.played[trial.job], self._plans[trial.job[0]]
            found = comparison.differences(ours, part, sent.tolerance)
            if found := self._noise.unexplained(found, ours, functools.partial(trial.play, plan)):
                table, column = min(each[:2] for each in found)
                run = trial.job[1]
                raise Unfit(f"a worker gets another {column!r} in the {table} of run {run}")
            self._verify_independent(trial, plan, sent)
            # What does not repeat proves nothing, and a module imported anew may differ anywhere.
            if (self._noise.is_random or not sent.whole) and code != sent.code[trial.job[0]]:
                raise Unfit("a worker has other code or values than this process")

    def _verify_independent(self, trial: Trial, plan: Plan, sent: Sent) -> None:
        """If one run leaves something behind for the next, every worker would start it anew."""
        if trial.job in self._independent:
            return
        drawn = any(pickle.dumps(generator) != state for generator, state in sent.generators)
        if drawn or fingerprint.of_plan(plan) != sent.code[trial.job[0]]:
            self._noise.measure(self.played[trial.job], functools.partial(trial.play, plan))
            if self._noise.is_random:
                raise Unfit("the runs share a random generator or other state that changes")
        self._independent.add(trial.job)
