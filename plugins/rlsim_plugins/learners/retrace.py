from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lambdas import LambdaLearner
from rlsim_plugins.learners.tables import refuse_continuous
from rlsim_plugins.learners.target import known_policy


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Retrace(LambdaLearner):
    """Retrace(λ), for action values. At λ=0 it is expected Sarsa.

    It needs `predict="q"` and a known policy π, and works off-policy. With a trace z, a step does::

        δ = R + γ Σₐ π(a|S′)Q(S′, a) − Q(S, A)
        z(S, A) += 1
        Q += αδz
        z *= γλc
    """

    uses_rho = True

    trace: Literal["retrace", "tree-backup"] = "retrace"
    """Sets c from the next action: min(1, ρ) for "retrace", where ρ is the action's importance
    ratio, or its chance under π for "tree-backup".
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.policy = known_policy(run)
        self.z, self.alphas = np.zeros(run.n_states), np.zeros(run.n_states)
        self.steps, self.mean_fading = 0, 0.0

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q, z, n_actions = transition, self.values, self.z, self.policy.shape[1]
        after, action = divmod(t.next_state, n_actions)
        expected = self.policy[after] @ q[after * n_actions : (after + 1) * n_actions]
        delta = t.reward + t.discount * expected - q[t.state]
        kept = min(1.0, t.rho) if self.trace == "retrace" else self.policy[after, action]
        fading = t.discount * self.lam * kept * (not t.truncated)
        z[t.state] += 1.0
        self.alphas[t.state] = self.alpha_for(t, fading)
        q += self.alphas * delta * z
        z *= fading

    def alpha_for(self, t: rlsim.Transition, fading: float) -> float:
        """α. The default stays under 1 over a trace's length, or errors would feed on others."""
        self.steps += 1
        self.mean_fading += (fading - self.mean_fading) / self.steps
        alpha = self.step_size(t.state, t.discount, t.next_state, 1.0, self.mean_fading)
        length = 1.0 / max(1.0 - self.mean_fading, 1.0 / self.steps)
        return alpha / (1.0 + alpha * (length - 1.0)) if self.adaptive else alpha

    def accept(self, run: rlsim.Run) -> None:
        refuse_continuous(run)
        if run.predict != "q":
            raise rlsim.InputError('it learns action values; give predict="q"')
        known_policy(run)
