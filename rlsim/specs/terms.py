"""A question's rewards and discounts, read against a source's states, model or logged columns."""

import functools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import aligned, as_numbers
from rlsim.core.arrays import Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.logged import Extras, Recorded
from rlsim.core.problem import checked_gamma
from rlsim.core.states import States, as_tuple
from rlsim.specs.questions import Question
from rlsim.streams.labelled_transitions import LabelledTransition, numbers_for


def columns_in(*questions: Question) -> dict[str, Any]:
    """The names of the log's columns that they read, as the keywords of a `Task`."""
    rewards = {each.reward: None for each in questions if isinstance(each.reward, str)}
    discounts = {each.gamma: None for each in questions if isinstance(each.gamma, str)}
    return {"columns": tuple(rewards | discounts), "reward_columns": tuple(rewards)}


def gamma_to_read_at(source: Any, questions: Sequence[Question], gamma: Any) -> Any:
    """Where no question uses the run's `gamma`, a log need not doubt that it is the right one."""
    have_their_own = (isinstance(x.gamma, float | str) or callable(x.gamma) for x in questions)
    if isinstance(source, Recorded) and all(have_their_own):
        return gamma if source.logged_gamma is None else source.logged_gamma
    return gamma


def states_in(question: Question) -> tuple[Any, ...]:
    """The labels that it names."""
    by_state = (
        x for x in (reward_of(question), question.gamma) if isinstance(x, Mapping | pd.Series)
    )
    return tuple(label for each in by_state for label, _ in each.items())


def reward_of(question: Question) -> Any:
    """In any of the forms that `reward` takes."""
    return question.reward if question.visits is None else {question.visits: 1.0}


def rewards_by_state(given: Any, states: States, ends: Mask) -> Floats:
    """From a mapping or a Series. Episodes end at `ends`."""
    rewards = _by_state(given, states, "its reward", 0.0)
    for state in np.flatnonzero(ends & (rewards != 0))[:1]:
        raise InputError(
            f"state {states[state]!r} is never left, so it cannot pay: episodes end there, or "
            "never come to it. If they end there, pay for entering it by "
            f"reward=lambda t: t.next_state == {states[state]!r}"
        )
    return rewards


def mention_if_unpaid(question: Question, rewards: Floats) -> None:
    """`rewards` are of every possible step. A function may compare a label with what is none."""
    if callable(question.reward) and not rewards.any():
        # Not just once, since the next attempt may be another lambda with the same label.
        logging.getLogger("rlsim").warning(
            "rlsim: the question %s pays on no step; check that its function uses the labels that "
            "rlsim prints",
            question.label,
        )


def discounts_by_state(given: Any, states: States, ends: Mask, gamma: float) -> Floats:
    """From a mapping, a Series or a function. What is left out has `gamma`, and `ends` have 0."""
    if callable(given):
        discounts = np.zeros(len(states))
        discounts[~ends] = numbers_for(given, states.labels[~ends].tolist())
    else:
        discounts = _by_state(given, states, "its gamma", gamma)
    for state in np.flatnonzero(~((discounts >= 0) & (discounts <= 1)))[:1]:
        raise InputError(
            f"its gamma must be from 0 to 1, and is {discounts[state]:g} in state {states[state]!r}"
        )
    return np.where(ends, 0.0, discounts)


def policy_by_state(policy: Any, states: States, ends: Mask) -> Any:
    """A function becomes a mapping. It is asked twice, or one that draws would pass for fixed."""
    if not callable(policy):
        return policy
    labels = states.labels[~ends].tolist()
    first, second = ({label: policy(label) for label in labels} for _ in range(2))
    if repr(first) != repr(second):
        raise InputError("its policy draws its own actions; have it return probabilities")
    return first


def logged_rewards(name: str, extras: Extras | None) -> Floats:
    extras = extras or Extras({})
    rewards = _column(name, extras)
    for step in np.flatnonzero(~np.isfinite(rewards))[:1]:
        raise InputError(f"{extras.place(name, step)}: a reward must be a finite number")
    return rewards


def logged_discounts(name: str, extras: Extras | None, terminated: Mask) -> Floats:
    extras = extras or Extras({})
    discounts = np.where(terminated, 0.0, _column(name, extras))
    for step in np.flatnonzero(~((discounts >= 0) & (discounts <= 1)))[:1]:
        raise InputError(
            f"{extras.place(name, step)}: a discount must be from 0 to 1 unless its step "
            f"terminates, and this is {discounts[step]:g}"
        )
    return discounts


def signed(discounts: Any) -> Any:
    """As in `Transitions`, the sign tells a discount of 0 from one that was left out."""
    return np.where(discounts == 0, -0.0, discounts)


def reward_by_label(given: Any) -> Callable[[LabelledTransition], float]:
    """From a mapping, for a source whose states are not known in advance."""
    return functools.partial(_of_the_state_left, _ByLabel(given, 0.0))


def discount_by_label(given: Any, gamma: float) -> tuple[Callable[..., float], float]:
    """The same from a mapping or a function, with the largest discount that it could give."""
    if callable(given):
        return functools.partial(_of_the_state_entered, given), 1.0
    by_label = _ByLabel(given, gamma)
    largest = max([gamma, *map(checked_gamma, by_label.numbers)])
    return functools.partial(_of_the_state_entered, by_label), largest


def _by_state(given: Any, states: States, what: str, absent: float) -> Floats:
    table = aligned(given, {"state": states}, what)
    if np.count_nonzero(np.isfinite(table)) < len(given):
        raise InputError(f"{what} must be a finite number for each state that it names")
    return np.where(np.isnan(table), absent, table)


class _ByLabel:
    def __init__(self, given: "Mapping[Any, Any] | pd.Series[Any]", absent: float) -> None:
        self._labels, self._absent = States(map(as_tuple, given.keys())), absent
        self.numbers = as_numbers([number for _, number in given.items()], "a mapping").tolist()

    def __call__(self, label: Any) -> float:
        place = self._labels.find(label)
        return self._absent if place is None else float(self.numbers[place])


def _of_the_state_left(function: Callable[[Any], float], t: LabelledTransition) -> float:
    return function(t.state)


def _of_the_state_entered(function: Callable[[Any], Any], t: LabelledTransition) -> float:
    if t.terminated:
        return 0.0
    (discount,) = numbers_for(function, [t.next_state]).tolist()
    return checked_gamma(discount) or -0.0


def _column(name: str, extras: Extras) -> Floats:
    if name not in extras.columns:
        raise InputError(f"{name!r} would be a log's column, and this source has no such column")
    return as_numbers(extras.columns[name], f"the column {name!r}")
