"""The learners that `estimate` and `cross_validate` are given, and the data they work from."""

import functools
from collections.abc import Sequence
from typing import Any, Self

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints
from rlsim.core.errors import InputError, checked_count
from rlsim.core.problem import Problem, Task
from rlsim.experiment import control
from rlsim.experiment.definition import rows_of_learners
from rlsim.offline.discounted import DISCOUNT, DiscountedRecording, Form
from rlsim.offline.recording import Recording
from rlsim.plugin import Learner, Source
from rlsim.running import run
from rlsim.specs.questions import Question
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs, learner
from rlsim.storage.layout import Layout

_ORDER_FREE: dict[tuple[str, str], Form] = {
    ("batch-td", ""): "steps",
    ("mc", "every"): "returns",
    ("mc", "first"): "first returns",
}


@attrs.define(slots=False, kw_only=True)
class _RecordingSource(Source):
    episodes: Recording
    resample: bool

    def problem(self, task: Task) -> Problem:
        lending = self.episodes.extras.get(DISCOUNT, 1.0)  # as in the equations
        return self.episodes.problem(task.gamma, resample=self.resample, lending=lending)


@attrs.frozen(slots=False, eq=False)
class LearnersOnData:
    data: DiscountedRecording
    learners: Sequence[Spec[Learner]]
    seed: int

    @classmethod
    def of(cls, data: DiscountedRecording, learners: Any, seed: int) -> Self:
        return cls(data, as_learners(learners), checked_count("seed", seed))

    @functools.cached_property
    def layout(self) -> Layout:
        return Layout(rows_of_learners(self.learners), [], "episode", False)

    @functools.cached_property
    def forms(self) -> list[Form | None]:
        """For each learner, the equations that stand in for it, or None if it must be replayed."""
        return [_order_free_form(spec) for spec in self.learners]

    def on(self, episodes: Ints) -> Self:
        return attrs.evolve(self, data=self.data.of(episodes))

    def tables(self) -> Floats:
        """Shaped [learner, state]. A replayed learner has NaN where it has learned nothing."""
        n_states = len(self.data.recording.states)
        replayed = iter(self.replayed()[0] if None in self.forms else ())
        return np.array(
            [
                self.data.support(form).equations.values[:n_states] if form else next(replayed)
                for form in self.forms
            ]
        )

    def replayed(self, resamples: int = 0, block: int = 0, workers: Any = None) -> Floats:
        """Shaped [run, learner, state], for the learners that have no order-free form.

        They hear the episodes in a random order, since a log is often sorted by outcome.
        """
        recording = self.data.recording
        rng = np.random.default_rng([self.seed, bool(resamples), block])
        source = _RecordingSource(
            episodes=recording.select(rng.permutation(len(recording.groups))),
            resample=resamples > 0,
        )
        specs = [spec for spec, form in zip(self.learners, self.forms, strict=True) if not form]
        result = run(
            source,
            specs,
            gamma=self.data.gamma,
            questions=self._question_of_the_discount,
            every=2**62,  # no checkpoint but the last
            runs=resamples or 1,
            seed=int(rng.integers(2**31)),
            workers=workers,
            progress=False,
        )
        values, shape = result.frames.numbered("values"), (-1, len(specs), len(recording.states))
        # A learner that diverged to NaN must not pass for one that has no value.
        diverged = result.frames.numbered("metrics")["diverged"].to_numpy().repeat(shape[2])
        learned = values["value"].mask(diverged, np.inf)
        return learned.where(values["_scored"] & (values["visits"] > 0)).to_numpy().reshape(shape)

    @property
    def _question_of_the_discount(self) -> Question | None:
        """A stream's discount can vary only under a question."""
        data = self.data
        if data.entering is None:
            return Question(gamma=DISCOUNT) if DISCOUNT in data.recording.extras else None
        by_label = zip(data.recording.states.labels.tolist(), data.entering.tolist(), strict=True)
        return Question(gamma=dict(by_label))


def as_learners(given: Any) -> Sequence[Spec[Learner]]:
    if given is None:
        given = [learner("mc", weighting="weighted", label="mc"), "batch-td"]
    if not (specs := as_specs(given, Learner)):
        raise InputError("at least one learner is needed")
    control.refuse(specs, "recorded data")
    return specs


def _order_free_form(spec: Spec[Learner]) -> Form | None:
    """`batch-td`, and `mc` as a plain or weighted mean, are the solutions of equations."""
    given = {name: value for name, value in spec.given.items() if value is not None}
    if given.pop("weighting", "weighted") != "weighted" or set(given) - {"visit"}:
        return None
    return _ORDER_FREE.get((spec.name, spec.parameters.get("visit", "")))
