"""What controllers act in."""

import contextlib
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from typing import TypeAlias, TypeVar

import attrs
import numpy as np
from numpy.typing import ArrayLike

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.streams.labelled import Numbering
from rlsim.streams.pairs import for_control

Outcome: TypeAlias = tuple[int, float, bool, bool]
"""The next state, the reward, and whether the step terminated or was truncated."""

_ROOMS = [1024 * 8**k for k in range(5)]
_FLAGS = (False, True)
_T = TypeVar("_T")


class Environment:
    """One setting's own copy of a world, for one run. States are labels, and actions indices."""

    def reset(self) -> Hashable:
        """Start an episode, and return its first state."""
        raise NotImplementedError(f"{type(self).__name__} must define reset(self)")

    def step(self, action: int) -> tuple[Hashable, float, bool, bool]:
        """Return the next state, the reward, `terminated` and `truncated`."""
        raise NotImplementedError(f"{type(self).__name__} must define step(self, action)")

    def actions_available(self) -> ArrayLike | None:
        """A flag for each action: whether the present state has it. None stands for them all."""
        return None

    def in_use(self) -> AbstractContextManager[object]:
        """A context that is held round each stretch of steps."""
        return contextlib.nullcontext()

    def close(self) -> None:
        """Called once, when the run is over or has failed."""


class Indexed:
    """An environment as the loop sees it. Its states are indices."""

    def reset(self) -> int:
        raise NotImplementedError

    def step(self, state: int, action: int) -> Outcome:
        raise NotImplementedError


class _OutOfRoom(Exception):
    """More states have been found than the tables have rows."""


class Numbered(Indexed):
    """An `Environment`, with indices for its labels. `restrict` hears of each state's actions."""

    def __init__(
        self, environment: Environment, problem: Problem, restrict: Callable[[int, ArrayLike], None]
    ) -> None:
        self._environment, self._problem, self._restrict = environment, problem, restrict
        self._numbering = Numbering(None if has_room(problem) else problem.states)

    def reset(self) -> int:
        state = self._index(self._environment.reset())
        if (flags := self._environment.actions_available()) is not None:
            self._restrict(state, flags)
        return state

    def step(self, state: int, action: int) -> Outcome:
        match outcome := self._environment.step(action):
            case label, reward, terminated, truncated if (
                terminated in _FLAGS and truncated in _FLAGS
            ):
                pass
            case _:
                raise InputError(
                    f"{type(self._environment).__name__}.step must return the next state, the "
                    f"reward, terminated and truncated, the last two as flags; not {outcome!r:.80}"
                )
        after = state if terminated and not self._numbering.knows(label) else self._index(label)
        terminated = terminated or self._problem.terminal[after]
        flags = None if terminated else self._environment.actions_available()
        if flags is not None and (not truncated or np.any(flags)):  # none need follow a cut
            self._restrict(after, flags)
        return after, float(reward), bool(terminated), bool(truncated)

    def hide_spare_rows(self) -> None:
        """The frames leave out what is terminal."""
        for each in (self._problem, self._problem.entries) if self._numbering.found else ():
            each.terminal[:] = ~each.reachable

    def _index(self, label: Hashable) -> int:
        known, index = len(self._numbering.found), self._numbering.index(label)
        if len(self._numbering.found) > known:
            if index == len(self._problem.states):
                raise _OutOfRoom
            for each in (self._problem, self._problem.entries):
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
