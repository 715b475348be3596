"""Policy evaluation from a model: the exact values, and the iteration that approaches them."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
import pandas as pd

from rlsim.core.alignment import by_state
from rlsim.core.arrays import Array, Floats
from rlsim.core.errors import InputError, checked_count
from rlsim.core.problem import gamma_for
from rlsim.mdp.chain import MarkovChain
from rlsim.mdp.model import Model, uniform
from rlsim.mdp.solver import ACCURACY
from rlsim.mdp.source import ModelSource
from rlsim.specs.questions import is_optimal
from rlsim.specs.sweeps import as_source

Values: TypeAlias = "pd.Series[float]"

MOST_SWEEPS = 1_000_000


def exact_values(
    source: Any, gamma: float | None, policy: Any, predict: Literal["v", "q"], horizon: int | None
) -> Values:
    if horizon is not None:
        found, gamma = modelled(source, gamma)
        first, q = within(found, gamma, policy, horizon)
        return as_series(found.model, q if predict == "q" else (first * q).sum(axis=1))
    chain, gamma = chain_of(source, gamma, policy)
    values = chain.values(gamma, chain.model.start > 0)
    return as_series(
        chain.model, chain.model.action_values(values, gamma) if predict == "q" else values
    )


def expected_return(
    source: Any, *, gamma: float | None = None, policy: Any = None, horizon: int | None = None
) -> float:
    """Return J(π), the exact mean value of the start states under a policy.

    Args:
        source: A source that has a model.
        gamma: The discount. By default, the source's own.
        policy: The policy, as for `rlsim.solve`.
        horizon: Count only the rewards of this many steps, up to 10⁶.

    Absorbing states:
        A state is absorbing if, once there, the episode goes round for ever without reward. Runs
        treat it as terminal and start no episode in it, unless the model pays nothing anywhere.

        If episodes may start anywhere, J leaves out the states that absorb under every policy. Any
        other absorbing start counts as 0, so that all policies are judged on the same starts. That
        includes one in a `start` that you gave. A run's mean return then differs from J, since runs
        use only the other starts.
    """
    found, gamma = modelled(source, gamma)
    model = found.model
    chain = MarkovChain(model, found.policy(policy, gamma)) if horizon is None else None
    start = scored_start(model, chain)
    if not (starts := start > 0).any():
        return 0.0
    if chain is None:
        values = np.multiply(*within(found, gamma, policy, horizon)).sum(axis=1)
    else:
        values = chain.values(gamma, starts)
    return float(start[starts] @ values[starts])


def scored_start(model: Model, chain: MarkovChain | None = None) -> Floats:
    """The chance of each start. One that is anywhere leaves out what absorbs under every policy.

    A `chain` in which nothing absorbs spares the search for those states.
    """
    start = model.exact_start()
    if model.starts_anywhere and (chain is None or chain.absorbing.any()):
        start = start * ~MarkovChain(model, uniform(model.available)).absorbing
    return start / (start.sum() or 1.0)


def checked_horizon(horizon: Any) -> int:
    if (steps := checked_count("horizon", horizon, 1)) > MOST_SWEEPS:
        raise InputError(f"horizon is {steps:,}; the limit is {MOST_SWEEPS:,}")
    return steps


def within(source: ModelSource, gamma: float, policy: Any, horizon: Any) -> tuple[Floats, Floats]:
    """The first step's policy and Q, where only the rewards of `horizon` steps count.

    The optimal policy is found by backward induction, so it may change as the end draws near.
    """
    model, steps = source.model, checked_horizon(horizon)
    chain = None if is_optimal(policy) else MarkovChain(model, source.policy(policy, gamma))
    return after_sweeps(model, chain, gamma, steps)


def after_sweeps(
    model: Model, chain: MarkovChain | None, gamma: float, steps: int
) -> tuple[Floats, Floats]:
    """The same under a chain's policy or, with none, the optimal one."""
    values = np.zeros(len(model.states))
    for _ in range(steps - 1):
        before = values
        if chain is None:
            q = np.where(model.available, model.action_values(values, gamma), -np.inf)
            values = np.where(model.terminal, 0.0, q.max(axis=1))
        else:
            values = chain.sweep(values, gamma)
        if np.array_equal(before, values):
            break
    q = model.action_values(values, gamma)
    return model.greedy(q, gamma) if chain is None else chain.policy, q


def bellman(
    source: Any, values: Any, n: int = 1, *, gamma: float | None = None, policy: Any = None
) -> Values:
    """Apply the policy's Bellman operator to a table `n` times, and return a Series by state.

    One application gives (T V)(s) = E[R + γV(S′) | s].

    Args:
        source: A source that has a model.
        values: V, as a number, an array, a Series or a mapping. A state that is left out has 0.
        n: How many times to apply the operator.
        gamma: The discount. By default, the source's own.
        policy: The policy, as for `rlsim.solve`.
    """
    return target_moments(source, values, n, gamma=gamma, policy=policy)["mean"].rename("value")


