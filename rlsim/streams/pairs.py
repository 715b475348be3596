"""Action values: a problem and its stream, seen as a chain over (state, action) pairs."""

import functools
from collections.abc import Iterator

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.core.entries import Entries
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.streams.budget import Budget
from rlsim.streams.checker import checked_batches

_UNLIMITED = Budget("step", 2**62, 2**62, whole_stream=True)
_ROUNDED = 1e-3
"""True values that were typed in may be off by this share of the largest."""


def over_pairs(problem: Problem) -> Problem:
    """The problem whose states are this one's pairs, so that any learner of V learns Q."""
    if problem.is_continuous:
        raise InputError(
            'predict="q" needs finite states, and this source\'s are continuous; leave it out'
        )
    if problem.actions is None or problem.policy is None:
        raise InputError('predict="q" needs a source whose states, actions and policy are known')
    refuse_stale_model(problem)
    # A log may not know its behaviour. The policy itself then draws the actions after cuts.
    acting = problem.policy if problem.behaviour is None else problem.behaviour
    taken = acting > 0
    ratios = np.divide(problem.policy, acting, out=np.zeros(taken.shape), where=taken)
    stream = functools.partial(_pair_stream, problem, acting.cumsum(axis=1), ratios)
    return problem.over(_of_actions(problem, taken), stream=stream)


def refuse_stale_model(problem: Problem) -> None:
    """True action values come from the model and the true values, so the two must agree.

    They may not in a wrapper that has changed the rewards, and kept its inner source's model.
    """
    model, values, policy = problem.model, problem.true_values, problem.policy
    if model is None or values is None or policy is None:
        return
    expected = np.sum(policy * model.action_values(values, problem.gamma), 1, where=policy > 0)
    size = np.abs(model.reward).max() + np.abs(values[problem.reachable]).max(initial=0)
    for state in np.flatnonzero(problem.reachable & (np.abs(expected - values) > _ROUNDED * size)):
        raise InputError(
            f"a Problem's model does not fit its true_values: state {problem.states[state]!r} is "
            f"worth {values[state]:.6g}, and by the model {expected[state]:.6g}; give model=None "
            "if it no longer describes the steps"
        )


def for_control(problem: Problem) -> Problem:
    """A controller's steps are between states, and its values are of pairs."""
    if problem.actions is None or problem.environment is None:
        raise InputError("a Problem for control needs its actions and an environment")
    taken = np.ones((len(problem.states), len(problem.actions)), bool)
    if problem.model is not None and problem.true_values is not None:
        taken = np.isfinite(problem.model.action_values(problem.true_values, problem.gamma))
    elif problem.true_values is not None:
        raise InputError("a Problem for control needs a model, to have true_values")
    return attrs.evolve(problem, controlled=_of_actions(problem, taken))


def available_actions(problem: Problem) -> Mask:
    """In control, shaped [state, action]. A terminal state has them all, so that any max works."""
    lacking = problem.entries.terminal.reshape(len(problem.states), -1)
    available: Mask = ~lacking | problem.terminal[:, None]
    return available


def _of_actions(problem: Problem, taken: Mask) -> Entries:
    assert problem.actions is not None
    model, truth, unsupported = problem.model, problem.true_values, problem.unsupported_actions
    available = problem.actions_of_probes if model is None else model.available
    entries = problem.of_states.by_action(
        problem.actions,
        np.ones(taken.shape, bool) if available is None else available,
        taken,
        None if model is None or truth is None else model.action_values(truth, problem.gamma),
    )
    return attrs.evolve(entries, unsupported=None if unsupported is None else unsupported.ravel())


def _pair_stream(
    problem: Problem, cumulative: Floats, ratios: Floats, rng: np.random.Generator
) -> Iterator[Transitions]:
    width = ratios.shape[1]
    (spare,) = rng.spawn(1)  # so that the draws at cuts leave the stream as it is for V
    waiting = Transitions.join([])
    # Checked before pairing, which would turn a wrong action into another state's pair.
    for batch in checked_batches(problem.stream(rng), problem, _UNLIMITED):
        steps = Transitions.join([waiting, batch])
        next_action, rho = np.roll(steps.action, -1), np.roll(steps.rho, -1)
        cuts = np.flatnonzero(steps.truncated & ~steps.terminated)
        at = steps.next_state[cuts]
        draws = spare.random(len(cuts)) * cumulative[at, -1]
        next_action[cuts] = (cumulative[at, :-1] <= draws[:, None]).sum(axis=1)
        rho[cuts] = ratios[at, next_action[cuts]]
        next_action[steps.terminated], rho[steps.terminated] = 0, 1.0
        # The last step's next action is in the next batch, unless its episode ends.
        ready = len(steps) - (not (steps.terminated[-1] or steps.truncated[-1]))
        waiting = steps[ready:]
        yield steps.replace(
            state=steps.state * width + steps.action,
            next_state=steps.next_state * width + next_action,
            rho=rho,
        )[:ready]
