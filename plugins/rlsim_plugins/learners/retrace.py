from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lambdas import LambdaLearner
from rlsim_plugins.learners.target import known_policy


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Retrace(LambdaLearner):
    """Retrace(λ), for action values. At λ=0 it is expected Sarsa.

    δ = R + γ Σ π(a|S′) Q(S′, a) − Q(S, A), and the trace fades by γλ·min(1, ρ) of the next action.
    """

    uses_rho = True

    trace: Literal["retrace", "tree-backup"] = "retrace"
    """Tree backup fades the trace by γλπ instead."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.policy, self.z = known_policy(run), np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q, z, n_actions = transition, self.values, self.z, self.policy.shape[1]
        after, action = divmod(t.next_state, n_actions)
        expected = self.policy[after] @ q[after * n_actions : (after + 1) * n_actions]
        delta = t.reward + t.discount * expected - q[t.state]
        z[t.state] += self.step_size(t.state, t.discount, t.next_state)
        q += delta * z
        kept = min(1.0, t.rho) if self.trace == "retrace" else self.policy[after, action]
        z *= 0.0 if t.truncated else t.discount * self.lam * kept

    def accept(self, run: rlsim.Run) -> None:
        if run.predict != "q":
            raise rlsim.InputError('it learns action values; give predict="q"')
        known_policy(run)
