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
        self.policy = known_policy(run)
        self.z, self.alphas = np.zeros(run.n_states), np.zeros(run.n_states)
        self.steps, self.mean_kept = 0, 1.0  # the default step needs to know how long traces last

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q, z, n_actions = transition, self.values, self.z, self.policy.shape[1]
        after, action = divmod(t.next_state, n_actions)
        expected = self.policy[after] @ q[after * n_actions : (after + 1) * n_actions]
        delta = t.reward + t.discount * expected - q[t.state]
        lam = self.lam * self.mean_kept
        self.alphas[t.state] = self.step_size(t.state, t.discount, t.next_state, 1.0, lam)
        z[t.state] += 1.0
        q += self.alphas * delta * z
        kept = min(1.0, t.rho) if self.trace == "retrace" else self.policy[after, action]
        z *= 0.0 if t.truncated else t.discount * self.lam * kept
        if not t.terminated:
            self.steps += 1
            self.mean_kept += (kept - self.mean_kept) / self.steps

    def accept(self, run: rlsim.Run) -> None:
        if run.predict != "q":
            raise rlsim.InputError('it learns action values; give predict="q"')
        known_policy(run)
