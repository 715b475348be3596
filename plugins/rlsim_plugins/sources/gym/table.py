"""The model in an environment's `P`, where that describes what `step()` does."""

import collections
import math
from typing import Any

import numpy as np
from scipy import special

import rlsim

_HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)
_TRIAL_STEPS = 5000


def layers(env: Any) -> list[Any]:
    """The wrappers around an environment, outermost first."""
    return [env, *layers(env.env)] if env is not env.unwrapped else []


def model_of(env: Any) -> rlsim.Model | None:
    """This steps `env`, so give it a spare one."""
    gymnasium, inner = rlsim.require("gymnasium", extra="gym"), env.unwrapped
    harmless = [getattr(gymnasium.wrappers, name) for name in _HARMLESS_WRAPPERS]
    spaces = inner.observation_space, inner.action_space
    stepping = [cls.__module__ for cls in type(inner).__mro__ if "step" in vars(cls)]
    built_in = [module.startswith("gymnasium.envs.") for module in stepping]
    if (
        not (hasattr(inner, "P") and hasattr(inner, "initial_state_distrib"))
        or not all(isinstance(space, gymnasium.spaces.Discrete) for space in spaces)
        or getattr(inner, "fickle_passenger", False)
        or any(type(layer) not in harmless for layer in layers(env))
        or (any(built_in) and not built_in[0])  # a subclass has changed step()
    ):
        return None
    states, actions = (range(space.start, space.start + space.n) for space in spaces)
    outcomes = [
        (s - states.start, a - actions.start, after - states.start, chance, reward, ends)
        for s in states
        for a in actions
        for chance, after, reward, ends in inner.P[s][a]
    ]
    names = "state", "action", "next_state", "probability", "reward", "terminated"
    columns: dict[str, Any] = dict(zip(names, zip(*outcomes, strict=True), strict=True))
    columns["start"] = inner.initial_state_distrib
    whole = rlsim.Model.from_outcomes(states, actions, **columns)
    anything = np.full(whole.shape, 1 / len(actions))
    never_acted_in = ~rlsim.MarkovChain(whole, anything).reachable(whole.start)
    model = rlsim.Model.from_outcomes(states, actions, terminal=never_acted_in, **columns)
    return model if _steps_as_it_says(env, model) else None


def _steps_as_it_says(env: Any, model: rlsim.Model) -> bool:
    """A G-test of some random steps against `P`."""
    rng, table = np.random.default_rng(0), env.unwrapped.P
    seen: dict[Any, collections.Counter[Any]] = collections.defaultdict(collections.Counter)
    state, _ = env.reset(seed=0)
    fresh = True
    for action in rng.choice(model.actions, _TRIAL_STEPS).tolist():
        if fresh and not model.start[model.states.index(state)]:
            return False
        after, reward, terminated, truncated, _ = env.step(action)
        seen[state, action][after, reward, bool(terminated)] += 1
        fresh = terminated or truncated
        state = env.reset()[0] if fresh else after
    surprise, freedom = 0.0, 1
    for (state, action), counts in seen.items():
        chances: dict[Any, float] = collections.defaultdict(float)
        for chance, after, reward, terminated in table[state][action]:
            chances[after, reward, bool(terminated)] += chance
        if not all(chances[outcome] for outcome in counts):
            return False
        surprise += sum(
            2 * n * math.log(n / counts.total() / chances[o]) for o, n in counts.items()
        )
        freedom += len(chances) - 1
    return bool(special.chdtrc(2 * freedom, max(surprise, 0.0)) > 1e-6)
