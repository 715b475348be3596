"""From values to policies: the greedy step, and value iteration."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from rlsim.arrays import Floats
from rlsim.mdp.evaluation import Values, as_series, as_table, modelled, until_within
from rlsim.mdp.model import Model
from rlsim.mdp.optimal import improvements
from rlsim.states import States


def greedy(source: Any, values: Any, *, gamma: float | None = None) -> Floats:
    """The greedy policy, with ties shared equally.

    `values` is V, which is backed up through the model; or Q, as an array shaped [state, action]
    or a Series whose index ends in `action`.
    """
    found, gamma = modelled(source, gamma)
    model = found.model
    if isinstance(values, pd.Series) and values.index.names[-1] == "action":
        return model.greedy(_action_table(model, values))
    if np.shape(values) == model.shape:
        return model.greedy(np.asarray(values, float))
    return model.greedy(model.action_values(as_table(model, values), gamma))


def value_iteration(
    source: Any, *, gamma: float | None = None, initial: Any = 0.0, tolerance: float = 1e-9
) -> Iterator[Values]:
    """Yield V₀, V₁, … with Vₖ₊₁(s) = maxₐ E[R + γ Vₖ(S′)], until within `tolerance` of optimal.

    The bound is |T V − V| / (1 − γ). At γ=1 there is none, so policy iteration is the yardstick.
    """
    found, discount = modelled(source, gamma)
    model = found.model
    optimal = collections.deque(improvements(model, 1.0), 1).pop()[1] if discount == 1 else None

    def step(values: Floats) -> Floats:
        backed_up = np.where(model.available, model.action_values(values, discount), -np.inf)
        return np.where(model.terminal, 0.0, backed_up.max(axis=1))

    def error_bound(values: Floats) -> float:
        if optimal is None:
            return float(np.abs(step(values) - values).max() / (1 - discount))
        return float(np.nanmax(np.abs(values - optimal)))

    tables = until_within(tolerance, as_table(model, initial), step, error_bound)
    return (as_series(model, values) for values in tables)


def _action_table(model: Model, values: Values) -> Floats:
    table = np.full(model.shape, np.nan)
    actions = States(model.actions)
    for (*state, action), value in zip(values.index, values, strict=True):
        label = state[0] if len(state) == 1 else tuple(state)
        table[model.states.index(label), actions.index(action)] = value
    return table
