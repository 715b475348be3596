"""The model in an environment's `P`, where that describes what `step()` does."""

import collections
import contextlib
import copy
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import attrs
import numpy as np
from scipy import special

import rlsim
from rlsim_plugins.sources.gym.copies import Copy

_HARMLESS_WRAPPERS = (
    *("TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics"),
    *("RecordVideo", "RenderCollection", "HumanRendering"),
)
_WITHOUT_CUTS = "gymnasium.envs.toy_text.", "gymnasium.envs.classic_control."
_TRIAL_STEPS, _TRIAL_STARTS, _SAMPLED_STARTS = 5000, 500, 10_000

_Outcome = tuple[int | None, float]
"""The next state, which is None on termination, and the reward."""


class TrialStep(NamedTuple):
    state: int
    action: int
    outcome: _Outcome
    age: int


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


def may_truncate(env: Any) -> bool:
    """Whether anything but a `TimeLimit` might cut an episode. Unknown code might."""
    for layer in [*layers(env), env.unwrapped]:
        module = type(layer).step.__module__
        known = module == "gymnasium.core" or module.startswith(_WITHOUT_CUTS)
        if "step" in vars(layer) or not (known or _is_harmless(layer)):
            return True
    return False


def _is_harmless(layer: Any) -> bool:
    wrappers = rlsim.require("gymnasium", extra="gym").wrappers
    known = [getattr(wrappers, name) for name in _HARMLESS_WRAPPERS]
    return type(layer) in known and "step" not in vars(layer)


def model_of(env: Any, copy_of: Callable[[int], Copy], limit: int | None) -> rlsim.Model | None:
    """Only copies of `env` are read and stepped."""
    gymnasium, inner = rlsim.require("gymnasium", extra="gym"), env.unwrapped
    spaces = env.observation_space, env.action_space
    stepping = [cls.__module__ for cls in type(inner).__mro__ if "step" in vars(cls)]
    built_in = [module.startswith("gymnasium.envs.") for module in stepping]
    if (
        not all(isinstance(space, gymnasium.spaces.Discrete) for space in spaces)
        or getattr(inner, "fickle_passenger", False)
        or not all(map(_is_harmless, layers(env)))
        or "step" in vars(inner)
        or (any(built_in) and not built_in[0])  # a subclass has changed step()
    ):
        return None
    states, actions = (range(space.start, space.start + space.n) for space in spaces)
    trials = None
    if getattr(inner, "initial_state_distrib", None) is None and hasattr(inner, "P"):
        with unrendered(copy_of(2)) as spare:
            trials = [int(spare.reset(seed=0)[0])]
            trials += [int(spare.reset()[0]) for _ in range(_SAMPLED_STARTS - 1)]
    with copy_of(0) as spare:
        try:
            model = _read(spare.env.unwrapped, states, actions, trials)
        except (AttributeError, LookupError, TypeError, ValueError):  # no P, or one of another kind
            return None
    with unrendered(copy_of(1)) as spare:
        return model if _steps_as_it_says(spare.unwrapped, model, limit) else None


@contextlib.contextmanager
def unrendered(spare: Copy) -> Iterator[Any]:
    """A copy's environment, in place and ready for a trial."""
    with spare, spare.env:
        vars(spare.env.unwrapped).update(render_mode=None, render=lambda *_, **__: None)
        yield spare.env


def random_steps(
    env: Any, actions: rlsim.Array, limit: int | None, count: int
) -> Iterator[TrialStep]:
    """Each is yielded while the environment is in the state that it led to."""
    state, age = env.reset()[0], 1
    for action in np.random.default_rng(0).choice(actions, count).tolist():
        after, reward, terminated, truncated, _ = env.step(action)
        yield TrialStep(int(state), action, _outcome(after, reward, terminated), age)
        state, age = after, age + 1
        if terminated or truncated or age - 1 == limit:
            state, age = env.reset()[0], 1


