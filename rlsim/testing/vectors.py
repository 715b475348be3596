"""Continuous states for the checks: finite problems in that form, and walks among any."""

import contextlib
from typing import Any, NamedTuple

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.box import Box
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.engine.walk import Walk
from rlsim.experiment.probing import Probing, with_probes
from rlsim.streams.environments import Environment, Indexed
from rlsim.streams.following import Cuts
from rlsim.streams.history import Histories

N_PARTS = (2, 1, 3, 4, 5, 6, 8)
"""The lengths of observation that a plugin is offered, in turn."""


class _Placed(Environment):
    def __init__(self, world: Indexed, vectors: Floats) -> None:
        self.world, self.vectors, self.state = world, vectors, 0

    def reset(self) -> Any:
        self.state = self.world.reset()
        return self.vectors[self.state]

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        self.state, reward, terminated, truncated = self.world.step(self.state, action)
        return self.vectors[self.state], reward, terminated, truncated


def placed(problem: Problem, n_parts: int) -> Problem:
    """A model's problem for control, with a vector for each state. Those are the probes too.

    One part is the state's number. More lie on a circle, so that none is much like another.
    """
    n, make = len(problem.states), problem.environment
    assert make is not None
    vectors, box = np.arange(n, dtype=float)[:, None], Box(0, n)
    if n_parts > 1:
        vectors = np.cos(2 * np.pi * vectors / max(n, 3) + np.pi * np.arange(n_parts) / n_parts)
        box = Box([-1] * n_parts, [1] * n_parts)
    continuous = Problem(
        environment=lambda rng: _Placed(make(rng), vectors),
        states=box,
        actions=problem.actions,
        gamma=problem.gamma,
        time_limit=problem.time_limit,
    )
    return probed_at(continuous, vectors)


def probed_at(problem: Problem, vectors: Floats) -> Problem:
    """With no true values, whose rollouts might never end."""
    return with_probes(problem, Probing(probes=vectors, is_control=True))


class Walked(NamedTuple):
    steps: Transitions
    before: Floats
    """The observation that each step leaves."""
    after: Floats


def walk(
    problem: Problem,
    seed: Any,
    length: int,
    *,
    compiled: bool = False,
    starts: Floats | None = None,
) -> Walked:
    """The steps of a continuous problem's policy. With `starts`, it takes one from each in turn."""
    history, cuts = Histories(problem, compiled).new(), None if starts is None else Cuts(at=1)
    seen, rng = history.observations, np.random.default_rng(seed)
    with contextlib.closing(Walk(problem, history, rng, cuts, starts)) as walking:
        pieces = [(x, seen[x.state], seen[x.next_state]) for x in walking.batches(length)]
    batches, before, after = zip(*pieces, strict=True)
    return Walked(Transitions.join(batches), np.vstack(before), np.vstack(after))
