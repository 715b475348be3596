from typing import Literal

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.lam_by_state import LamByStateLearner, read_lams
from rlsim_plugins.learners.lambdas import offline_change


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TDLambda(LamByStateLearner):
    """TD(λ), the backward view: each TD error updates the recently visited states.

    With the symbols of `rlsim list td0`, and an eligibility trace z that each episode starts at 0,
    a step does::

        z(S) = 1, or z(S) += 1
        V += αρδz
        z *= γλ·min(1, ρ)

    λ by state:
        The trace fades by the λ of the state that is entered (Sutton and Barto, 12.8). So a return
        bootstraps in full from a state whose λ is 0, and passes over one whose λ is 1::

            rlsim.learner("td-lambda", lam={3: 0.0, 4: 1.0})
            rlsim.learner("td-lambda", lam=lambda state: 0.9 if state < 10 else 0.5)

        A state that a mapping leaves out has the default, 0.8. Under `predict="q"` all of a state's
        actions share its λ, and under `aliased` the labels are those that learners see. A function
        must depend on the label alone, and is not asked about terminal states. An unknown label is
        refused, unless the source finds its states as it goes.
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
        return isinstance(self.lam, int | float) and self.lam == 0 and not self.offline

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.largest, self.shares = read_lams(self.lam, run)
        self.z, self.steps = np.zeros(run.n_states), np.zeros(run.n_states)
        self.postponed, self.load = np.zeros(run.n_states), np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, v, z = transition, self.values, self.z
        replacing = self.trace == "replacing"
        delta = t.reward + t.discount * v[t.next_state] - v[t.state]
        z[t.state] = 1.0 if replacing else z[t.state] + 1.0
        kept = 0.0 if t.truncated else 1.0 / max(1.0, t.rho)  # it fades by min(1, ρ), not by ρ
        # A lower λ counts as a break in the trace, so that no step size depends on where it leads.
        share = 1.0 if self.shares is None else self.shares[t.next_state]
        alpha = self.step_size(
            t.state, t.discount, t.next_state, t.rho, self.largest, replacing, kept=kept * share
        )
        self.steps[t.state] = alpha
        if self.offline:
            self.postponed += self.steps * t.rho * delta * z
            self.load[t.state] += alpha * t.rho
        else:
            v += self.steps * t.rho * delta * z
        z *= t.discount * self.largest * share * min(1.0, t.rho)

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        if self.offline:
            self.values += offline_change(self.postponed, self.load, self.adaptive)
        self.z[:] = self.postponed[:] = self.load[:] = 0.0

    def accept(self, run: rlsim.Run) -> None:
        super().accept(run)
        if self.offline and run.problem.continuing:
            raise rlsim.InputError(
                "offline updates wait for an episode's end, which may never come; "
                "give the source a time_limit"
            )
