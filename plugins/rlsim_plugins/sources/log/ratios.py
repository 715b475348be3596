"""Importance ratios, for evaluating a policy other than the one that was logged."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Array, Floats, Ints, Mask
from rlsim_plugins.sources.log.episodes import Logged

_ROUNDING = 0.011
"""What probabilities written to two places, such as three of 0.33, may lack of 1."""


def under_policy(logged: Logged, task: rlsim.Task) -> rlsim.Recording:
    recording, columns = logged.recording, logged.recording.columns
    states, actions = recording.states, recording.actions
    if task.policy is None and task.behaviour is not None:
        raise rlsim.InputError("with a log, behaviour needs a policy to evaluate")
    if actions is None:
        if task.policy is not None:
            raise rlsim.InputError("to evaluate another policy, the log needs an action column")
        return recording
    actions = _with_unlogged(actions, task.policy, task.behaviour)
    recording = attrs.evolve(recording, actions=actions)
    shape = len(states), len(actions)
    pair = columns["state"] * len(actions) + columns["action"]
    if task.policy is None:
        weights = np.bincount(pair, columns.get("rho"), shape[0] * shape[1]).reshape(shape) * 1.0
        weights[~weights.any(axis=1)] = 1.0
        unlogged = None
        if logged.probability is not None and "rho" in columns:
            target, is_fixed = _by_pair(columns["rho"] * logged.probability, pair, shape)
            lacking = 1 - target.sum(axis=1)
            unlogged = np.where(is_fixed & (lacking > _ROUNDING), lacking, 0.0)
        policy = weights / weights.sum(axis=1, keepdims=True)
        return attrs.evolve(recording, policy=policy, unlogged=unlogged)

    policy, behaviour = rlsim.checked_policy(task.policy, states, actions), None
    if task.behaviour is not None:
        behaviour = rlsim.checked_policy(task.behaviour, states, actions, role="behaviour")
        taken = behaviour.ravel()[pair]
        if not taken.all():
            raise rlsim.InputError("the log holds an action that the behaviour never takes")
    elif logged.probability is not None:
        taken = logged.probability
        table, is_fixed = _by_pair(taken, pair, shape)
        table = np.where(table.any(axis=1, keepdims=True), table, policy)
        if is_fixed.all() and np.allclose(table.sum(axis=1), 1):
            behaviour = table
    else:
        raise rlsim.InputError(
            "to evaluate another policy, give the log a probability column, or give behaviour"
        )
    absent = np.bincount(pair, minlength=policy.size).reshape(shape) == 0
    return attrs.evolve(
        recording,
        columns=columns | {"rho": policy.ravel()[pair] / taken},
        policy=policy,
        behaviour=behaviour,
        unlogged=(policy * absent).sum(axis=1),
    )


def _with_unlogged(actions: Array, *policies: Any) -> Array:
    """The logged actions, and then any others that a policy given as a mapping names."""
    known = rlsim.States(actions)
    named = [
        action
        for policy in policies
        if isinstance(policy, Mapping)
        for choice in policy.values()
        for action in (choice if isinstance(choice, Mapping) else [choice])
        if isinstance(action, str | int) and action not in known and str(action) not in known
    ]
    return rlsim.States([*actions.tolist(), *dict.fromkeys(named)]).labels if named else actions


def _by_pair(chances: Floats, pair: Ints, shape: tuple[int, int]) -> tuple[Floats, Mask]:
    """Each step's chance as a table, and the states in which it depends on the action alone."""
    table = np.zeros(shape)
    table.ravel()[pair] = chances
    differs = ~np.isclose(table.ravel()[pair], chances, rtol=1e-9, atol=0)
    return table, np.bincount(pair[differs] // shape[1], minlength=shape[0]) == 0