def target_moments(
    source: Any, values: Any, n: int = 1, *, gamma: float | None = None, policy: Any = None
) -> pd.DataFrame:
    """Return the exact `mean` and `variance` of the n-step target, with a row for each state.

    As n grows, the mean approaches the true value and the variance usually grows. By the law of
    total variance, with Gₙ = R + γ Gₙ₋₁(S′)::

        Var Gₙ = E[(R + γ E Gₙ₋₁(S′) − E Gₙ)² + γ² Var Gₙ₋₁(S′)]

    Args:
        source: A source that has a model.
        values: The table that completes each target, as for `rlsim.bellman`.
        n: The number of rewards in the target.
        gamma: The discount. By default, the source's own.
        policy: The policy, as for `rlsim.solve`.
    """
    n = checked_count("n", n)
    chain, gamma = chain_of(source, gamma, policy)
    model = chain.model
    mean = as_table(model, values) * ~chain.ends
    variance = np.zeros(len(mean))
    discount = gamma * ~model.terminated
    for _ in range(n):
        targets = model.reward + discount * mean[model.next_state]
        mean = chain.rewards + chain.expected(discount * mean[model.next_state])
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
    tolerance: float | None = None,
) -> Iterator[Values]:
    """Yield the tables V₀, V₁, … of iterative policy evaluation, each as a Series by state.

    The sweeps stop when they are near the exact values, and not, as in the textbook, when a sweep
    changes little. They give up with an error after 10⁶ sweeps, or once they repeat a wrong table.

    Args:
        source: A source that has a model.
        gamma: The discount. By default, the source's own.
        policy: The policy, as for `rlsim.solve`.
        initial: V₀, in any form that `rlsim.bellman` takes.
        in_place: Whether each state already sees the new values of the states before it.
        tolerance: The absolute error at which to stop, or as near to it as rounding allows. By
            default each error ends within 10⁻⁹ of what the value would be with all rewards
            positive.
    """
    chain, gamma = chain_of(source, gamma, policy)
    exact = chain.values(gamma, chain.model.start > 0)
    defined = ~np.isnan(exact)
    table = np.where(defined, as_table(chain.model, initial) * ~chain.absorbing, 0.0)

    def step(values: Floats) -> Floats:
        return chain.sweep(values, gamma, in_place=in_place) * defined

    tables = until_near(exact, chain.sizes(gamma), tolerance, table, step)
    return (as_series(chain.model, np.where(defined, values, np.nan)) for values in tables)


def until_near(
    exact: Floats,
    sizes: Floats,
    tolerance: float | None,
    values: Floats,
    step: Callable[[Floats], Floats],
) -> Iterator[Floats]:
    """Yield a table and its successors, the last of which is near `exact` where that is known."""
    if not (tolerance is None or tolerance > 0):
        raise InputError(f"tolerance must be above 0, not {tolerance}")
    # Where nothing is ever paid, only the other values, or the first table, can give a scale.
    sizes = np.where(sizes > 0, sizes, min(sizes[sizes > 0], default=np.abs(values).max()))
    wanted = ACCURACY / 100 * sizes if tolerance is None else tolerance
    earlier = values
    for count in itertools.count():
        yield values
        errors = np.abs(values - exact)
        if not (errors > wanted).any():
            return
        if count.bit_count() == 1:  # Brent's way to notice a cycle of any length
            earlier = values
        before, values = values, step(values)
        stuck = np.array_equal(before, values) or np.array_equal(earlier, values)
        if stuck or count == MOST_SWEEPS:
            if not (errors > np.maximum(wanted, ACCURACY * sizes)).any():
                return  # only rounding is left
            raise InputError(
                f"after {count:,} sweeps the error is still {np.nanmax(errors):.3g}; "
                + ("they come no nearer, so" if stuck else "raise the tolerance, or")
                + " use rlsim.solve"
            )


def modelled(source: Any, gamma: float | None) -> tuple[ModelSource, float]:
    found = as_source(source)
    if not isinstance(found, ModelSource):
        raise InputError(
            "this source has no model to solve, since it is not an rlsim.ModelSource; learn from "
            "its steps with rlsim.run"
        )
    return found, gamma_for(found, gamma)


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
    if isinstance(values, pd.DataFrame):
        if values.shape[1] != 1:
            raise InputError("a table of state values must be a Series; give one of the columns")
        values = values.iloc[:, 0]
    values = by_state(values, model.states, "the table")
    if values.shape in ((), table.shape):
        table[:] = values
    elif np.shape(values) == ((~model.terminal).sum(),):
        table[~model.terminal] = values
    else:
        raise InputError(f"a table needs {len(table)} values, not the shape {np.shape(values)}")
    table[model.terminal] = 0.0
    for state in np.flatnonzero(~np.isfinite(table))[:1]:
        raise InputError(f"the value of state {model.states[state]!r} is {table[state]}")
    return table
