"""Streams that Python code produces a step at a time, with labels for states."""

import itertools
from collections.abc import Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transitions
from rlsim.streams.budget import Budget
from rlsim.streams.checker import checked_batches

_LARGEST_BATCH = 1024


class Step(NamedTuple):
    """One step whose states are any hashable labels, for `rlsim.LabelledStream` or `generator`."""

    state: Hashable
    """The label of the state that is left."""
    reward: float
    """The reward for this step."""
    next_state: Hashable
    """The label of the next state. If the step terminated, it need not be a state's."""
    terminated: bool = False
    """Whether the episode reached its end."""
    truncated: bool = False
    """Whether the episode was cut before its end."""
    action: int = 0
    """The index of the action."""
    rho: float = 1.0
    """The importance ratio."""


class Numbering:
    """Labels' indices among `states` or, without those, in order of their first appearance."""

    def __init__(self, states: States | None) -> None:
        self._states = states
        self.found: dict[Hashable, int] = {}

    def knows(self, label: Any) -> bool:
        try:
            return label in (self._states or self.found)
        except TypeError:  # it cannot be hashed
            return False

    def index(self, label: Hashable) -> int:
        try:
            if self._states is not None:
                return self._states.index(label)
            index = self.found.setdefault(label, len(self.found))
        except TypeError:
            remedy = ". Only an rlsim.Environment may give arrays, and not to a table"
            raise InputError(
                f"a state must be hashable, like a tuple; this one is a {type(label).__name__}"
                f"{remedy if isinstance(label, np.ndarray) else ''}"
            ) from None
        if label != label:
            raise InputError("a state is NaN, which cannot be a label")
        return index


class LabelledStream:
    """Turns an iterable of `rlsim.Step` into the batches that a problem's stream must yield.

    Give it the problem's `states`, if any. Otherwise it numbers the labels as they first appear::

        rlsim.Problem(stream=lambda rng: rlsim.LabelledStream(my_steps(rng)), gamma=task.gamma)
    """

    def __init__(self, steps: Iterable[Step], states: States | None = None) -> None:
        numbering = Numbering(states)
        self._steps, self._index, self.found = iter(steps), numbering.index, numbering.found
        self._is_listed = numbering.knows if states else lambda _: False

    def __iter__(self) -> Iterator[Transitions]:
        drawn = 0
        # Batches grow with the run, so that few slow steps are drawn past its end.
        while steps := list(itertools.islice(self._steps, min(drawn // 8 + 1, _LARGEST_BATCH))):
            drawn += len(steps)
            columns = zip(*map(self._numbered, steps), strict=True)
            yield Transitions.of(**dict(zip(Step._fields, columns, strict=True)))

    def _numbered(self, step: Step) -> tuple[Any, ...]:
        state = self._index(step.state)
        is_a_state = not step.terminated or self._is_listed(step.next_state)
        after = self._index(step.next_state) if is_a_state else state
        return state, step.reward, after, step.terminated, step.truncated, step.action, step.rho


def discover(
    problem: Problem, stream: Iterable[Transitions], budget: Budget
) -> tuple[Problem, list[Transitions]]:
    """Draw a whole run ahead of time, to learn its states before any table is made."""
    if not isinstance(stream, LabelledStream):
        raise InputError("a source with no states of its own must return an rlsim.LabelledStream")
    batches = list(checked_batches(stream, problem, budget))
    n_states = 1 + max(max(batch.state.max(), batch.next_state.max()) for batch in batches)
    start = np.zeros(n_states, bool)
    opening = True
    for batch in batches:
        ended = batch.terminated | batch.truncated
        start[batch.state[np.append(opening, ended[:-1])]] = True
        opening = ended[-1]
    found = attrs.evolve(
        problem,
        states=States(itertools.islice(stream.found, n_states)),
        terminal=np.zeros(n_states, bool),
        reachable=np.ones(n_states, bool),
        start=start,
        names_final_states=False,
    )
    return found, batches
