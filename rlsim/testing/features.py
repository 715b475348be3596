"""The checks of a plugin that gives features."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.basis import Basis
from rlsim.core.box import Box
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transition
from rlsim.events import Run
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Features, LinearLearner
from rlsim.specs.features.matrices import basis_for
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import learner
from rlsim.streams.budget import Budget
from rlsim.streams.environments import Environment
from rlsim.testing.teaching import teach
from rlsim.testing.vectors import N_PARTS, probed_at
from rlsim.testing.verdicts import Fault, NotApplicable, expect_same

_GRID = [(row, column) for row in range(4) for column in range(3)]
_FINITE = [
    Problem(stream=lambda _: [], gamma=1.0, states=states)
    for states in (
        States(range(1, 20)),
        States.from_parts(["row", "column"], _GRID),
        States(["a", "b", "c", "d"]),
    )
]
_BOXES = [
    Box([-1.2, -0.07], [0.5, 0.07], ["position", "velocity"]),
    *(Box([0] * n, [1] * n) for n in N_PARTS),
]
_N_PROBES, _STEPS = 20, 300


def encodes(cls: type[Features]) -> bool:
    return cls.encode is not Features.encode or cls.indices is not Features.indices


def matrix(spec: Spec[Features]) -> None:
    """It gives each state a row of finite numbers."""
    problem, refusals = _first_accepted(spec, _FINITE)
    if problem:
        return
    if encodes(spec.plugin):
        problem, more = _first_accepted(spec, _in_boxes())
        if problem:
            raise NotApplicable(f"it serves only continuous states: {refusals[0]}")
        refusals = [more[0], *refusals]
    raise Fault(
        "vectors in a Box, then " * encodes(spec.plugin)
        + "the states 1 to 19, then a grid with the parts row and column, then letters",
        "a matrix for one of them",
        "; ".join(dict.fromkeys(refusals)),
        "return an array with a row for each state given; if it suits only one source's states, "
        'waive this check, with --waive "matrix=REASON"',
    )


def all_numbers(spec: Spec[Features]) -> Floats:
    """Its matrices for the first finite states and the first continuous ones that it accepts."""
    found = [_first_accepted(spec, samples)[0] for samples in (_FINITE, _in_boxes())]
    if not any(found):  # `matrix` has been waived
        raise NotApplicable("it refuses every sample of states")
    return np.concatenate([np.ravel(basis_for(spec, each).matrix) for each in found if each])


def encode(spec: Spec[Features]) -> None:
    """It answers throughout the Box, and the same whenever it is asked."""
    problem = _continuous_or_skip(spec)
    box, basis = problem.states.box, basis_for(spec, problem)
    assert box is not None
    asked = np.vstack([_drawn(box, 1, _STEPS), box.grid(2)])
    try:
        first, again = _answers(basis, asked), _answers(basis, asked[::-1])[::-1]
    except InputError as error:
        raise Fault(
            f"observations from {box.low} to {box.high}, with the corners",
            "features for each",
            str(error),
            "it mishandles some part of the Box; an observation may lie on a bound, or beyond it",
        ) from None
    cause = "it is random, or keeps something from one call to the next; do all that in prepare"
    fed = "some observations, and then the same in the reverse order"
    expect_same(first, again, fed, cause)
    fresh = _answers(basis_for(spec, problem), asked[::-1])[::-1]
    expect_same(first, fresh, f"{fed} to another copy", cause)


def probes(spec: Spec[Features]) -> None:
    """An observation's features do not depend on the probes."""
    problem = _continuous_or_skip(spec)
    box, usual = problem.states.box, problem.states.vectors
    assert box is not None
    other = probed_at(problem, _drawn(box, 2, 2 * _N_PROBES))
    expect_same(
        _answers(basis_for(spec, problem), usual),
        _answers(basis_for(spec, other), usual),
        "the same observations, after prepare was given one set of probes and then another",
        "among continuous states, states.vectors and states.labels are only the probes, which "
        "must affect no learner; take the bounds from states.box",
    )


def compare(spec: Spec[Features], cause: str) -> None:
    """They are compiled only among continuous states."""
    run = Run(problem=_continuous_or_skip(spec), budget=Budget("step", _STEPS, _STEPS))
    adder = learner(_Adder, features=spec)
    plain, fast = (teach(adder, run, compiled=each).returned for each in (False, True))
    for name in (name for name in plain if "'weight'" in name):
        fed = f"{_STEPS} observations, to the class and to its compiled form"
        expect_same(plain[name], fast[name], fed, cause)


class _Adder(LinearLearner):
    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        self.weights += transition.reward * self.features[transition.state]


class _Scattered(Environment):
    def __init__(self, box: Box, rng: np.random.Generator) -> None:
        self.box, self.rng = box, rng

    def reset(self) -> Any:
        return self.rng.uniform(self.box.low, self.box.high)

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        return self.reset(), self.rng.random(), False, False


def _in_boxes() -> Iterable[Problem]:
    for box in _BOXES:
        scattered: Any = {"environment": lambda rng, box=box: _Scattered(box, rng), "states": box}
        problem = Problem(**scattered, actions=[0], gamma=0.9, continuing=True)
        yield probed_at(problem, _drawn(box, 0, _N_PROBES))


def _drawn(box: Box, seed: int, count: int) -> Floats:
    return np.random.default_rng(seed).uniform(box.low, box.high, (count, len(box)))


def _answers(basis: Basis, observations: Floats) -> Floats:
    """The order of indices means nothing."""
    rows = basis.encoder.rows_of(observations)
    answers: Floats = rows.numbers if rows.indices is None else np.sort(rows.indices)
    return answers


def _continuous_or_skip(spec: Spec[Features]) -> Problem:
    problem, refusals = _first_accepted(spec, _in_boxes())
    if not problem:
        raise NotApplicable(f"it serves none of the sample Boxes: {refusals[0]}")
    return problem


def _first_accepted(
    spec: Spec[Features], problems: Iterable[Problem]
) -> tuple[Problem | None, list[str]]:
    """With the reasons against the earlier ones.

    An `encode` is often written for one length of observation, and simply fails on another.
    """
    refusals = []
    for problem in problems:
        try:
            basis_for(spec, problem)
        except InputError as refusal:
            refusals.append(str(refusal))
        except Exception as error:
            if spec.plugin.matrix is not Features.matrix and not problem.is_continuous:
                raise
            refusals.append(repr(error))
        else:
            return problem, refusals
    return None, refusals
