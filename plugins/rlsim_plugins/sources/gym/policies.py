"""Turns a policy function into an array, and a table over found states into a function."""

import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats
from rlsim_plugins.sources.gym import table, wrappers
from rlsim_plugins.sources.gym.copies import Copy
from rlsim_plugins.sources.gym.evidence import random_steps
from rlsim_plugins.sources.gym.stepping import as_chances

_TRIAL_STEPS = 500


class DrawsActions(rlsim.InputError):
    """A function answers differently when it is asked again."""


class ReadsEnvironment(rlsim.InputError):
    """A function depends on more of the environment's state than the observation."""


def tabulated(
    policy: Callable[[Any], Any],
    role: str,
    model: rlsim.Model,
    spare: Copy | None,
    limit: int | None,
) -> Floats:
    """`spare` is a copy of the environment, if the function could refer to that."""
    actions = range(int(model.actions[0]), int(model.actions[-1]) + 1)

    def ask_everywhere() -> Floats:
        tables = np.zeros((3, *model.shape))
        for attempt in tables:
            for state in np.flatnonzero(~model.terminal):
                attempt[state] = as_chances(policy(model.states[state]), actions)
        if not (tables == tables[0]).all():
            raise DrawsActions(f"the {role} draws its own actions; have it return probabilities")
        return np.array(tables[0])

    if spare is None:
        return ask_everywhere()
    reads = ReadsEnvironment(
        f"the {role} reads what the environment changes as it steps, so it has no exact values "
        "and cannot be sampled; have it use only the observation that it is given"
    )
    with table.unrendered(spare) as env:
        try:
            with _without_what_changes(env, model, limit):
                chances = ask_everywhere()
        except AttributeError as error:
            if not isinstance(error.obj, rlsim.require("gymnasium", extra="gym").Env | None):
                raise
            raise reads from error
        # What is changed in place, or read with a default, shows only in the answers.
        for step in random_steps(env.unwrapped, model, limit, _TRIAL_STEPS, model.available):
            state = step.outcome[0]
            if state is not None and state in model.states:
                assumed = chances[model.states.index(state)]
                if assumed.any() and as_chances(policy(state), actions) != assumed.tolist():
                    raise reads
    return chances


def by_label(
    given: pd.DataFrame, observe: Callable[[Any], Hashable], actions: range, role: str
) -> Callable[[Any], Floats]:
    """A state that the table lacks takes every action alike, as a controller would have."""
    states = rlsim.States(dict.fromkeys(given.get("state", given.index)))
    chances = rlsim.checked_policy(given, states, np.array(actions), role=role)
    rows, anyhow = dict(zip(states, chances, strict=True)), np.full(len(actions), 1 / len(actions))
    return lambda observation: rows.get(observe(observation), anyhow)


@contextlib.contextmanager
def _without_what_changes(env: Any, model: rlsim.Model, limit: int | None) -> Iterator[None]:
    """Remove the attributes that stepping sets, and those in which wrappers keep count."""
    own = vars(env.unwrapped)
    before, changed = dict(own), set[str]()
    env.unwrapped.reset(seed=0)
    for _ in random_steps(env.unwrapped, model, limit, _TRIAL_STEPS, model.available):
        changed.update(name for name in own if name not in before or own[name] is not before[name])
    plain = vars(rlsim.require("gymnasium", extra="gym").Wrapper(env))
    places = [(own, name) for name in changed if name in own]
    for layer in map(vars, wrappers.layers(env)):
        places += [(layer, name) for name in layer if name not in plain]
    removed = [(holder, name, holder.pop(name)) for holder, name in places]
    try:
        yield
    finally:
        for holder, name, value in removed:
            holder[name] = value
