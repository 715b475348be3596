"""A recording as one question has it: with that question's rewards and discounts."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats, Ints
from rlsim.core.logged import Extras
from rlsim.offline.discounted import DISCOUNT, DiscountedRecording
from rlsim.offline.recording import Recording
from rlsim.specs import terms
from rlsim.specs.questions import Question
from rlsim.streams.labelled_transitions import LabelledTransition, labelled, numbers_for


def rewritten(
    recording: Recording, question: Question, gamma: float, destinations: Ints | None = None
) -> DiscountedRecording:
    """`gamma` is the run's. A function is told of the `destinations`, by default those logged."""
    columns, extras = recording.columns, Extras(recording.extras, recording.cell)
    if (reward := terms.reward_of(question)) is not None:
        after = recording.destinations if destinations is None else destinations
        columns = columns | {"reward": _rewards(reward, recording, extras, after)}
        terms.mention_if_unpaid(question, columns["reward"])
    recording = attrs.evolve(recording, columns=columns, extras={}, cell=None)

    given = gamma if question.gamma is None else question.gamma
    if isinstance(given, float):
        return DiscountedRecording(recording, given)
    if isinstance(given, str):
        discounts = terms.logged_discounts(given, extras, columns["terminated"])
        largest = float(discounts.max())
        if (discounts[~columns["terminated"]] != largest).any():
            recording = attrs.evolve(recording, extras={DISCOUNT: discounts})
        return DiscountedRecording(recording, largest)
    no_ends = np.zeros(len(recording.states), bool)
    entering = terms.discounts_by_state(given, recording.states, no_ends, gamma)
    largest = float(entering.max())
    return DiscountedRecording(recording, largest, entering if np.ptp(entering) else None)


def _rewards(given: Any, recording: Recording, extras: Extras, after: Ints) -> Floats:
    if isinstance(given, float):
        return np.full(len(after), given)
    if isinstance(given, str):
        return terms.logged_rewards(given, extras)
    if callable(given):
        return _by_function(given, recording, after)
    no_ends = np.zeros(len(recording.states), bool)
    by_state = terms.rewards_by_state(given, recording.states, no_ends)
    return by_state[recording.columns["state"]]


def _by_function(
    function: Callable[[LabelledTransition], Any], recording: Recording, after: Ints
) -> Floats:
    """Steps that repeat are asked about once."""
    columns = recording.columns
    action = columns.get("action", np.zeros_like(after))
    fields = columns["state"], action, columns["reward"], after, columns["terminated"]
    steps = pd.DataFrame(dict(enumerate(fields)), copy=False)
    kinds = steps.groupby(list(steps), sort=False, dropna=False).ngroup().to_numpy()
    firsts = np.unique(kinds, return_index=True)[1]
    transitions = labelled(recording.states, recording.actions, False, *(x[firsts] for x in fields))
    return numbers_for(function, transitions)[kinds]
