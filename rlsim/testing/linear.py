"""Checks of linear learners beyond one-hot features, and beyond finite states."""

from contextlib import AbstractContextManager
from typing import Any
from unittest import mock

import attrs
import numpy as np
from numba.core.registry import CPUDispatcher

from rlsim.compiler import kernels
from rlsim.compiler.marking import compiled
from rlsim.core.arrays import Floats, Ints
from rlsim.core.errors import InputError
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Features, Learner, LinearLearner
from rlsim.specs import registry
from rlsim.specs.copying import own_copy, set_state
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import one_set_of_features
from rlsim.testing import controlling
from rlsim.testing.converging import is_near
from rlsim.testing.samples import Sample
from rlsim.testing.tasks import FINITE, varied_for
from rlsim.testing.teaching import PATIENCE, teach
from rlsim.testing.vectors import walk
from rlsim.testing.verdicts import Fault, NotApplicable, Refused, contrasted, same, shown

_MIXED = np.array(
    [
        [0.0, -0.7, 0.0, 0.2, 0.0, 0.4],
        [0.3, 0.0, -0.6, 0.0, 0.0, -0.5],
        [-0.8, 0.2, 0.0, 0.0, 0.0, -0.3],
        [0.0, 0.3, -0.2, -0.7, 0.0, 0.4],
        [0.5, 0.5, 0.5, 0.5, 0.0, 0.5],
    ]
)
"""Of both signs, shared between states, and able to express any values. One is always 0."""
_SPARSE_WIDTH = 64
_ONE_HOT_ONLY = (
    "it takes the features for one-hot or binary; a value is weights @ features[state], "
    "and each weight moves in proportion to its feature"
)
_STATES_ARE_VISITS = (
    "no two visits share a number there, so a state is only for self.features[state], and not to "
    "compare or to index a table by"
)


def with_features(spec: Spec[Learner], features: Any) -> Spec[Learner]:
    """A linear learner with its own features and weights set aside, since they fit other states."""
    if not isinstance(spec.prototype, LinearLearner):
        return spec
    changes = {"features": features and one_set_of_features(features), "initial_weights": None}
    prototype = own_copy(spec.prototype)
    set_state(prototype, changes)
    given = {name: value for name, value in spec.given.items() if name not in changes}
    return attrs.evolve(spec, prototype=prototype, given=given)


def mixed(state: int) -> Floats:
    """Features for the states of `Sample`."""
    row: Floats = _MIXED[state]
    return row


def _sparse(state: int) -> Floats:
    """The same among so many zeros that compiled code visits only those that are on."""
    row = np.zeros(_SPARSE_WIDTH)
    row[3::12] = _MIXED[state]
    return row


@compiled
@attrs.define(slots=False, kw_only=True)
class _TwoOn(Features):
    """Of a state's number: one feature of its own, and one that it shares."""

    n_features: int = _SPARSE_WIDTH

    def indices(self, observation: Floats) -> Ints:
        state = int(observation[0])
        return np.array([state, self.n_features - 1 - state % 2])


def with_shared_features(spec: Spec[Learner]) -> list[Spec[Learner]]:
    """With dense ones, and with sparse. They are 0 or 1 for a controller that refuses others."""
    if not isinstance(spec.prototype, LinearLearner):
        return [spec]
    specs = [with_features(spec, each) for each in (mixed, _sparse)]
    if isinstance(spec.prototype, Controller):
        try:
            teach(specs[0], varied_for(spec).taken_by(specs[0]))
        except (InputError, Refused):
            return [with_features(spec, each) for each in (_TwoOn(n_features=8), _TwoOn())]
    return specs


