"""What a question's function is given, and the check of what it returns."""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from rlsim.core.arrays import Array, Floats
from rlsim.core.errors import InputError
from rlsim.core.states import States

_ASKED_TWICE = 30
"""So many calls show a function that draws its answers at random."""


class LabelledTransition(NamedTuple):
    """One step with labels in place of indices, as a question's `reward` function receives it."""

    state: Any
    """The state that was left."""
    action: Any
    """The action's label, or its index if the source does not list its actions."""
    reward: float
    """The source's own reward."""
    next_state: Any
    """The state that was entered.

    After a step that terminated, a log does not know it, and nor does a source that finds its
    states as it goes. It is then an error to read this, so test `terminated` first.
    """
    terminated: bool
    """Whether the episode reached its end."""


class _IntoTheUnknown(LabelledTransition):
    @property
    def next_state(self) -> NoReturn:
        raise InputError(
            "this source does not say which state follows a step that terminates; test "
            "t.terminated before you read t.next_state"
        )


@contextlib.contextmanager
def blamed_on(question: str) -> Iterator[None]:
    """Whatever goes wrong in here is said of the question with this label."""
    try:
        yield
    except InputError as error:
        raise InputError(f"the question {question}: {error}") from None
    except Exception as error:
        error.add_note(f"in the question {question}")
        raise


def labelled(
    states: States, actions: Array | None, names_final_states: bool, *columns: Array
) -> list[LabelledTransition]:
    """From columns of indices, in the order of its fields. The states are never pairs."""
    (state, action, reward, next_state, terminated), labels = columns, states.labels
    named = labels[state], action if actions is None else actions[action], reward
    steps = zip(*(each.tolist() for each in (*named, labels[next_state], terminated)), strict=True)
    if names_final_states:
        return [LabelledTransition(*step) for step in steps]
    return [
        _IntoTheUnknown._make((*step[:3], None, True)) if step[-1] else LabelledTransition(*step)
        for step in steps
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
