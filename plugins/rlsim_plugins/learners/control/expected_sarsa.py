import attrs

import rlsim
from rlsim_plugins.learners.control.base import OneStepController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class ExpectedSarsa(OneStepController):
    """Expected Sarsa: Sarsa with the mean over the next action in its target.

    Q(S, A) moves toward R + γ Σₐ π(a|S′)Q(S′, a), where π is ε-greedy. Like `sarsa`, it finds the
    best policy for an agent that keeps exploring. See also `rlsim list q-learning`.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q = transition, self.q
        target = t.reward + t.discount * self.expected(t.next_state)
        q[t.state, t.action] += self.alpha_for(t) * (target - q[t.state, t.action])
