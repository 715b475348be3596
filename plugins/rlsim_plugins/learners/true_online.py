import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lambdas import LambdaLearner


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TrueOnline(LambdaLearner):
    """True online TD(λ), which equals the online λ-return algorithm exactly.

    It is on-policy only. With the symbols of `rlsim list td0`, a trace z, and D for the change that
    the previous step made to V(S), a step does::

        z(S) += α(1 − z(S))
        V += (δ + D)z
        V(S) −= αD
        z *= γλ
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.z = np.zeros(run.n_states)
        self.old = 0.0  # the estimate of this step's state, as it was a step ago

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v, z = transition, self.values, self.z
        alpha = self.step_size(
            t.state, t.discount, t.next_state, lam=self.lam, kept=1.0 - t.truncated
        )
        following = v[t.next_state]
        delta = t.reward + t.discount * following - v[t.state]
        drift = v[t.state] - self.old
        z[t.state] += alpha * (1.0 - z[t.state])
        v += (delta + drift) * z
        v[t.state] -= alpha * drift
        z *= t.discount * self.lam
        self.old = following

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        self.z[:] = self.old = 0.0
