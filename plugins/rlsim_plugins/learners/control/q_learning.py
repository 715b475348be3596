import attrs

import rlsim
from rlsim_plugins.learners.control.base import OneStepController


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class QLearning(OneStepController):
    """Q-learning: Q(S, A) moves toward R + γ maxₐ Q(S′, a).

    These hold for every built-in controller:

    - γ counts as 0 on a step that terminates.
    - With a large constant `alpha` the values stay noisy, so a run's greedy policy may walk into a
      wall for ever. On `cliff` at 0.5, about one run of `sarsa` in five ends so.
    - It may keep a slightly longer route in a maze. A larger `epsilon` or a high `initial` helps.
    - Its class is in `rlsim_plugins.learners.control`. A subclass's `on_run_start` must call
      `super().on_run_start()`.
    """

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, q = transition, self.q
        target = t.reward + t.discount * q[t.next_state].max()
        q[t.state, t.action] += self.alpha_for(t) * (target - q[t.state, t.action])
