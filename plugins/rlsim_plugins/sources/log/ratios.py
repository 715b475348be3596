"""Importance ratios, for evaluating a policy other than the one that was logged."""

from typing import Any

import attrs
import numpy as np

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import rounding

_ROUNDING = 0.011
"""What probabilities written to two places, such as three of 0.33, may lack of 1."""


def under_policy(recording: rlsim.Recording, policy: Any, behaviour: Any) -> rlsim.Recording:
    if policy is None and behaviour is not None:
        raise rlsim.InputError("with a log, behaviour needs a policy to evaluate")
    if recording.actions is None:
        if policy is not None:
            raise rlsim.InputError("to evaluate another policy, the log needs an action column")
        return recording
    if policy is None:
        return _as_logged(recording)

    states, visited = recording.states, recording.counts.sum(axis=1) > 0
    policy, actions = rlsim.policy_for_data(policy, states, recording.actions, visited)
    if behaviour is not None:
        behaviour, actions = rlsim.policy_for_data(behaviour, states, actions, visited, "behaviour")
        policy = np.pad(policy, [(0, 0), (0, len(actions) - policy.shape[1])])
    recording = attrs.evolve(recording, actions=actions, policy=policy)
    pair = recording.pairs
    if behaviour is not None:
        taken = behaviour.ravel()[pair]
        if not taken.all():
            raise rlsim.InputError("the log holds an action that the behaviour never takes")
    elif recording.probability is not None:
        taken = _unrounded(recording.probability, pair, policy.shape)
        table, is_fixed = _by_pair(taken, pair, policy.shape)
        table = np.where(table.any(axis=1, keepdims=True), table, policy)
        if is_fixed.all() and np.allclose(table.sum(axis=1), 1):
            behaviour = table
    else:
        return recording.with_counted_ratios()
    return attrs.evolve(
        recording,
        columns=recording.columns | {"rho": policy.ravel()[pair] / taken},
        behaviour=behaviour,
        probability=taken,
        unlogged=(policy * (recording.counts == 0)).sum(axis=1),
    )


def _as_logged(recording: rlsim.Recording) -> rlsim.Recording:
    """Under the logged policy, or the one that the log's own ratios are for."""
    rho, pair, shape = recording.columns.get("rho"), recording.pairs, recording.counts.shape
    weights = np.bincount(pair, rho, shape[0] * shape[1]).reshape(shape) * 1.0
    weights[~weights.any(axis=1)] = 1.0
    unlogged = None
    if recording.probability is not None and rho is not None:
        target, is_fixed = _by_pair(rho * recording.probability, pair, shape)
        lacking = 1 - target.sum(axis=1)
        unlogged = np.where(is_fixed & (lacking > _ROUNDING), lacking, 0.0)
    policy = weights / weights.sum(axis=1, keepdims=True)
    return attrs.evolve(recording, policy=policy, unlogged=unlogged)


def _unrounded(chances: Floats, pair: Ints, shape: tuple[int, ...]) -> Floats:
    """Three actions logged as 0.33 had a third each. Over long episodes the difference adds up."""
    table, is_fixed = _by_pair(chances, pair, shape)
    state, action = np.nonzero(table * is_fixed[:, None])
    if len(state):
        table[state, action] = rounding.normalised(table[state, action], state)
    return np.where(is_fixed[pair // shape[1]], table.ravel()[pair], chances)


def _by_pair(chances: Floats, pair: Ints, shape: tuple[int, ...]) -> tuple[Floats, Mask]:
    """Each step's chance as a table, and the states in which it depends on the action alone."""
    table = np.zeros(shape)
    table.ravel()[pair] = chances
    differs = ~np.isclose(table.ravel()[pair], chances, rtol=1e-9, atol=0)
    return table, np.bincount(pair[differs] // shape[1], minlength=shape[0]) == 0
