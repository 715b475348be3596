"""`rlsim.policy_iteration`: checks the arguments, and runs the learner that `mdp/` is given."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Floats
from rlsim.core.errors import InputError, checked_count
from rlsim.experiment import control
from rlsim.mdp.evaluation import Values, as_series, modelled
from rlsim.mdp.model import Model
from rlsim.mdp.policy_iteration import with_exact_values, with_learned_values
from rlsim.mdp.source import ModelSource
from rlsim.plugin import Learner
from rlsim.running import run
from rlsim.specs.sweeps import as_specs, sweep


class Iterate(NamedTuple):
    policy: Floats
    values: Values
    """The policy's values, as the evaluation step found them."""


@attrs.define(slots=False, kw_only=True)
class _SampledModel(ModelSource):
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
    """Yield `(policy, values)` for each round of policy iteration.

    Each policy is an array shaped [state, action], and is greedy for the values before it. Without
    a learner the values are exact, and the last policy is optimal::

        *_, (policy, values) = rlsim.policy_iteration("gridworld")

    Args:
        source: A source that has a model.
        learner: A learner that estimates each policy's values from new experience. The arguments
            from `episodes` on apply only with a learner.
        gamma: The discount. By default, the source's own.
        policy: The first policy.
        episodes: The experience to draw in each round.
        steps: The experience in steps, in place of `episodes`.
        rounds: How many policies to evaluate.
        explore: The share of the actions that is random. By default 0.5, or 0.2 on-policy.
        predict: "q" to learn Q, or "v" to learn V and improve the policy through the model.
        seed: The first round's seed.

    With a learner:
        A learner that can learn off-policy evaluates the policy itself. Any other, such as `mc`
        without `weighting`, evaluates the policy that explores. So does every learner at γ=1 if the
        policy would never end an episode by itself.

        A state changes only to an action that was tried there. Each round is learned a second time
        from pessimistic initial values, and the new action must be at least as good as the old both
        times. So no action wins merely by its initial value. Noisy estimates can still give a poor
        policy; `rlsim.expected_return` gives its exact worth.
    """
    found, discount = modelled(source, gamma)
    first = None if policy is None else found.policy(policy, discount)
    if learner is None:
        if episodes or steps:
            raise InputError("episodes and steps apply only with a learner")
        exact = with_exact_values(found.model, discount, first)
        return (Iterate(each, as_series(found.model, values)) for each, values in exact)
    specs = as_specs(learner, Learner)
    if len(specs) != 1:
        raise InputError("policy iteration takes one learner, not a sweep")
    control.refuse(specs, "policy iteration")
    if not (explore is None or 0 <= explore <= 1):
        raise InputError(f"explore must be from 0 to 1, not {explore}")
    seed = checked_count("seed", seed)
    seeds = range(seed, seed + checked_count("rounds", rounds, 1))
    start = found.policy(None, discount) if first is None else first
    drawn = _SampledModel(source=found, start=found.start, time_limit=found.episode_limit)
    budget = {"episodes": episodes, "steps": steps, "every": episodes or steps}
    keywords: dict[str, Any] = budget | {"gamma": discount, "predict": predict}
    (spec,) = specs

    def learn(seed: int, policy: Floats, behaviour: Floats | None, **changes: Any) -> Floats:
        # A linear learner's first weights give way to the values of the round before.
        kept = {name: x for name, x in spec.given.items() if name != "initial_weights"}
        chosen = sweep(spec.plugin, Learner, kept | changes)[0] if changes else spec
        result = run(drawn, chosen, seed=seed, policy=policy, behaviour=behaviour, **keywords)
        return _table(drawn.model, result.values, predict)

    learned = with_learned_values(drawn.model, discount, start, explore, seeds, learn, spec.label)
    return (Iterate(each, as_series(drawn.model, values)) for each, values in learned)


def _table(model: Model, rows: pd.DataFrame, predict: str) -> Floats:
    """V, or Q shaped [state, action] with NaN for what was never tried."""
    states = [model.states.index(label) for label in rows["state"]]
    if predict == "v":
        table = np.zeros(len(model.states))
        table[states] = rows["value"]
    else:
        table = np.full(model.shape, np.nan)
        actions = [model.actions.tolist().index(label) for label in rows["action"]]
        table[states, actions] = rows["value"].where(rows["visits"] > 0)
    return table
