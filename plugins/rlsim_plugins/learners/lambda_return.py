import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lambdas import LambdaLearner, offline_change
from rlsim_plugins.learners.returns import count_due, is_endless, new_watch, window


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class LambdaReturn(LambdaLearner):
    """TD(λ), the forward view: V(Sₜ) moves toward the λ-return.

    At an episode's end it works out each Gₜ = Rₜ₊₁ + γ((1 − λ)V(Sₜ₊₁) + λGₜ₊₁), and then updates in
    time order. It is on-policy only. It treats a stream that never ends, and a discount that
    varies, as `rlsim list mc` describes, with γλ in place of γ.
    """

    one_step = False  # it waits for an end, even at λ = 0

    offline: bool = False
    """Work out all of an episode's changes from the values at its start, and apply their sum. Where
    episodes end, it then waits for that even past a discount of 0.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.window, self.watch = window(run, self.lam), self.new_watch(run)
        self.waiting: list[rlsim.Transition] = []

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, size = transition, self.window
        self.waiting.append(t)
        if t.terminated or t.truncated:
            return
        due = count_due(len(self.waiting), 2 * size, size, self.watch, t.discount, self.lam)
        if due:
            self.complete_oldest(due)

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        self.complete_oldest(len(self.waiting))

    def complete_oldest(self, count: int) -> None:
        v = self.values
        returns = [v[self.waiting[-1].next_state]]
        for t in reversed(self.waiting):
            future = (1.0 - self.lam) * v[t.next_state] + self.lam * returns[-1]
            returns.append(t.reward + t.discount * future)
        postponed, load = np.zeros(len(v)), np.zeros(len(v))
        changing = postponed if self.offline else v
        for t, target in zip(self.waiting[:count], reversed(returns), strict=False):
            alpha = self.step_size(
                t.state, t.discount, t.next_state, lam=self.lam, kept=1.0 - t.truncated
            )
            changing[t.state] += alpha * (target - v[t.state])
            load[t.state] += alpha
        v += offline_change(postponed, load, self.adaptive)
        del self.waiting[:count]

    def new_watch(self, run: rlsim.Run) -> rlsim.Floats | None:
        return None if self.offline and not is_endless(run) else new_watch(run)

    def accept(self, run: rlsim.Run) -> None:
        window(run, self.lam)
