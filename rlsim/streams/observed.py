"""An environment whose states are vectors, with a number for each observation that it gives."""

import math
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.library.driving import shared
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Floats
from rlsim.core.box import Box
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.streams.environments import Environment, Indexed, Outcome, checked_outcome
from rlsim.streams.history import END, Always, History, Recent


def new_environment(problem: Problem, rng: np.random.Generator) -> Environment:
    assert problem.environment is not None
    environment = problem.environment(rng)
    if not isinstance(environment, Environment):
        raise InputError("a Problem's environment must make an rlsim.Environment")
    return environment


def with_any_box(problem: Problem) -> Problem:
    """A problem that lists no states is continuous if its environment gives a vector."""
    if problem.is_continuous or len(problem.states) or problem.environment is None:
        return problem
    environment = new_environment(problem, np.random.default_rng(0))
    try:
        with environment.in_use():
            first = environment.reset()
    finally:
        environment.close()
    has_floats = isinstance(first, tuple | list) and any(
        isinstance(each, float | np.floating) for each in first
    )
    if not (has_floats or isinstance(first, np.ndarray)):
        return problem
    endless = np.full(np.size(first), np.inf)
    return attrs.evolve(problem, states=Box(-endless, endless))


class Observed(Indexed):
    """It is compiled along with a marked environment."""

    def __init__(self, environment: Environment, problem: Problem, history: History) -> None:
        assert problem.actions is not None
        self.environment, self.name = environment, type(environment).__name__
        self.observations, self.count = history.observations, history.count
        self.steps, self.n_parts = np.zeros(1, int), history.observations.shape[1]
        self._shape = (self.n_parts,)
        every_action = Always(np.ones(len(problem.actions), bool), len(problem.states))
        self.masks: Recent | None = None
        self.has_masked = np.zeros(1, bool)
        if type(environment).actions_available is not Environment.actions_available:
            self.masks = Recent(every_action.of_probes().copy(), history.room, history.count)
            self.masks.rows[:] = True
        self.available = every_action if self.masks is None else self.masks

    @trusted
    def reset(self) -> int:
        return self._entered(self.environment.reset(), False, False)

    @trusted
    def start_at(self, observation: Floats) -> int:
        self.environment.reset()
        self.environment.start_at(observation.copy())
        return self._entered(observation, False, False)

    def step(self, state: int, action: int) -> Outcome:
        """Python's short cut for the usual outcome, which `_taken` would be slow to find sound."""
        outcome = self.environment.step(action)
        if type(outcome) is tuple and len(outcome) == 4:
            vector, reward, terminated, truncated = outcome
            if (
                type(terminated) is type(truncated) is bool
                and type(vector) is np.ndarray
                and vector.shape == self._shape
                and vector.dtype.kind == "f"
                and math.isfinite(sum(vector.tolist()))
            ):
                state, kept = self.count.item(), self.observations
                kept.rows[place := state & (kept.room - 1)] = vector
                self.count[0], self.steps[0] = state + 1, self.steps.item() + 1
                if self.masks is not None:
                    self._note_actions(self.masks, place, terminated, truncated)
                return state + END * terminated, float(reward), terminated, truncated
        return self._taken(state, outcome)

    @trusted
    def _taken(self, state: int, outcome: Any) -> Outcome:
        observation, reward, terminated, truncated = checked_outcome(self.environment, outcome)
        shared(self.steps)[0] += 1
        if observation is not None:
            state = self._entered(observation, bool(terminated), bool(truncated))
        elif not terminated:
            raise InputError(
                f"step {self.steps[0]} of {self.name}: the observation is None, yet the episode "
                "has not terminated"
            )
        return state + (END if terminated else 0), float(reward), bool(terminated), bool(truncated)

    @trusted
    def _entered(self, observation: Any, terminated: bool, truncated: bool) -> int:
        """A reset counts as part of the step before it."""
        vector, state = _as_vector(observation), int(self.count[0])
        if np.ndim(vector) > 1 or np.size(vector) != self.n_parts:
            raise InputError(
                f"step {self.steps[0]} of {self.name}: an observation must be a flat array of "
                f"{self.n_parts} numbers, and this has the wrong shape or type"
            )
        if not _is_finite(vector):
            raise InputError(
                f"step {self.steps[0]} of {self.name}: the observation holds NaN or an infinity"
            )
        place = state & (self.observations.room - 1)
        shared(self.observations.rows)[place] = vector
        shared(self.count)[0] = state + 1
        if self.masks is not None:
            self._note_actions(self.masks, place, terminated, truncated)
        return state

    @trusted
    def _note_actions(self, masks: Recent, place: int, terminated: bool, truncated: bool) -> None:
        """An end has them all, so that any max works. None need follow a cut."""
        flags = None if terminated else self.environment.actions_available()
        if flags is None and not self.has_masked[0]:  # every row is still true
            return
        mask, shared(self.has_masked)[0] = shared(masks.rows)[place], True
        if flags is None or (truncated and not np.any(flags)):
            mask[:] = True
        elif np.shape(flags) == np.shape(mask) and np.any(flags):
            mask[:] = np.asarray(flags, bool)
        else:
            raise InputError(
                f"step {self.steps[0]} of {self.name}: actions_available must flag which of the "
                f"{len(mask)} actions the state has, and it must have one at least"
            )


@replaces(Observed.step)
@trusted
def _step_in_a_kernel(world: Observed, state: int, action: int) -> Outcome:
    return world._taken(state, world.environment.step(action))


def _as_vector(observation: Any) -> Any:
    """Anything but numbers has the wrong shape."""
    try:
        vector = np.asarray(observation)
    except ValueError:
        return np.empty(0)
    return vector if vector.dtype.kind in "biuf" else np.empty(0)


def _is_finite(vector: Any) -> bool:
    """For a few numbers, this is several times as fast as NumPy."""
    return all(map(math.isfinite, vector.ravel().tolist()))


replaces(_as_vector)(trusted(lambda observation: np.asarray(observation, float)))
replaces(_is_finite)(trusted(lambda vector: np.all(np.isfinite(vector))))
