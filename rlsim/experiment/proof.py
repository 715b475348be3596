"""Workers prove themselves by playing trial runs, which the caller plays too."""

import pickle
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from rlsim import loop
from rlsim.experiment import comparison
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
    by_value: bool
    generators: list[tuple[Any, bytes]]
    """The random generators in the plans, each with its pickle at the time."""
    tolerance: float


class Proof:
    """The caller's side: its own plays of the trials."""

    def __init__(self, experiment: Experiment, trials: Sequence[Trial]) -> None:
        self._plans, self.trials = experiment.plans, trials
        self.played: dict[Job, Part] = {}
        self._noise = comparison.Noise()

    def verify(self, evidence: Sequence[Evidence], sent: Sent) -> None:
        for trial, (part, code) in zip(self.trials, evidence, strict=True):
            self._verify_results(trial, part, sent)
            # What does not repeat proves nothing, and a module imported anew may differ anywhere.
            if (self._is_random or not sent.by_value) and code != sent.code[trial.job[0]]:
                raise Unfit("a worker has other code or values than this process")

    @property
    def _is_random(self) -> bool:
        return self._noise.stream or bool(self._noise.learners)

    def _verify_results(self, trial: Trial, theirs: Part, sent: Sent) -> None:
        ours = self.played[trial.job]

        def replay() -> Part:
            return trial.play(self._plans[trial.job[0]])

        found = comparison.differences(ours, theirs, sent.tolerance)
        if found := self._noise.unexplained(found, ours, replay):
            table, column = min(each[:2] for each in found)
            raise Unfit(f"a worker gets another {column!r} in the {table} of run {trial.job[1]}")
        if any(pickle.dumps(generator) != state for generator, state in sent.generators):
            self._noise.measure(ours, replay)
            if self._is_random:
                raise Unfit(
                    "all runs share a random generator, whose draws each worker would repeat"
                )
            sent.generators.clear()  # each run seeds them
