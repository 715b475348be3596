"""What controllers act in."""

import contextlib
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import Any, TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from rlsim.compiler.marking import trusted
from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.streams.labelled import Numbering
from rlsim.streams.pairs import for_control

Outcome: TypeAlias = tuple[int, float, bool, bool]
"""The next state, the reward, and whether the step terminated or was truncated."""

BAD_OUTCOME = (
    "step must return the next state, the reward, terminated and truncated, the last two as flags"
)
_ROOMS = [1024 * 8**k for k in range(5)]
_FLAGS = (False, True)
_T = TypeVar("_T")


class Environment:
    """The base class of worlds that controllers act in. States are labels, and actions indices.

    A source names it in `control_problem`, and each setting gets a new one for each run. The
    manual's guide to control has an example, and `rlsim.Problem` takes it as `environment`.

    The problem may list its `states`. If `step` ever truncates, give the problem a `time_limit` or
    `irregular_cuts`. With `rlsim.compiled`, an environment runs about as fast as a model.

    Continuous states:
        If the problem's `states` are an `rlsim.Box`, each state is a flat array of finite numbers,
        or None at an end. An environment that gives arrays needs no box, but its features then need
        `low` and `high`. Learners that evaluate a policy can use it too. `rlsim new
        continuous-source NAME` starts one.

        To finish a probe's return, rlsim goes on past the problem's `time_limit`, whatever `step`
        says. It does not if the problem has `irregular_cuts`. A fixed policy's steps are drawn in
        batches, so with a budget of episodes some are taken past the run's end and then dropped.
    """

    can_be_compiled = True

    def reset(self) -> Any:
        """Start an episode, and return its first state."""
        raise NotImplementedError(f"{type(self).__name__} must define reset(self)")

    def step(self, action: int) -> tuple[Any, float, bool, bool]:
        """Take an action, and return the next state, the reward, `terminated` and `truncated`."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, action)")

    def start_at(self, state: Floats) -> None:
        """Optionally start an episode in this continuous state, so that probes have true values.

        The state must tell all that decides the future. `reset` has been called just before.
        """
        raise NotImplementedError

    def actions_available(self) -> ArrayLike | None:
        """Optionally return a flag for each action, to say which ones the present state has.

        By default a state has every action, unless the problem's `model` says otherwise. A state
        must have the same flags on every visit. A controller sees them from its first visit on.
        """
        return None

    def in_use(self) -> AbstractContextManager[object]:
        """Optionally return a context manager, which rlsim holds while it takes steps."""
        return contextlib.nullcontext()

    def close(self) -> None:
        """Called once, when the run is over or has failed, unless its process is killed.

        That befalls the other worker processes when one run fails.
        """


class Indexed:
    """An environment as the loop sees it. Its states are indices."""

    def reset(self) -> int:
        raise NotImplementedError

    def step(self, state: int, action: int) -> Outcome:
        raise NotImplementedError


def checked_outcome(environment: Environment, outcome: Any) -> Any:
    match outcome:
        case _, _, terminated, truncated if terminated in _FLAGS and truncated in _FLAGS:
            return outcome
    raise InputError(f"{type(environment).__name__}.{BAD_OUTCOME}; not {outcome!r:.80}")


class _OutOfRoom(Exception):
    """More states have been found than the tables have rows."""


class Numbered(Indexed):
    """An `Environment`, with indices for its labels. `restrict` hears of each state's actions."""

    def __init__(
        self, environment: Environment, problem: Problem, restrict: Callable[[int, ArrayLike], None]
    ) -> None:
        self.environment, self.problem, self.restrict = environment, problem, restrict
        self._numbering = Numbering(None if has_room(problem) else problem.states)

    @trusted
    def reset(self) -> int:
        state = self.index(self.environment.reset(), False)
        flags = self.environment.actions_available()
        if flags is not None:
            self.restrict(state, flags)
        return state

    @trusted
    def step(self, state: int, action: int) -> Outcome:
        outcome = checked_outcome(self.environment, self.environment.step(action))
        label, reward, terminated, truncated = outcome
        after = self.index(label, terminated)
        after = state if after < 0 else after
        terminated = terminated or self.problem.terminal[after]
        if not terminated:
            flags = self.environment.actions_available()
            if flags is not None and (not truncated or np.any(flags)):  # none need follow a cut
                self.restrict(after, flags)
        return after, float(reward), bool(terminated), bool(truncated)

    @property
    def n_found(self) -> int:
        return len(self._numbering.found)

    def hide_spare_rows(self) -> None:
        """The frames leave out what is terminal."""
        for each in (self.problem, self.problem.entries) if self._numbering.found else ():
            each.terminal[:] = ~each.reachable

    def index(self, label: Hashable, is_an_end: bool) -> int:
        """An end need not be a state, and is -1 if it is none so far."""
        if is_an_end and not self._numbering.knows(label):
            return -1
        known, index = len(self._numbering.found), self._numbering.index(label)
        if len(self._numbering.found) > known:
            if index == len(self.problem.states):
                raise _OutOfRoom
            for each in (self.problem, self.problem.entries):
                each.states.labels[index] = label
                each.reachable.reshape(len(each.states.labels), -1)[index] = True
        return index


def with_room_for_states(problem: Problem, play: Callable[[Problem], _T]) -> _T:
    """Where states are found as they come, `play` gets a problem with spare ones.

    A controller's arrays cannot be grown for it, so a run that fills them is played again.
    """
    if len(problem.states):
        return play(problem)
    for room in _ROOMS:
        nowhere = np.zeros(room, bool)
        masks = {"terminal": nowhere, "reachable": nowhere, "start": nowhere}
        spare = attrs.evolve(problem, states=States([None] * room), **masks)  # type: ignore[arg-type]
        with contextlib.suppress(_OutOfRoom):
            return play(for_control(spare))
    raise InputError(f"a run has met over {_ROOMS[-1]:,} states; make them coarser")


def has_room(problem: Problem) -> bool:
    """Before a run: whether its states are spare ones, to be named as they are found."""
    return problem.states[0] is problem.states[-1] is None
