"""What a question's function is given, and the check of what it returns."""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import attrs
import numpy as np

from rlsim.core.arrays import Array, Floats
from rlsim.core.errors import InputError
from rlsim.core.states import States

_ASKED_TWICE = 30
"""So many calls show a function that draws its answers at random."""


@attrs.frozen(eq=False)
class LabelledTransition:
    """One step with labels in place of indices, as a question's `reward` function receives it."""

    state: Any
    """The state that was left."""
    action: Any
    """The action's label, or its index if the source does not list its actions."""
    reward: float
    """The source's own reward."""
    next_state: Any
    """The state that was entered.

    After a step that terminated, it is known only if the source lists its states, is no log, and
    names another state than the one that was left. Otherwise it is an error to read this, so test
    `terminated` first.
    """
    terminated: bool
    """Whether the episode reached its end."""

    def __eq__(self, other: object) -> NoReturn:
        """A function that took it for a state would pay nothing, and nobody would know."""
        raise InputError(
            "a reward function is given the whole step, and not a state; write, for example, "
            "lambda t: t.state == 3"
        )

    def __hash__(self) -> NoReturn:
        self.__eq__(None)


class _IntoTheUnknown(LabelledTransition):
    def __getattribute__(self, name: str) -> Any:
        if name != "next_state":
            return super().__getattribute__(name)
        if self.terminated:
            raise InputError(
                f"t.next_state is not known after the step that terminates from {self.state!r}. "
                "Test t.terminated first, and pay for such a step by its state, action or reward. "
                'If a log has a column for it, give a test, such as reward="outcome=won"'
            )
        raise InputError(
            "its function reads t.next_state, and the log does not say where the last steps of its "
            "cut episodes led; give the log a next_state, or pay by the state that is left"
        )

    def __repr__(self) -> str:
        return f"a step from {self.state!r}"


@contextlib.contextmanager
def blamed_on(question: str) -> Iterator[None]:
    """Whatever goes wrong in here is said of the question with this label."""
    try:
        yield
    except InputError as error:
        raise InputError(f"the question {question}: {error}") from None
    except Exception as error:
        error.add_note(
            f"in the question {question}; a function for reward is given an "
            "rlsim.LabelledTransition, and one for gamma or policy a state's label"
        )
        raise


def labelled(
    states: States, actions: Array | None, names_final_states: bool, *columns: Array
) -> list[LabelledTransition]:
    """From columns of indices, in the order of its fields. The states are never pairs."""
    (state, action, reward, next_state, terminated), labels = columns, states.labels
    named = labels[state], action if actions is None else actions[action], reward
    steps = zip(*(each.tolist() for each in (*named, labels[next_state], terminated)), strict=True)
    # Where a model names no final state, it puts the state that was left in its place.
    is_unknown = (next_state < 0) | terminated & ((next_state == state) | (not names_final_states))
    return [
        (_IntoTheUnknown if unknown else LabelledTransition)(*step)
        for step, unknown in zip(steps, is_unknown.tolist(), strict=True)
    ]


def numbers_for(function: Callable[[Any], Any], arguments: Sequence[Any]) -> Floats:
    """What a user's function gives for each, which must be a number and always the same."""
    found = np.array([_number(function, each) for each in arguments], float)
    for argument, first in zip(arguments[:_ASKED_TWICE], found, strict=False):
        if _number(function, argument) != first:
            raise InputError(
                f"its function gave two numbers for {argument!r}; it must depend on that alone"
            )
    return found


def _number(function: Callable[[Any], Any], argument: Any) -> float:
    given = function(argument)
    if not (isinstance(given, float | int | numbers.Real | np.bool_) and math.isfinite(given)):
        raise InputError(
            f"its function must return a finite number, and gave {given!r:.60} for {argument!r}"
        )
    return float(given)
