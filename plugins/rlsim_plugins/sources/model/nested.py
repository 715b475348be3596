"""A model from Gymnasium's `P`: the outcomes of each state and action, as lists of tuples."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import rlsim
from rlsim_plugins.sheets.formats import reading
from rlsim_plugins.sheets.labels import spelt_like
from rlsim_plugins.sources.model.shortfall import model_of
from rlsim_plugins.sources.model.terminal import terminal_states

_FORM = "{state: {action: [(probability, next state, reward, terminated), ...]}}"


def is_nested(given: Any) -> bool:
    """Whether it maps each state to actions, and those to lists of tuples."""
    if not isinstance(given, Mapping):
        return False
    for actions in given.values():
        for _, outcomes in _items(actions):
            if isinstance(outcomes, list | tuple) and outcomes:
                return isinstance(outcomes[0], list | tuple)
    return False


def from_json(file: Path, encoding: str) -> Any:
    """JSON's keys are all text, so those that spell whole numbers become them again."""

    def keyed(pairs: list[tuple[str, Any]]) -> dict[Any, Any]:
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a key is repeated")
        whole = all(key.removeprefix("-").isdecimal() and str(int(key)) == key for key, _ in pairs)
        return {int(key) if whole else key: value for key, value in pairs}

    with reading(file, ValueError):
        text = file.expanduser().read_text(encoding).removeprefix("\ufeff")
        found = json.loads(text, object_pairs_hook=keyed)
    if not is_nested(found):
        raise rlsim.InputError(f"{file} must hold {_FORM}; save a table as CSV or JSON Lines")
    return found


def from_nested(
    given: Mapping[Any, Any], named_terminal: Any, shortfall: str | None
) -> rlsim.Model:
    rows = [
        (state, action, *_outcome(state, action, outcome))
        for state, actions in given.items()
        for action, outcomes in _items(actions)
        for outcome in outcomes
    ]
    now, taken, chance, after, reward, done = zip(*rows, strict=True)
    after = tuple(spelt_like(rlsim.States(given), after))
    states = _ordered([*given, *(label for label in after if label is not None)])
    actions = _ordered(taken)
    state, action = np.array([*map(states.index, now)]), np.array([*map(actions.index, taken)])
    next_state = np.array([-1 if label is None else states.index(label) for label in after])
    ends = np.array(done, bool) | (next_state < 0)
    next_state = np.where(next_state < 0, state, next_state)
    terminal = np.ones(len(states), bool)
    terminal[state] = terminal[next_state[~ends]] = False
    terminal |= terminal_states(named_terminal, states, ordered=False)
    # Gymnasium gives an end a row that stays there unpaid. As a loop, no episode starts in it.
    is_end = np.bincount(state, (next_state != state) | (np.array(reward) != 0), len(states)) == 0
    return model_of(
        states,
        actions.labels,
        shortfall,
        state=state,
        action=action,
        next_state=next_state,
        probability=np.array(chance),
        reward=np.array(reward),
        terminated=ends & ~is_end[state],
        terminal=terminal,
    )


def _items(actions: Any) -> Any:
    if isinstance(actions, Mapping):
        return actions.items()
    return enumerate(actions) if isinstance(actions, list | tuple) else ()


def _outcome(state: Any, action: Any, outcome: Any) -> tuple[float, Any, float, bool]:
    try:
        chance, after, reward, done = outcome if len(outcome) == 4 else (*outcome, False)
        if done in (0, 1):
            after = tuple(after) if isinstance(after, list) else after
            return float(chance), after, float(reward), bool(done)
    except (TypeError, ValueError):
        pass
    raise rlsim.InputError(
        f"state {state!r}, action {action!r}: {outcome!r:.60} does not fit {_FORM}"
    )


def _ordered(labels: Sequence[Any]) -> rlsim.States:
    """As they first appear, or by value if they are whole numbers."""
    distinct = rlsim.States(dict.fromkeys(labels)).labels
    return rlsim.States(np.sort(distinct) if distinct.dtype.kind in "iu" else distinct)
