import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.returns import count_due, new_watch, window


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LinearMC(rlsim.ScheduledLinearLearner):
    """Gradient Monte Carlo: linear values move toward the return.

    At an episode's end, in time order, w += α(G − w·x)x, where w is the weights, x a state's
    features and G its return. It is on-policy only. It treats cut episodes, streams that never end
    and discounts that vary as `rlsim list mc` describes. Among continuous states, any stream with
    γ < 1 and no time limit counts as one that never ends.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.window, self.watch, self.length = window(run), new_watch(run), 0
        self.states, self.rewards, self.discounts = np.zeros(64, int), np.zeros(64), np.zeros(64)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        if self.length == len(self.states):
            self.states = np.concatenate((self.states, self.states))
            self.rewards = np.concatenate((self.rewards, self.rewards))
            self.discounts = np.concatenate((self.discounts, self.discounts))
        i, self.length = self.length, self.length + 1
        self.states[i], self.rewards[i], self.discounts[i] = t.state, t.reward, t.discount
        due = self.length
        if not (t.terminated or t.truncated):
            due = count_due(self.length, 2 * self.window, self.window, self.watch, t.discount)
        if due:
            self.complete_oldest(due, t)

    def complete_oldest(self, count: int, last: rlsim.Transition) -> None:
        w, returns, leanings = self.weights, np.empty(self.length), np.empty(self.length)
        following = 0.0 if last.terminated else w @ self.features[last.next_state]
        leaning = 1.0  # a return's weight on that estimate
        for i in reversed(range(self.length)):
            leanings[i] = leaning = self.discounts[i] * leaning
            returns[i] = following = self.rewards[i] + self.discounts[i] * following
        for i in range(count):
            x = self.features[self.states[i]]
            w += self.step_size(x, leanings[i]) * (returns[i] - w @ x) * x
        self.length -= count
        self.states[: self.length] = self.states[count : count + self.length]
        self.rewards[: self.length] = self.rewards[count : count + self.length]
        self.discounts[: self.length] = self.discounts[count : count + self.length]

    def accept(self, run: rlsim.Run) -> None:
        window(run)
