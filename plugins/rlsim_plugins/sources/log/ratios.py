"""Importance ratios, for evaluating a policy other than the one that was logged."""

import logging

import attrs
import numpy as np

import rlsim
from rlsim import Floats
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
    counts = np.bincount(pair, minlength=np.prod(shape)).reshape(shape)
    if task.policy is None:
        weights = np.bincount(pair, columns.get("rho"), counts.size).reshape(shape) * 1.0
        weights[~weights.any(axis=1)] = 1.0
        return attrs.evolve(recording, policy=weights / weights.sum(axis=1, keepdims=True))

    policy = rlsim.checked_policy(task.policy, states, actions)
    if task.behaviour is not None:
        taken = rlsim.checked_policy(task.behaviour, states, actions, role="behaviour").ravel()[
            pair
        ]
        if not taken.all():
            raise rlsim.InputError("the log holds an action that the behaviour never takes")
    elif logged.probability is not None:
        taken = logged.probability
    else:
        raise rlsim.InputError(
            "to evaluate another policy, give the log a probability column, or give behaviour"
        )
    mean_taken = np.bincount(pair, taken, counts.size).reshape(shape) / np.maximum(counts, 1)
    _check_coverage(recording, policy, mean_taken)
    rho = policy.ravel()[pair] / taken
    return attrs.evolve(recording, columns=columns | {"rho": rho}, policy=policy)


def _check_coverage(recording: rlsim.Recording, policy: Floats, behaviour: Floats) -> None:
    """An action may be absent by chance, unless the logged ones use up all the probability."""
    assert recording.actions is not None
    certain = behaviour.sum(axis=1) > 1 - 1e-6
    rlsim.refuse_uncovered(policy, behaviour, certain, recording.states, recording.actions)
    gaps = behaviour.any(axis=1) & ((policy > 0) & (behaviour == 0)).any(axis=1)
    if gaps.any():
        logging.getLogger("rlsim").warning(
            "rlsim: in %d states, such as %r, the policy takes an action that was never logged",
            gaps.sum(),
            recording.states[int(gaps.argmax())],
        )
