"""Continuous states, as learners see them: each is a number, by which to look up what was seen.

The numbers count a run's observations from `FIRST`, so none can index a table. Those from 0 are
the probes, and a terminal state's has `END` added. Only the latest observations are kept, so memory
does not grow with the steps.
"""

import re
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numba
import numpy as np

from rlsim.compiler.library.driving import is_array
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation.replacements import replaces
from rlsim.core import memory
from rlsim.core.arrays import Array, Ints, read_only
from rlsim.core.problem import Problem

FIRST, END = 2**30, 2**50
_FIRST_NUMBERS, _LEAST_ROOM, _MOST_FIRST_ROOM = 2**19, 2**10, 2**17
_NO_TABLE = (
    "on a source whose states are continuous, a state is no index into a table; it is only for "
    "self.features[state] and self.observations[state]. A value is weights @ features[state]"
)
_T = TypeVar("_T")
_Arithmetic: Any = np.lib.mixins.NDArrayOperatorsMixin


class Forgotten(Exception):
    """A plugin has asked for an observation that is no longer kept."""


class ByState(_Arithmetic):  # type: ignore[misc]
    """Is indexed by a state as a matrix would be. For any other use, it is the probes' matrix."""

    shape: tuple[int, int]
    __hash__ = object.__hash__

    def of_probes(self) -> Array:
        raise NotImplementedError

    def of_state(self, state: int) -> Array:
        """A read-only row, which is safe to keep."""
        raise NotImplementedError

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self.of_state(int(index))
        first, *others = index if isinstance(index, tuple) else (index,)
        states = np.asarray(first)
        if states.dtype.kind not in "iu":
            return self.of_probes()[index]
        if not states.ndim:
            return self.of_state(int(states))[*others]
        rows = self.of_states(states.ravel())
        return rows[np.arange(len(rows)).reshape(states.shape), *others]

    def of_states(self, states: Ints) -> Array:
        return np.array([self.of_state(each) for each in states.tolist()]).reshape(
            len(states), self.shape[1]
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.of_probes(), dtype, copy=copy)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        return getattr(self.of_probes(), name)


class Recent(ByState):
    """A row for each of the latest states. `count` holds the number that the next will get."""

    def __init__(self, probes: Array, room: int, count: Ints) -> None:
        self.probes, self.shape, self.count = probes, (len(probes), probes.shape[1]), count
        self.rows, self.room = np.empty((room, probes.shape[1]), probes.dtype), room

    def of_probes(self) -> Array:
        return self.probes

    @trusted
    def of_state(self, state: int) -> Array:
        row: Array = self.lent(state).copy()
        return read_only(row)

    def of_states(self, states: Ints) -> Array:
        if not len(states) or states.min() < FIRST:
            return super().of_states(states).astype(self.rows.dtype)
        states = states & (END - 1)
        for state in (states.min(), states.max()):
            self.lent(state)
        return self.rows.take(states & (self.room - 1), axis=0)

    @trusted
    def lent(self, state: int) -> Array:
        """A later state will overwrite it."""
        state -= END if state >= END else 0
        if FIRST <= state < self.count[0]:
            if self.count[0] - state > self.room:
                raise Forgotten
            row: Array = self.rows[state & (self.room - 1)]
        elif -self.shape[0] <= state < self.shape[0]:
            row = self.probes[state + (self.shape[0] if state < 0 else 0)]
        else:
            raise IndexError(f"{state} is neither a probe nor a state that the run has met")
        return row


class Always(ByState):
    """The same row for every state."""

    def __init__(self, row: Array, n_probes: int) -> None:
        self.rows, self.shape = read_only(row[None]), (n_probes, len(row))

    def of_probes(self) -> Array:
        return np.broadcast_to(self.rows, self.shape)

    def of_states(self, states: Ints) -> Array:
        return self.rows.repeat(len(states), axis=0)

    @trusted
    def of_state(self, state: int) -> Array:
        row: Array = self.rows[0]
        return row


@replaces(ByState.__getitem__)
@trusted
def _item_in_a_kernel(rows: Any, index: Any) -> Any:
    if not is_array(index):
        return rows.of_state(index)
    found = np.empty((len(index), rows.shape[1]))
    for i, state in enumerate(index):
        found[i] = rows.of_state(state)
    return found


class History:
    """What one run keeps of its latest `room` states."""

    def __init__(self, problem: Problem, room: int, compiled: bool) -> None:
        self.compiled = compiled
        assert problem.actions is not None
        probes, self.room, self.count = problem.states.vectors, room, np.full(1, FIRST)
        n_bytes = 8 * room * (probes.shape[1] + len(problem.actions))
        memory.refuse_oversize(n_bytes, "the observations that a plugin looks back at; keep fewer")
        self.observations = Recent(probes, room, self.count)
        unknown = np.full((len(probes), len(problem.actions)), np.nan)
        self.chances = None if problem.is_control else Recent(unknown, room, self.count)
        """The policy's, of each action."""
        self.features: dict[Hashable, Any] = {}
        """The run's learners share those that are the same."""


class Histories:
    """Makes each run's. A run that looks back too far is played again, and later ones keep more."""

    def __init__(self, problem: Problem, compiled: bool) -> None:
        self._problem, self._compiled = problem, compiled and not numba.config.DISABLE_JIT
        room = _FIRST_NUMBERS // max(len(problem.states.parts), 1)
        self._room = min(max(1 << room.bit_length() - 1, _LEAST_ROOM), _MOST_FIRST_ROOM)

    def new(self) -> History:
        return History(self._problem, self._room, self._compiled)

    def lend_to(self, play: Callable[[History | None], _T]) -> _T:
        """Finite states need none."""
        if not self._problem.is_continuous:
            return play(None)
        while True:
            try:
                return play(self.new())
            except Forgotten:
                self._room *= 8
            except IndexError as error:
                if any(int(number) >= FIRST for number in re.findall(r"\d+", str(error))):
                    error.args = (f"{error}; {_NO_TABLE}",)
                raise
