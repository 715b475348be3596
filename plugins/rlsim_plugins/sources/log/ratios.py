"""Importance ratios, for evaluating a policy other than the one that was logged."""

import attrs
import numpy as np

import rlsim
from rlsim import Floats, Ints
from rlsim_plugins.sources.log.episodes import Logged


def under_policy(logged: Logged, task: rlsim.Task) -> rlsim.Recording:
    recording, columns = logged.recording, logged.recording.columns
    states, actions = recording.states, recording.actions
    if task.policy is None and task.behaviour is not None:
        raise rlsim.InputError("with a log, behaviour needs a policy to evaluate")
    if actions is None:
        if task.policy is not None:
            raise rlsim.InputError("to evaluate another policy, the log needs an action column")
        return recording
    shape = len(states), len(actions)
    pair = columns["state"] * len(actions) + columns["action"]
    if task.policy is None:
        weights = np.bincount(pair, columns.get("rho"), shape[0] * shape[1]).reshape(shape) * 1.0
        weights[~weights.any(axis=1)] = 1.0
        return attrs.evolve(recording, policy=weights / weights.sum(axis=1, keepdims=True))

    policy, behaviour = rlsim.checked_policy(task.policy, states, actions), None
    if task.behaviour is not None:
        behaviour = rlsim.checked_policy(task.behaviour, states, actions, role="behaviour")
        taken = behaviour.ravel()[pair]
        if not taken.all():
            raise rlsim.InputError("the log holds an action that the behaviour never takes")
    elif logged.probability is not None:
        taken = logged.probability
        behaviour = _tabulated(taken, pair, policy)
    else:
        raise rlsim.InputError(
            "to evaluate another policy, give the log a probability column, or give behaviour"
        )
    columns = columns | {"rho": policy.ravel()[pair] / taken}
    return attrs.evolve(recording, columns=columns, policy=policy, behaviour=behaviour)


def _tabulated(taken: Floats, pair: Ints, policy: Floats) -> Floats | None:
    """The behaviour, if the logged probabilities are all of it and depend on the state alone."""
    table = np.zeros(policy.shape)
    table.ravel()[pair] = taken
    table = np.where(table.any(axis=1, keepdims=True), table, policy)
    whole = np.allclose(table.sum(axis=1), 1) and np.allclose(table.ravel()[pair], taken)
    return table if whole else None
