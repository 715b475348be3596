"""The model in an environment's `P`, where that describes what `step()` does."""

import collections
import contextlib
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim_plugins.sources.gym import spaces, wrappers
from rlsim_plugins.sources.gym.copies import Copy
from rlsim_plugins.sources.gym.evidence import is_borne_out, trial_rng
from rlsim_plugins.sources.gym.masks import Masks

_OF_ANOTHER_KIND = AttributeError, LookupError, TypeError, ValueError
_OF_MASKS = ", or trial steps did not find one mask for each state"
_SAMPLED_STARTS = 10_000
_FEWEST_EXPLORING_STEPS, _MOST_EXPLORING_STEPS = 2**10, 2**17


def is_gymnasiums(env: Any) -> bool:
    """Whether its `step` is one of Gymnasium's own, which draw from `P` and keep no clock."""
    return bool(type(env.unwrapped).step.__module__.startswith("gymnasium.envs."))


def model_of(
    env: Any, copy_of: Callable[[int], Copy], limit: int | None, *, masked: bool
) -> rlsim.Model | str:
    """The model, or why there is none. If `masked`, a state lacks its masked actions.

    Only copies of `env` are read and stepped.
    """
    gymnasium, inner = rlsim.require("gymnasium", extra="gym"), env.unwrapped
    own_spaces = env.observation_space, env.action_space
    stepping = [cls.__module__ for cls in type(inner).__mro__ if "step" in vars(cls)]
    built_in = [module.startswith("gymnasium.envs.") for module in stepping]
    if not hasattr(inner, "P"):
        return "the environment has no P"
    if not all(isinstance(space, gymnasium.spaces.Discrete) for space in own_spaces):
        return "P needs Discrete observations and actions"
    if (
        getattr(inner, "fickle_passenger", False)
        or not wrappers.is_bare(env)
        or "step" in vars(inner)
        or (any(built_in) and not built_in[0])
    ):
        return "a wrapper, a subclass or an option may change what step() does"
    with unrendered(copy_of(2)) as spare:
        if np.ndim(spare.unwrapped.reset(seed=0)[0]):
            return "its observations are not single numbers"
    states, actions = (each for space in own_spaces for each in spaces.ranges(space) or ())
    trials, is_drawn = None, False
    if getattr(inner, "initial_state_distrib", None) is None:
        with unrendered(copy_of(2)) as spare:
            trials = [int(spare.reset(seed=0)[0])]
            unused = spare.np_random.bit_generator.state
            trials += [int(spare.reset()[0]) for _ in range(_SAMPLED_STARTS - 1)]
            is_drawn = repr(spare.np_random.bit_generator.state) != repr(unused)

    def read(masks: Mapping[int, rlsim.Mask] | None) -> rlsim.Model | None:
        # P may be of another kind, or lead to a state whose mask has not been seen yet.
        with copy_of(0) as spare, contextlib.suppress(*_OF_ANOTHER_KIND):
            return _read(spare.env.unwrapped, states, actions, trials, masks)
        return None

    if masked:
        with contextlib.closing(_found_masks(copy_of(3), actions)) as searches:
            model = next(filter(None, map(read, searches)), None)
    else:
        model = read(None)
    if model is None:
        return f"P has another form, or lacks an action{_OF_MASKS if masked else ''}"
    if is_drawn:  # a rare start may be hidden, even if all the trials began alike
        model = attrs.evolve(model, start_is_sampled=True)
    with unrendered(copy_of(1)) as spare:
        is_right = is_borne_out(spare.unwrapped, model, limit, is_trusted=is_gymnasiums(env))
    return model if is_right else "trial steps disagree with P"


@contextlib.contextmanager
def unrendered(spare: Copy) -> Iterator[Any]:
    """A copy's environment, in place and ready for a trial."""
    with spare, spare.env:
        vars(spare.env.unwrapped).update(render_mode=None, render=lambda *_, **__: None)
        yield spare.env


def _found_masks(spare: Copy, actions: range) -> Generator[dict[int, rlsim.Mask], None, None]:
    """Each state's mask, after ever more steps. It stops if a state has two.

    The steps head for whatever has been tried least lately, as in Korf's learning real-time A*.
    They ignore any time limit, as the truth does.
    """
    found: dict[int, rlsim.Mask] = {}
    distances = collections.defaultdict[int, rlsim.Floats](lambda: np.zeros(len(actions)))
    rng, age = trial_rng(), 0
    with unrendered(spare) as env:
        env, masks = env.unwrapped, Masks(env, actions)
        state, info = env.reset(seed=0)
        for count in range(1, _MOST_EXPLORING_STEPS + 1):
            mask = np.ones(len(actions), bool) if (given := masks(info)) is None else given
            if not (mask.any() and np.array_equal(found.setdefault(int(state), mask), mask)):
                return
            own = distances[int(state)]
            own[~mask] = np.inf
            action = (own + rng.random(len(actions))).argmin()
            state, _, *ends, info = env.step(actions[action])
            if any(ends) or (age := age + 1) == _FEWEST_EXPLORING_STEPS:
                (state, info), age = env.reset(), 0
            own[action] = 1 + max(own[action], distances[int(state)].min())
            if count.bit_count() == 1 and count >= _FEWEST_EXPLORING_STEPS:
                yield found


def _read(
    env: Any,
    states: range,
    actions: range,
    trials: list[int] | None,
    masks: Mapping[int, rlsim.Mask] | None,
) -> rlsim.Model:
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
        terminal &= ~(np.isin(states, list(masks)) if masks else _may_start(env.P, states, actions))
    acted_in = np.flatnonzero(~terminal).tolist()
    for state in acted_in:  # which grows as more are found
        for action, name in enumerate(actions):
            if masks is not None and not masks[states[state]][action]:
                continue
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
    expected = [masks[states[state]] for state in sorted(acted_in)] if masks else True
    if (model.available[~terminal] != expected).any():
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
