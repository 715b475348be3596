"""Policy evaluation from a model: the exact values, and the iteration that approaches them."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import pandas as pd

from rlsim.arrays import Array, Floats
from rlsim.errors import InputError, unknown
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.model import Model
from rlsim.mdp.source import ModelSource
from rlsim.problem import checked_gamma
from rlsim.specs import as_source

Values: TypeAlias = "pd.Series[float]"

MOST_SWEEPS = 1_000_000


def solve(
    source: Any, *, gamma: float | None = None, policy: Any = None, predict: Literal["v", "q"] = "v"
) -> Values:
    """The exact values of a policy, indexed by state, and by action too if `predict="q"`."""
    if predict not in ("v", "q"):
        raise unknown("predict", predict, "vq")
    chain, gamma = chain_of(source, gamma, policy)
    values = chain.values(gamma, chain.model.start > 0)
    return as_series(
        chain.model, chain.model.action_values(values, gamma) if predict == "q" else values
    )


def expected_return(source: Any, *, gamma: float | None = None, policy: Any = None) -> float:
    """J(π) = E[V(S₁)], over the source's start states."""
    chain, gamma = chain_of(source, gamma, policy)
    starts = chain.model.start > 0
    return float(chain.model.start[starts] @ chain.values(gamma, starts)[starts])


def bellman(
    source: Any, values: Any, n: int = 1, *, gamma: float | None = None, policy: Any = None
) -> Values:
    """(T^π)ⁿ V, where (T^π V)(s) = E[R + γ V(S′) | s]."""
    return target_moments(source, values, n, gamma=gamma, policy=policy)["mean"].rename("value")


def target_moments(
    source: Any, values: Any, n: int = 1, *, gamma: float | None = None, policy: Any = None
) -> pd.DataFrame:
    """The `mean` and `variance` of the n-step target under a table, from each state.

    By the law of total variance, with Gₙ = R + γ Gₙ₋₁(S′):
    Var Gₙ = E[(R + γ E Gₙ₋₁(S′) − E Gₙ)² + γ² Var Gₙ₋₁(S′)]
    """
    if not (isinstance(n, int | np.integer) and n >= 0):
        raise InputError(f"n must be a whole number from 0 up, not {n!r}")
    chain, gamma = chain_of(source, gamma, policy)
    model = chain.model
    mean = as_table(model, values) * ~chain.absorbing
    variance = np.zeros(len(mean))
    discount = gamma * ~model.terminated
    for _ in range(n):
        targets = model.reward + discount * mean[model.next_state]
        mean = chain.expected(targets)
        spread = (targets - mean[model.state]) ** 2 + discount**2 * variance[model.next_state]
        variance = chain.expected(spread)
    return pd.DataFrame({"mean": as_series(model, mean), "variance": as_series(model, variance)})


def evaluate_policy(
    source: Any,
    *,
    gamma: float | None = None,
    policy: Any = None,
    initial: Any = 0.0,
    in_place: bool = False,
    tolerance: float = 1e-9,
) -> Iterator[Values]:
    """Yield V₀, V₁, … of iterative policy evaluation, until no error can exceed `tolerance`.

    The bound is |V − V^π| ≤ |T^π V − V| times the longest expected discounted episode.
    """
    chain, gamma = chain_of(source, gamma, policy)
    defined = ~np.isnan(chain.values(gamma, chain.model.start > 0))
    longest = np.nanmax(chain.total(np.ones(len(defined)), gamma))
    table = np.where(defined, as_table(chain.model, initial) * ~chain.absorbing, 0.0)

    def step(values: Floats) -> Floats:
        return chain.sweep(values, gamma, in_place=in_place) * defined

    def error_bound(values: Floats) -> float:
        return float(longest * np.abs(chain.sweep(values, gamma) - values)[defined].max())

    tables = until_within(tolerance, table, step, error_bound)
    return (as_series(chain.model, np.where(defined, values, np.nan)) for values in tables)


def until_within(
    tolerance: float,
    values: Floats,
    step: Callable[[Floats], Floats],
    error_bound: Callable[[Floats], float],
) -> Iterator[Floats]:
    """Yield a table and its successors, the last of which is within the tolerance."""
    if not tolerance > 0:
        raise InputError(f"tolerance must be above 0, not {tolerance}")
    for count in itertools.count():
        yield values
        if (bound := error_bound(values)) <= tolerance:
            return
        before, values = values, step(values)
        if count == MOST_SWEEPS or np.array_equal(before, values):
            raise InputError(
                f"after {count:,} sweeps the error may still be {bound:.3g}; "
                "raise the tolerance, or use rlsim.solve"
            )


def modelled(source: Any, gamma: float | None) -> tuple[ModelSource, float]:
    found = as_source(source)
    if not isinstance(found, ModelSource):
        raise InputError("this source has no model, so there are no exact values")
    return found, checked_gamma(found.default_gamma if gamma is None else gamma)


def chain_of(source: Any, gamma: float | None, policy: Any) -> tuple[MarkovChain, float]:
    found, gamma = modelled(source, gamma)
    return MarkovChain(found.model, found.policy(policy, gamma)), gamma


def as_series(model: Model, table: Floats) -> Values:
    """A [state] or [state, action] table by label, without the terminal states."""
    states, shown = model.states, np.flatnonzero(~model.terminal)
    if table.ndim == 2:
        states, shown = attrs.evolve(states, actions=model.actions), np.flatnonzero(model.available)
    return pd.Series(table.ravel()[shown], states.pandas_index(shown), name="value")


def as_table(model: Model, values: Any) -> Floats:
    """One value a state, from a number, an array, or a mapping or Series by label."""
    table: Array = np.zeros(len(model.states))
    if hasattr(values, "items"):
        for label, value in values.items():
            table[model.states.index(label)] = value
    elif np.shape(values) in ((), table.shape):
        table[:] = values
    elif np.shape(values) == ((~model.terminal).sum(),):
        table[~model.terminal] = values
    else:
        raise InputError(f"a table needs {len(table)} values, not the shape {np.shape(values)}")
    table[model.terminal] = 0.0
    for state in np.flatnonzero(~np.isfinite(table))[:1]:
        raise InputError(f"the value of state {model.states[state]!r} is {table[state]}")
    return table
