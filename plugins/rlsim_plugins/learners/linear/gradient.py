"""The gradient TD family. Second weights h, with the step size ηα, estimate δ from x."""

from typing import Any

import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner


@attrs.define(slots=False, kw_only=True)
class GradientLearner(TraceLearner):
    eta: float = attrs.field(default=1.0, validator=validators.ge(0))
    """η: the step size of the second weights h, as a multiple of α."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.h = np.zeros(len(self.weights))

    def alpha_of_w(self, x: rlsim.Floats, t: rlsim.Transition, gradient: bool = False) -> Any:
        """α. By default neither it nor ηα is above the default step."""
        alpha = self.alpha_for(x, t, t.rho, gradient=gradient)
        return alpha / max(self.eta, 1.0) if self.alpha is None else alpha


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TDC(GradientLearner):
    """Linear TD with gradient correction, for off-policy learning.

    With the symbols of `rlsim list linear-td`, a step does::

        z = ρ(g⁻λz + x)
        w += α(δz − (1 − λ)(z·h)y)
        h += ηα(δz − (h·x)x)

    Some programs put an extra ρ on (h·x)x. That changes single runs, but not the mean update.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, w, h, z = transition, self.weights, self.h, self.z
        x, y, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        alpha = self.alpha_of_w(x, t, gradient=True)
        w += alpha * (delta * z - (1.0 - self.lam) * (z @ h) * y)
        h += self.eta * alpha * (delta * z - (h @ x) * x)
        self.fading = t.discount


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TDRC(GradientLearner):
    """Linear TD with regularised corrections: TDC with h pulled toward 0.

    With the symbols of `rlsim list linear-td`, a step does::

        z = ρ(g⁻λz + x)
        w += α(δz − (1 − λ)(z·h)y)
        h += ηα(δz − (h·x)x − βh)
    """

    beta: float = attrs.field(default=1.0, validator=validators.ge(0))
    """β: the strength of the pull."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.pull: Any = self.beta
        if self.alpha is None:  # the default steps are in each feature's own units, so β must be
            self.pull = self.beta * self.largest_squares

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, w, h, z = transition, self.weights, self.h, self.z
        x, y, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        alpha = self.alpha_of_w(x, t)
        w += alpha * (delta * z - (1.0 - self.lam) * (z @ h) * y)
        h += self.eta * alpha * (delta * z - (h @ x) * x - self.pull * h)
        self.fading = t.discount


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class GTD2(GradientLearner):
    """GTD2: linear gradient TD, for off-policy learning.

    With the symbols of `rlsim list linear-td`, a step does::

        z = ρ(g⁻λz + x)
        w += α((h·x)x − (1 − λ)(z·h)y)
        h += ηα(δz − (h·x)x)

    Some programs put an extra ρ on (h·x)x. That changes single runs, but not the mean update.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, w, h, z = transition, self.weights, self.h, self.z
        x, y, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        alpha, expected = self.alpha_of_w(x, t, gradient=True), h @ x
        w += alpha * (expected * x - (1.0 - self.lam) * (z @ h) * y)
        h += self.eta * alpha * (delta * z - expected * x)
        self.fading = t.discount


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class HTD(GradientLearner):
    """Hybrid TD: linear TD on-policy, with a gradient correction off-policy.

    With the symbols of `rlsim list linear-td`, and the behaviour's own trace u, a step does::

        z = ρ(g⁻λz + x)
        u = g⁻λu + x
        w += α(δz + ((z − u)·h)(x − y))
        h += ηα(δz − (u·h)(x − y))

    Off-policy it can diverge at any constant `alpha`, even with one-hot features.
    """

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        super().on_run_start()
        self.u = np.zeros(len(self.weights))

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, w, h, z, u = transition, self.weights, self.h, self.z, self.u
        x, y, delta = self.terms(t)
        z[:] = t.rho * (self.fading * self.lam * z + x)
        u[:] = self.fading * self.lam * u + x
        alpha = self.alpha_of_w(x, t)
        w += alpha * (delta * z + ((z - u) @ h) * (x - y))
        h += self.eta * alpha * (delta * z - (u @ h) * (x - y))
        self.fading = t.discount
