"""The model in an environment's `P`, where that describes what `step()` does."""

import collections
import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

import rlsim
from rlsim_plugins.sources.gym.copies import Copy

_HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)
_TRIAL_STEPS, _TRIAL_STARTS = 5000, 500

_Outcome = tuple[int | None, float]
"""The next state, which is None on termination, and the reward."""


def layers(env: Any) -> list[Any]:
    """The wrappers around an environment, outermost first."""
    return [env, *layers(env.env)] if env is not env.unwrapped else []


def time_limits(env: Any) -> list[int]:
    """A `TimeLimit` tells its limit only in a spec, which it derives from its environment's."""
    gymnasium = rlsim.require("gymnasium", extra="gym")
    described = gymnasium.Env()
    described.spec = gymnasium.envs.registration.EnvSpec("Any-v0")
    limits = []
    for layer in layers(env):
        if isinstance(layer, gymnasium.wrappers.TimeLimit):
            spare = copy.copy(layer)
            gymnasium.Wrapper.__init__(spare, described)
            limits.append(spare.spec.max_episode_steps)
    return limits


def model_of(env: Any, copy_of: Callable[[int], Copy], limit: int | None) -> rlsim.Model | None:
    """Only copies of `env` are read and stepped."""
    gymnasium, inner = rlsim.require("gymnasium", extra="gym"), env.unwrapped
    harmless = [getattr(gymnasium.wrappers, name) for name in _HARMLESS_WRAPPERS]
    spaces = env.observation_space, env.action_space
    stepping = [cls.__module__ for cls in type(inner).__mro__ if "step" in vars(cls)]
    built_in = [module.startswith("gymnasium.envs.") for module in stepping]
    if (
        not all(isinstance(space, gymnasium.spaces.Discrete) for space in spaces)
        or getattr(inner, "fickle_passenger", False)
        or any(type(layer) not in harmless for layer in layers(env))
        or (any(built_in) and not built_in[0])  # a subclass has changed step()
    ):
        return None
    states, actions = (range(space.start, space.start + space.n) for space in spaces)
    with copy_of(0) as spare:
        try:
            model = _read(spare.env.unwrapped, states, actions)
        except (AttributeError, LookupError, TypeError, ValueError):  # no P, or one of another kind
            return None
    with copy_of(1) as spare, spare.env:
        unseen = spare.env.unwrapped
        vars(unseen).update(render_mode=None, render=lambda *_, **__: None)
        return model if _steps_as_it_says(unseen, model, limit) else None


def _read(env: Any, states: range, actions: range) -> rlsim.Model:
    """Only the rows of states that are acted in, since the others may hold anything or nothing."""
    start = np.asarray(env.initial_state_distrib, float)
    acted_in = np.flatnonzero(start).tolist()
    terminal, outcomes = start == 0, []
    for state in acted_in:  # which grows as more are found
        for action, name in enumerate(actions):
            for chance, after, reward, ends in env.P[states[state]][name]:
                known = not ends or (after is not None and int(after) in states)
                onward = states.index(int(after)) if known else state
                outcomes.append((state, action, onward, float(chance), float(reward), bool(ends)))
                if chance and not ends and terminal[onward]:
                    terminal[onward] = False
                    acted_in.append(onward)
    names = "state", "action", "next_state", "probability", "reward", "terminated"
    columns: dict[str, Any] = dict(zip(names, zip(*outcomes, strict=True), strict=True))
    model = rlsim.Model.from_outcomes(states, actions, terminal=terminal, start=start, **columns)
    if not model.available[~terminal].all():
        raise ValueError("P leaves out an action")
    return model


def _steps_as_it_says(env: Any, model: rlsim.Model, limit: int | None) -> bool:
    """A G-test of some starts and random steps against the model."""
    starts = collections.Counter([int(env.reset(seed=0)[0])])
    starts.update(int(env.reset()[0]) for _ in range(_TRIAL_STARTS))
    tests: list[tuple[collections.Counter[Any], dict[Any, float]]]
    tests = [(starts, dict(zip(model.states, model.start.tolist(), strict=True)))]
    for (state, action), counts in _random_steps(env, model.actions, limit).items():
        tests.append((counts, _chances(model, state, action)))
    surprise, freedom = 0.0, 1
    for seen, chances in tests:
        if not all(chances.get(outcome) for outcome in seen):
            return False
        surprise += sum(2 * n * math.log(n / seen.total() / chances[o]) for o, n in seen.items())
        freedom += sum(map(bool, chances.values())) - 1
    return bool(special.chdtrc(2 * freedom, max(surprise, 0.0)) > 1e-6)


def _random_steps(
    env: Any, actions: rlsim.Array, limit: int | None
) -> dict[tuple[int, int], collections.Counter[_Outcome]]:
    seen: dict[tuple[int, int], collections.Counter[_Outcome]]
    seen = collections.defaultdict(collections.Counter)
    state, age = env.reset()[0], 0
    for action in np.random.default_rng(0).choice(actions, _TRIAL_STEPS).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        seen[int(state), action][_outcome(after, reward, terminated)] += 1
        state, age = after, age + 1
        if terminated or truncated or age == limit:
            state, age = env.reset()[0], 0
    return seen


def _chances(model: rlsim.Model, state: int, action: int) -> dict[Any, float]:
    chances: dict[_Outcome, float] = collections.defaultdict(float)
    pair = (state - model.states[0]) * len(model.actions) + action - model.actions[0]
    for i in range(*model.pair.searchsorted([pair, pair + 1])):
        after = model.states[model.next_state[i]]
        chances[_outcome(after, model.reward[i], model.terminated[i])] += model.probability[i]
    return chances


def _outcome(after: Any, reward: Any, terminated: Any) -> _Outcome:
    return None if terminated else int(after), float(reward)
