from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lambdas import LambdaLearner, offline_change


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TDLambda(LambdaLearner):
    """TD(λ), the backward view: each TD error updates the recently visited states.

    With the symbols of `rlsim list td0`, and an eligibility trace z that each episode starts at 0,
    a step does::

        z(S) = 1, or z(S) += 1
        V += αρδz
        z *= γλ·min(1, ρ)
    """

    uses_rho = True

    trace: Literal["replacing", "accumulating"] = "replacing"
    """On a visit, "replacing" sets z(S) to 1, and "accumulating" adds 1."""
    offline: bool = False
    """Hold V fixed during an episode, and apply the summed changes at its end. With accumulating
    traces and a constant `alpha`, this equals offline `lambda-return`. It is refused where an
    episode may never end.
    """

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.lam == 0 and not self.offline

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.z, self.steps = np.zeros(run.n_states), np.zeros(run.n_states)
        self.postponed, self.load = np.zeros(run.n_states), np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v, z = transition, self.values, self.z
        replacing = self.trace == "replacing"
        delta = t.reward + t.discount * v[t.next_state] - v[t.state]
        z[t.state] = 1.0 if replacing else z[t.state] + 1.0
        kept = 0.0 if t.truncated else 1.0 / max(1.0, t.rho)  # it fades by min(1, ρ), not by ρ
        alpha = self.step_size(
            t.state, t.discount, t.next_state, t.rho, self.lam, replacing, kept=kept
        )
        self.steps[t.state] = alpha
        if self.offline:
            self.postponed += self.steps * t.rho * delta * z
            self.load[t.state] += alpha * t.rho
        else:
            v += self.steps * t.rho * delta * z
        z *= t.discount * self.lam * min(1.0, t.rho)

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        if self.offline:
            self.values += offline_change(self.postponed, self.load, self.adaptive)
        self.z[:] = self.postponed[:] = self.load[:] = 0.0

    def accept(self, run: rlsim.Run) -> None:
        if self.offline and run.problem.continuing:
            raise rlsim.InputError(
                "offline updates wait for an episode's end, which may never come; "
                "give the source a time_limit"
            )
