"""Policy iteration, whose evaluation step is exact or any learner."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError, checked_count
from rlsim.experiment.running import run
from rlsim.mdp.evaluation import Values, as_series, modelled
from rlsim.mdp.model import Model, uniform
from rlsim.mdp.optimal import improvements
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs, sweep

_EXPLORE_OFF_POLICY, _EXPLORE_ON_POLICY = 0.5, 0.2
"""The default shares. On-policy, exploration is part of what is evaluated, so there is less."""


class Iterate(NamedTuple):
    policy: Floats
    values: Values
    """The policy's values, as the evaluation step found them."""


@attrs.define(slots=False, kw_only=True)
class _Drawn(ModelSource):
    """A source's model, from which steps are drawn far faster than an environment takes them."""

    source: ModelSource

    def build(self) -> Model:
        return self.source.model


def policy_iteration(
    source: Any,
    learner: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    episodes: int | None = None,
    steps: int | None = None,
    rounds: int = 10,
    explore: float | None = None,
    predict: Literal["v", "q"] = "q",
    seed: int = 0,
) -> Iterator[Iterate]:
    """Yield each policy with its values; the next is greedy in those.

    Without a learner the values are exact, and the last policy is optimal. With one, they are
    learned afresh for each of `rounds` policies, from `episodes` or `steps` of experience in
    which a share `explore` of the actions is uniform. Learned Q needs no model to improve on.
    """
    found, discount = modelled(source, gamma)
    first = None if policy is None else found.policy(policy, discount)
    if learner is None:
        if episodes or steps:
            raise InputError("episodes and steps apply only with a learner")
        exact = improvements(found.model, discount, first)
        return (Iterate(each, as_series(found.model, values)) for each, values in exact)
    specs = as_specs(learner, Learner)
    if len(specs) != 1:
        raise InputError("policy iteration takes one learner, not a sweep")
    if not (explore is None or 0 <= explore <= 1):
        raise InputError(f"explore must be from 0 to 1, not {explore}")
    seed = checked_count("seed", seed)
    seeds = range(seed, seed + checked_count("rounds", rounds, 1))
    start = found.policy(None, discount) if first is None else first
    budget = {"episodes": episodes, "steps": steps, "every": episodes or steps}
    keywords = budget | {"gamma": discount, "predict": predict}
    drawn = _Drawn(source=found, start=found.start, time_limit=found.episode_limit)
    return _learned(drawn, specs[0], start, seeds, explore, keywords)


def _learned(
    source: ModelSource,
    learner: Spec[Learner],
    policy: Floats,
    seeds: range,
    explore: float | None,
    keywords: dict[str, Any],
) -> Iterator[Iterate]:
    model, gamma = source.model, keywords["gamma"]
    for seed in seeds:
        try:
            exploring = _exploring(model, policy, explore, _EXPLORE_OFF_POLICY)
            settings = keywords | {"seed": seed, "policy": policy, "behaviour": exploring}
            table = _learned_table(source, learner, settings)
        except InputError:  # it cannot learn off-policy, or only exploration ends the episodes
            exploring = _exploring(model, policy, explore, _EXPLORE_ON_POLICY)
            settings = keywords | {"seed": seed, "policy": exploring}
            table = _learned_table(source, learner, settings)
        if np.isinf(table).any() or np.isnan(table).all():
            raise InputError(f"{learner.label} diverged; give it a smaller step size")
        yield Iterate(policy, as_series(model, table))
        # The same experience again, from a start so low that it favours no rarely tried action.
        worst = 2 * np.nanmin(table) - np.nanmax(table)
        pessimist = sweep(learner.plugin, Learner, {**learner.given, "initial": float(worst)})[0]
        tables = table, _learned_table(source, pessimist, settings)
        usual, low = (
            each if each.ndim == 2 else model.action_values(each, gamma) for each in tables
        )
        policy = _improved(model, policy, usual, low, gamma)


def _exploring(model: Model, policy: Floats, explore: float | None, default: float) -> Floats:
    share = default if explore is None else explore
    return (1 - share) * policy + share * uniform(model.available)


def _learned_table(source: ModelSource, learner: Spec[Learner], settings: dict[str, Any]) -> Floats:
    """V, or Q shaped [state, action] with NaN for what was never tried."""
    model, rows = source.model, run(source, learner, **settings).values
    states = [model.states.index(label) for label in rows["state"]]
    if settings["predict"] == "v":
        table = np.zeros(len(model.states))
        table[states] = rows["value"]
    else:
        table = np.full(model.shape, np.nan)
        actions = [model.actions.tolist().index(label) for label in rows["action"]]
        table[states, actions] = rows["value"].where(rows["visits"] > 0)
    return table


def _improved(model: Model, policy: Floats, usual: Floats, low: Floats, gamma: float) -> Floats:
    """Greedy, among the actions that match the policy's from the usual start and from a low one."""
    candidates = np.isfinite(usual)
    taken = candidates & (policy > 0)
    for table in (usual, low):
        candidates &= table >= np.where(taken, table, np.inf).min(axis=1, keepdims=True)
    better = model.greedy(np.where(candidates, low, np.nan), gamma)
    return np.where(candidates.any(axis=1, keepdims=True), better, policy)