def _read(env: Any, states: range, actions: range, trials: list[int] | None) -> rlsim.Model:
    """Only the rows of states that are acted in, since the others may hold anything or nothing.

    `trials` holds some starts, where the environment does not say what their chances are.
    """
    if trials is None:
        start = np.asarray(env.initial_state_distrib, float)
    else:
        start = np.bincount([*map(states.index, trials)], minlength=len(states)) / len(trials)
    is_sampled = trials is not None and np.count_nonzero(start) > 1
    terminal, outcomes = start == 0, []
    if is_sampled:  # a rare start may not have been drawn
        terminal &= ~_may_start(env.P, states, actions)
    acted_in = np.flatnonzero(~terminal).tolist()
    for state in acted_in:  # which grows as more are found
        for action, name in enumerate(actions):
            for chance, after, reward, ends in env.P[states[state]][name]:
                known = not ends or (after is not None and int(after) in states)
                onward = states.index(int(after)) if known else state
                outcomes.append((state, action, onward, float(chance), float(reward), bool(ends)))
                if chance > 0 and not ends and terminal[onward]:
                    terminal[onward] = False
                    acted_in.append(onward)
    names = "state", "action", "next_state", "probability", "reward", "terminated"
    columns: dict[str, Any] = dict(zip(names, zip(*outcomes, strict=True), strict=True))
    model = rlsim.Model.from_outcomes(states, actions, terminal=terminal, start=start, **columns)
    if not model.available[~terminal].all():
        raise ValueError("P leaves out an action")
    return attrs.evolve(model, start_is_sampled=bool(is_sampled))


def _may_start(table: Any, states: range, actions: range) -> rlsim.Mask:
    """The states that have rows, and that no outcome terminates in."""
    listed: set[int] = set()
    ends: set[int] = set()
    for state in states:
        with contextlib.suppress(LookupError, TypeError, ValueError):
            rows = [table[state][action] for action in actions]
            ends.update(after for row in rows for _, after, _, done in row if done)
            listed.update([state] * all(map(len, rows)))
    return np.isin(states, list(listed - ends))


def _steps_as_it_says(env: Any, model: rlsim.Model, limit: int | None) -> bool:
    """A G-test of some starts and random steps against the model."""
    starts = collections.Counter([int(env.reset(seed=0)[0])])
    starts.update(int(env.reset()[0]) for _ in range(_TRIAL_STARTS))
    tests: list[tuple[collections.Counter[Any], dict[Any, float]]]
    tests = [(starts, dict(zip(model.states, model.start.tolist(), strict=True)))]
    steps = list(random_steps(env, model.actions, limit, _TRIAL_STEPS))
    by_pair: dict[tuple[int, int], list[_Outcome]] = collections.defaultdict(list)
    for step in steps:
        by_pair[step.state, step.action].append(step.outcome)
    for pair, outcomes in by_pair.items():
        tests.append((collections.Counter(outcomes), _chances(model, *pair)))
    surprise, freedom = 0.0, 1
    for seen, chances in tests:
        if not all(chances.get(outcome) for outcome in seen):
            return False
        surprise += sum(2 * n * math.log(n / seen.total() / chances[o]) for o, n in seen.items())
        freedom += sum(map(bool, chances.values())) - 1
    likely = special.chdtrc(2 * freedom, max(surprise, 0.0)) > 1e-6
    return bool(likely) and not _ends_by_the_clock(steps, model)


def _ends_by_the_clock(steps: list[TrialStep], model: rlsim.Model) -> bool:
    """Whether the longest episodes all terminated at once, where the model makes that a fluke."""
    oldest, chance = max(step.age for step in steps), 1.0
    for state, action, (after, _), age in steps:
        if age == oldest:
            if after is not None:
                return False
            chance *= sum(p for (to, _), p in _chances(model, state, action).items() if to is None)
    return chance < 1e-9


def _chances(model: rlsim.Model, state: int, action: int) -> dict[Any, float]:
    chances: dict[_Outcome, float] = collections.defaultdict(float)
    pair = (state - model.states[0]) * len(model.actions) + action - model.actions[0]
    for i in range(*model.pair.searchsorted([pair, pair + 1])):
        after = model.states[model.next_state[i]]
        chances[_outcome(after, model.reward[i], model.terminated[i])] += model.probability[i]
    return chances


def _outcome(after: Any, reward: Any, terminated: Any) -> _Outcome:
    return None if terminated else int(after), float(reward)
