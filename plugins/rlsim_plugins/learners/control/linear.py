"""The built-in controllers over linear features."""

import math
from typing import Literal

import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim import Floats
from rlsim_plugins.learners.lambdas import lam_field
from rlsim_plugins.learners.linear.lazy import LazyTrace

_FIRST_SHARE, _PATIENCE, _LONGEST_TRACE = 0.5, 20_000, 100


@attrs.define(slots=False, kw_only=True)
class ScheduledLinearController(rlsim.LinearController):
    alpha: float | None = attrs.field(default=None, validator=validators.optional(validators.ge(0)))
    """A constant step size α for each weight. With n tilings, 1/n moves a value all the way to its
    target. Without it the step suits the features' size, and falls slowly: see the manual's page on
    step sizes.
    """

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.updates, self.longest = 0.0, 0.0

    def step_size(self, x: Floats, fading: float = 0.0) -> float:
        """Count an update. `fading` is the share of any trace that a step keeps."""
        if self.alpha is not None:
            return self.alpha
        self.updates, self.longest = self.updates + 1.0, max(self.longest, float(x @ x))
        trace = 1.0 / max(1.0 - fading, 1 / _LONGEST_TRACE)
        length = self.longest * math.sqrt(trace * (1.0 + self.updates / _PATIENCE))
        return float(_FIRST_SHARE / length) if length else 0.0


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearQLearning(ScheduledLinearController):
    """Q-learning with linear features, for continuous states or many finite ones.

    With wₐ the weights of action a, and the other symbols of `rlsim list linear-td`, a step with
    the action A does::

        δ = r + g·maxₐ wₐ·x′ − w_A·x
        w_A += αδx

    It learns off-policy, so it can diverge.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, x = transition, self.features[transition.state]
        w = self.weights[t.action]
        delta = t.reward + t.discount * self.action_values(t.next_state).max() - w @ x
        w += self.step_size(x) * delta * x


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearSarsa(ScheduledLinearController):
    """Sarsa(λ) with linear features, for continuous states or many finite ones.

    Let x be the features of a state and its action, which are 0 in the other actions' rows, and x′
    those of the next pair. With the other symbols of `rlsim list linear-td`, a step does::

        z = max(g⁻λz, x);  w += αδz            replacing
        z = g⁻λz + x;  w += αδz                accumulating

    The true online rule is van Seijen and Sutton's. With q = w·x, and q⁻ the same a step ago::

        z = g⁻λz + α(1 − g⁻λz·x)x
        w += (δ + q − q⁻)z − α(q − q⁻)x

    A pair is updated during the next step, once the next action is known. When an episode is cut,
    it draws a next action that it does not take.
    """

    lam: float = lam_field(0.0)
    """λ, from 0 for one-step targets to 1 for whole returns."""
    trace: Literal["replacing", "accumulating", "true-online"] | None = None
    """The kind of trace. A replacing one needs features that are 0 or 1, and among continuous
    states ones that give `indices`. It is the default for those, and "true-online" for any others.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:  # type: ignore[override]
        super().on_run_start()
        are_binary = self.has_sparse_features
        if not run.problem.is_continuous:
            are_binary = bool(((self.features == 0) | (self.features == 1)).all())
        self.kind_of_trace = self.trace or ("replacing" if are_binary else "true-online")
        if self.kind_of_trace == "replacing" and self.lam and not are_binary:
            raise rlsim.InputError(
                "linear-sarsa: a replacing trace needs features that are 0 or 1, and among "
                'continuous states a plugin that has indices; give trace="true-online"'
            )
        self.z = LazyTrace(self.w.shape) if self.lam else None
        self.waiting: rlsim.Transition | None = None
        self.old = 0.0  # the waiting pair's value, as it was a step ago

    @property
    def weights(self) -> Floats:
        if hasattr(self, "z") and self.z is not None:
            self.z.settle(self.w)
        return self.w

    @weights.setter
    def weights(self, weights: Floats) -> None:
        self.w = weights

    @property
    def values(self) -> Floats:  # type: ignore[override]
        """Settling would change the last bits, and so make them depend on the checkpoints."""
        weights = self.w if self.z is None else self.z.weights(self.w)
        return np.ravel(self.features @ weights.T)

    def action_values(self, state: int) -> Floats:
        x = self.features[state]
        values = self.w @ x if self.z is None else self.z.values(self.w, x)
        return np.where(self.available[state], values, -np.inf)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        due, action = self.waiting, t.action
        self.waiting = None if t.terminated or t.truncated else t
        for is_last in (False, True):  # a loop, so that `update` is compiled once
            if is_last:
                due = t if self.waiting is None else None
                action = self.choose_action(t.next_state) if t.truncated else action
            if due is not None:
                self.update(due, action)

    def update(self, t: rlsim.Transition, next_action: int) -> None:
        w, z, a = self.w, self.z, t.action
        x, y = self.features[t.state], self.features[t.next_state]
        if z is None:
            w[a] += (
                self.step_size(x) * (t.reward + t.discount * (w[next_action] @ y) - w[a] @ x) * x
            )
            return
        value, ahead = z.value(w, a, x), z.value(w, next_action, y)
        delta, fading = t.reward + t.discount * ahead - value, t.discount * self.lam
        alpha = self.step_size(x, self.gamma * self.lam)
        if self.kind_of_trace == "replacing":
            z.replace(w, a, x)
            z.move(alpha * delta)
        elif self.kind_of_trace == "accumulating":
            z.add(w, a, x, 1.0)
            z.move(alpha * delta)
        else:
            drift = value - self.old
            z.add(w, a, x, alpha * (1.0 - z.along(a, x)))
            z.move(delta + drift)
            w[a] -= alpha * drift * x
            self.old = 0.0 if t.terminated or t.truncated else ahead
        z.fade(w, 0.0 if t.truncated else fading)