def features(spec: Spec[Learner]) -> None:
    """It learns through any features, and not just one-hot ones."""
    if isinstance(spec.prototype, Controller):
        _acts_through_features(spec)
        return
    one_hot, spec = spec, with_features(spec, mixed)
    _ignores_the_numbering(spec, Sample(300).taken_by(spec))
    for episodes in (3000, 3000 * PATIENCE):
        run = Sample(episodes).taken_by(spec)
        truth, lesson = run.problem.true_values, teach(spec, run)
        assert truth is not None
        if is_near(lesson, truth):
            return
    assert truth is not None
    if not is_near(teach(one_hot, Sample(3000).taken_by(one_hot)), truth):
        raise NotApplicable("it misses the truth with one-hot features too; fix convergence first")
    raise Fault(
        f"{run.budget.total:,} {run.budget.unit}s of a four-state problem, with six features "
        "of both signs that can express its values",
        f"values near {shown(truth[lesson.scored])}",
        shown(lesson.settled[lesson.scored]),
        _ONE_HOT_ONLY,
    )


def _acts_through_features(spec: Spec[Learner]) -> None:
    shared, _ = with_shared_features(spec)
    try:
        controlling.improvement(shared)
    except Fault as fault:
        fed = f"{fault.fed}, with features that states share"
        raise Fault(fed, fault.expected, fault.got, _ONE_HOT_ONLY) from None


def continuous(spec: Spec[Learner]) -> None:
    """It learns among continuous states what it learns among finite ones with those features."""
    spec = with_features(spec, _TwoOn())
    task = varied_for(spec)
    try:
        run = task.taken_by(spec, n_parts=1)
        finite = _same_steps(task.taken_by(spec, [run.gamma], FINITE), run)
        expected = teach(spec, finite).history
        with _checked_indices():
            found = teach(spec, run).history
        if same(expected, found):
            expected, found = (teach(spec, each, compiled=True).history for each in (finite, run))
        if same(expected, found):
            return
        got = f"other values: {contrasted(expected[-1, 0], found[-1, 0])}"
    except Refused as refusal:
        raise NotApplicable(f"it refuses the continuous task: {refusal.reason}") from None
    except Exception as error:
        got = f"{type(error).__name__}: {error}".partition("\n")[0]
    if not isinstance(spec.prototype, Controller):  # which never promised to serve them
        raise NotApplicable(
            f"use it only on finite states. Continuous ones gave {got}; {_STATES_ARE_VISITS}"
        )
    raise Fault(
        "one task with finite states, and then with continuous ones that have the same features",
        "the same values both times",
        got,
        f"{_STATES_ARE_VISITS}. To serve only finite states, raise rlsim.InputError in accept if "
        "run.problem.is_continuous",
    )


def _same_steps(finite: Run, continuous: Run) -> Run:
    """A controller's are the same already, since it acts by the same random numbers."""
    if finite.is_control:
        return finite
    steps, before, after = walk(continuous.problem, continuous.seed_sequence(0), 2000)
    steps = steps.replace(state=before[:, 0].astype(int), next_state=after[:, 0].astype(int))
    return attrs.evolve(finite, problem=attrs.evolve(finite.problem, stream=lambda _: [steps]))


def _checked_indices() -> AbstractContextManager[object]:
    """Run the user's kernels as Python, since one that indexed by a state would crash us."""
    call = CPUDispatcher.__call__

    def interpreted(kernel: Any, *arguments: Any, **keywords: Any) -> Any:
        if registry.is_built_in(kernel.__module__):
            return call(kernel, *arguments, **keywords)
        return kernels.interpreted(kernel.py_func)(*arguments, **keywords)

    return mock.patch.object(CPUDispatcher, "__call__", interpreted)


def _ignores_the_numbering(spec: Spec[Learner], run: Run) -> None:
    reordered = with_features(spec, lambda state: _MIXED[state, ::-1])
    reseeded = attrs.evolve(run, seed=1)  # the same stream, with another `self.rng`
    plain, other = teach(spec, run).final, teach(reordered, run).final
    if same(plain, teach(spec, reseeded).final) and not np.allclose(
        plain, other, rtol=1e-6, atol=1e-6
    ):
        raise Fault(
            "one stream, with the features in one order and then in the reverse",
            "the same values both times",
            contrasted(plain, other),
            "it indexes weights or a trace by the state; those have an entry for each feature",
        )
