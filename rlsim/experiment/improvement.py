"""Policy iteration, whose evaluation step is exact or any learner."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import numpy as np

from rlsim.arrays import Floats
from rlsim.errors import InputError
from rlsim.experiment.running import run
from rlsim.mdp.evaluation import Values, as_series, modelled
from rlsim.mdp.model import uniform
from rlsim.mdp.optimal import improvements
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.specs import as_specs


class Iterate(NamedTuple):
    policy: Floats
    values: Values
    """The policy's values, as the evaluation step found them."""


def policy_iteration(
    source: Any,
    learner: Any = None,
    *,
    gamma: float | None = None,
    policy: Any = None,
    episodes: int | None = None,
    steps: int | None = None,
    rounds: int = 10,
    explore: float = 0.2,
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
    if len(as_specs(learner, Learner)) != 1:
        raise InputError("policy iteration takes one learner, not a sweep")
    if not 0 <= explore <= 1:
        raise InputError(f"explore must be from 0 to 1, not {explore}")
    if not (isinstance(rounds, int) and rounds >= 1):
        raise InputError(f"rounds must be a whole number from 1 up, not {rounds!r}")
    start = found.policy(None, discount) if first is None else first
    budget = {"episodes": episodes, "steps": steps, "every": episodes or steps}
    keywords = budget | {"gamma": discount, "predict": predict}
    return _learned(found, learner, start, range(seed, seed + rounds), explore, keywords)


def _learned(
    source: ModelSource,
    learner: Any,
    policy: Floats,
    seeds: range,
    explore: float,
    keywords: dict[str, Any],
) -> Iterator[Iterate]:
    model, by_action = source.model, keywords["predict"] == "q"
    for seed in seeds:
        exploring = (1 - explore) * policy + explore * uniform(model.available)
        rows = run(source, learner, policy=exploring, seed=seed, **keywords).values
        table = np.full(model.shape, np.nan) if by_action else np.zeros(len(model.states))
        states = [model.states.index(label) for label in rows["state"]]
        if by_action:
            actions = [model.actions.tolist().index(label) for label in rows["action"]]
            table[states, actions] = rows["value"].where(rows["visits"] > 0)
        else:
            table[states] = rows["value"]
        yield Iterate(policy, as_series(model, table))
        action_values = table if by_action else model.action_values(table, keywords["gamma"])
        tried = np.isfinite(action_values).any(axis=1, keepdims=True)
        policy = np.where(tried, model.greedy(action_values), policy)
