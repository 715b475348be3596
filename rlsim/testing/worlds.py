"""Checks of the environment of a source whose states are continuous."""

import contextlib

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.problem import Problem
from rlsim.plugin import Source
from rlsim.specs.spec import Spec
from rlsim.streams.environments import Environment
from rlsim.streams.observed import new_environment
from rlsim.testing.drawing import at_random, default_problem
from rlsim.testing.vectors import Walked, walk
from rlsim.testing.verdicts import Fault, NotApplicable, expect_same, shown

_STEPS = 2000
_STRAYS = 0.05
"""This share of the observations may lie anywhere."""
_SINGLE_PRECISION = 1e-5


def box(spec: Spec[Source]) -> None:
    """Its observations lie in or near its Box."""
    problem = default_problem(spec)
    bounds = problem.states.box
    assert bounds is not None
    if not np.isfinite(width := bounds.high - bounds.low).any():
        raise NotApplicable("its states have no bounds")
    seen = walk(problem, 0, _STEPS).before
    are_far = (seen < bounds.low - width / 2) | (seen > bounds.high + width / 2)
    for part in np.flatnonzero(are_far.mean(axis=0) > _STRAYS)[:1]:
        raise Fault(
            f"its default policy's actions, for {_STEPS} steps",
            f"{bounds.names[part]} to lie from {bounds.low[part]:g} to {bounds.high[part]:g}",
            f"values from {seen[:, part].min():.4g} to {seen[:, part].max():.4g}",
            "the Box does not describe the observations, and features are spread between its "
            "bounds; check those, the order of the parts, and any clipping or wrapping",
        )


def start_at(spec: Spec[Source]) -> None:
    """An episode goes on from `start_at` as it does from a visit to that state."""
    problem = at_random(default_problem(spec))
    if not _can_start_anywhere(problem):
        raise NotApplicable("its environment has no start_at")
    walked = walk(problem, 0, _STEPS)
    visit, first, second = _outcomes(walked), *(_restarted(problem, walked, i) for i in (1, 2))
    start = np.column_stack([walked.before, np.zeros((_STEPS, 2))])
    slack = _SINGLE_PRECISION * np.abs(visit).max(axis=0)
    assert problem.states.box is not None
    names = [*problem.states.box.names, "the reward", "terminated"]
    # If all is well, the three are draws of one thing, so neither of a pair is oftener the nearer.
    for one, other, point in ((visit, second, first), (visit, first, start)):
        lead = np.abs(one - point) - np.abs(other - point)
        more, fewer = (lead > slack).sum(axis=0), (lead < -slack).sum(axis=0)
        for k in np.flatnonzero(np.abs(more - fewer) > 6 * np.sqrt(more + fewer))[:1]:
            i = np.abs(visit - first)[:, k].argmax()
            raise Fault(
                f"{_STEPS} states that it had visited, each with the action that was taken there",
                "the steps after start_at to be like those after the visits",
                f"{names[k]} = {first[i, k]:.4g} in place of {visit[i, k]:.4g}, after action "
                f"{walked.steps.action[i]} in {shown(walked.before[i])}, and many more that differ",
                "start_at does not restore all that decides the future, so true values would be "
                "wrong; set every part, or remove start_at if the observation hides some",
            )


def compare(spec: Spec[Source], cause: str) -> None:
    """A policy that cannot be compiled keeps the environment in Python, so chance acts too."""
    own = default_problem(spec)
    for problem in (at_random(own), own):
        starts = walk(problem, 0, _STEPS).before if _can_start_anywhere(problem) else None
        for each in (None,) if starts is None else (None, starts):
            plain, fast = (
                _outcomes(walk(problem, 0, _STEPS, compiled=compiled, starts=each))
                for compiled in (False, True)
            )
            # A chaotic world magnifies rounding, so only the first step that strays can be judged.
            first = np.isclose(plain, fast, rtol=1e-12, atol=1e-12).all(axis=1).argmin()
            fed = "the same actions, to its environment and to the compiled form of that"
            expect_same(plain[first], fast[first], fed, cause)


def environment_class(problem: Problem) -> type[Environment]:
    with contextlib.closing(new_environment(problem, np.random.default_rng(0))) as world:
        return type(world)


def _can_start_anywhere(problem: Problem) -> bool:
    return environment_class(problem).start_at is not Environment.start_at


def _outcomes(walked: Walked) -> Floats:
    return np.column_stack([walked.after, walked.steps.reward, walked.steps.terminated])


def _restarted(problem: Problem, walked: Walked, seed: int) -> Floats:
    """The outcomes of the same actions, each taken after `start_at`."""
    world, rows = new_environment(problem, np.random.default_rng(seed)), []
    with contextlib.closing(world), world.in_use():
        for state, action in zip(walked.before, walked.steps.action.tolist(), strict=True):
            world.reset()
            world.start_at(state.copy())
            after, reward, terminated, _ = world.step(action)
            rows.append([*np.ravel(state if after is None else after), reward, terminated])
    return np.array(rows, float)
