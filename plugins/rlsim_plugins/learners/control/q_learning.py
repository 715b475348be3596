import attrs

import rlsim
from rlsim_plugins.learners.control.base import OneStepController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class QLearning(OneStepController):
    """Q-learning: Q(S, A) moves toward R + γ maxₐ Q(S′, a)."""

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q = transition, self.q
        target = t.reward + t.discount * q[t.next_state].max()
        q[t.state, t.action] += self.alpha_for(t) * (target - q[t.state, t.action])
