from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim import Array, Floats
from rlsim_plugins.recorders.described import ERROR, Described

_OF_RETURNS = "return_rmse"
_FILLS_A_VECTOR = 8
_TINY = 1e-280
"""A smaller sum of squares may have lost some of them to underflow."""


@attrs.define(slots=False, kw_only=True)
class RMSE(Described):
    """`rmse`: the root mean squared error against the true values.

    All the states that the stream can reach count equally. It is always on in prediction, and gives
    nothing where the truth is unknown. For a controller, the truth is the optimal action values.

    Among continuous states it is over the probes. If those have no true values, it gives
    `return_rmse`, the error against the return that followed each.
    """

    spans_runs = spans_questions = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"rmse": ERROR}

    @rlsim.hookimpl(specname="on_run_start")
    def note_returns(self, run: rlsim.Run) -> None:
        self.returns = run.problem.entries.returns

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats] | None:
        c = checkpoints
        name, truth = (
            ("rmse", c.true_values) if self.returns is None else (_OF_RETURNS, self.returns)
        )
        if truth is None or not len(c):
            return None
        return {name: self.errors(c.values, truth, c.scored)}

    def describe_metrics(self, run: rlsim.Run) -> Mapping[str, rlsim.Metric]:
        of_returns = {_OF_RETURNS: ERROR} if run.problem.is_continuous else {}
        return {**super().describe_metrics(run), **of_returns}

    def errors(self, values: Floats, truth: Floats, scored: rlsim.Mask) -> Floats:
        return root_mean_squares(values, truth, scored[None])


def root_mean_squares(values: Floats, truth: Floats, weights: Array) -> Floats:
    """Each learner's error at each checkpoint. A table with NaN in it is infinitely wrong.

    The arrays are shaped [checkpoint, learner, state]. One table of weights may serve them all.
    The truth is shaped [state], or [learner, state].
    """
    truth = np.atleast_2d(truth)
    if values.shape[1] < _FILLS_A_VECTOR:
        return _one_by_one(values, np.ascontiguousarray(truth), weights)
    by_state = [np.ascontiguousarray(each.transpose(0, 2, 1)) for each in (values, weights)]
    return _side_by_side(by_state[0], np.ascontiguousarray(truth.T), by_state[1])


@rlsim.kernel
def _one_by_one(values: Floats, truths: Floats, weights: Array) -> Floats:
    errors = np.empty(values.shape[:2])
    for k in range(len(values)):
        own = weights[min(k, len(weights) - 1)]
        for learner in range(values.shape[1]):
            total, mass, truth = 0.0, 0.0, truths[min(learner, len(truths) - 1)]
            for state in range(len(truth)):
                weight, error = own[learner, state], values[k, learner, state] - truth[state]
                total += weight * error * error if weight else 0.0
                mass += weight
            errors[k, learner] = np.sqrt(total / mass)
            if not _TINY < total < np.inf:
                errors[k, learner] = _rescaled(values[k, learner], truth, own[learner], mass)
    return errors


@rlsim.kernel
def _rescaled(values: Floats, truth: Floats, weights: Array, mass: float) -> float:
    """The same error by a slower way, which no square can overflow or underflow."""
    length = 0.0
    for state in range(len(truth)):
        if weights[state]:
            share = np.sqrt(weights[state] / mass)
            length = np.hypot(length, share * (values[state] - truth[state]))
            if not length < np.inf:
                return np.inf
    return length if mass else np.nan


@rlsim.kernel
def _side_by_side(values: Floats, truth: Floats, weights: Array) -> Floats:
    """The same sums over [checkpoint, state, learner], so that the learners vectorise."""
    n_checkpoints, n_states, n_learners = values.shape
    errors, mass = np.zeros((n_checkpoints, n_learners)), np.zeros(n_learners)
    is_shared = truth.shape[1] == 1
    for k in range(n_checkpoints):
        own, total = weights[min(k, len(weights) - 1)], errors[k]
        if k < len(weights):
            mass[:] = 0.0
            for state in range(n_states):
                for j in range(n_learners):
                    mass[j] += own[state, j]
        for state in range(n_states):
            shared = truth[state, 0]
            for j in range(n_learners):
                true_value = shared if is_shared else truth[state, j]
                weight, error = own[state, j], values[k, state, j] - true_value
                total[j] += weight * error * error if weight else 0.0
        for j in range(n_learners):
            if _TINY < total[j] < np.inf:
                total[j] = np.sqrt(total[j] / mass[j])
            else:
                own_truth = truth[:, 0 if is_shared else j]
                total[j] = _rescaled(values[k, :, j], own_truth, own[:, j], mass[j])
    return errors
