"""From values to policies: the greedy step, and value iteration."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.alignment import aligned
from rlsim.core.arrays import Floats
from rlsim.core.states import States
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.evaluation import Values, as_series, as_table, modelled, until_near
from rlsim.mdp.model import Model, uniform
from rlsim.mdp.policy_iteration import optimum, resting_actions


def greedy(source: Any, values: Any, *, gamma: float | None = None) -> Floats:
    """Return the greedy policy for some values, exact or learned, shaped [state, action].

    Its rows and columns follow `source.model.states`, terminal ones included, and
    `source.model.actions`. Tied actions share the probability equally. An action is tied with the
    best if it is within a relative 10⁻¹² of it, or differs only by rounding.

    Args:
        source: A source that has a model.
        values: V, as for `rlsim.bellman`, which is backed up through the model. Or Q, as an array,
            a Series by state and action, or a DataFrame with a column for each action.
        gamma: The discount. By default, the source's own.
    """
    found, gamma = modelled(source, gamma)
    model = found.model
    if _is_by_action(values, model):
        axes = {"state": model.states, "action": States(model.actions)}
        return model.greedy(aligned(values, axes, "the table"), gamma)
    return model.greedy(model.action_values(as_table(model, values), gamma), gamma)


def value_iteration(
    source: Any, *, gamma: float | None = None, initial: Any = 0.0, tolerance: float | None = None
) -> Iterator[Values]:
    """Yield V₀, V₁, … with Vₖ₊₁(s) = maxₐ E[R + γ Vₖ(S′)], until they reach the optimal values.

    At γ=1 a loop without reward would keep any value, so its states are held between 0 and its best
    way out. A loop whose gains and losses cancel can still keep the sweeps from the optimum. That
    is refused, and `rlsim.solve` gives the values.

    Args:
        source: A source that has a model.
        gamma: The discount. By default, the source's own.
        initial: V₀, in any form that `rlsim.bellman` takes.
        tolerance: When to stop, as for `rlsim.evaluate_policy`.
    """
    found, discount = modelled(source, gamma)
    model = found.model
    policy, exact = optimum(model, discount)
    sizes = MarkovChain(model, policy).sizes(discount)
    resting = resting_actions(model, discount)
    idle = resting.any(axis=1)
    loop = MarkovChain(model, uniform(resting)).classes[idle]

    def step(values: Floats) -> Floats:
        backed_up = np.where(model.available, model.action_values(values, discount), -np.inf)
        best = np.where(model.terminal, 0.0, backed_up.max(axis=1))
        # A loop without reward would keep any value. It is worth 0, or its best way out.
        way_out = np.zeros(len(best))
        np.maximum.at(way_out, loop, np.where(resting[idle], 0.0, backed_up[idle]).max(axis=1))
        best[idle] = best[idle].clip(0.0, way_out[loop])
        return best

    tables = until_near(exact, sizes, tolerance, as_table(model, initial), step)
    return (as_series(model, values) for values in tables)


def _is_by_action(values: Any, model: Model) -> bool:
    if isinstance(values, pd.DataFrame):
        return values.shape[1] > 1 or values.columns[0] in States(model.actions)
    if isinstance(values, pd.Series):
        index = values.index
        by_parts = set(index.names) == set(model.states.parts)
        return index.nlevels > 1 and not (by_parts or all(key in model.states for key in index[:1]))
    if isinstance(values, Mapping):
        return not all(map(np.isscalar, values.values()))
    return bool(np.shape(values) == model.shape)
