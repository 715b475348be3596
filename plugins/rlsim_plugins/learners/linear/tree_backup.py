import attrs

import rlsim
from rlsim_plugins.learners.linear.traces import TraceLearner
from rlsim_plugins.learners.target import known_policy


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class TreeBackup(TraceLearner):
    """Linear tree backup: the trace fades by the policy's chance of each action.

    With the symbols of `rlsim list linear-td`, and that chance π, a step does::

        z = g⁻λπ⁻z + x
        w += αρδz

    The policy must be known. Off-policy it can diverge at any constant `alpha`.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:  # type: ignore[override]
        super().on_run_start()
        self.policy, self.over_pairs = known_policy(run), run.predict == "q"

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t, z = transition, self.z
        x, _, delta = self.terms(t)
        z[:] = self.fading * self.lam * z + x
        # π is of the action that rho is of: between pairs, that is the next one.
        state, action = (
            divmod(t.next_state, self.policy.shape[1]) if self.over_pairs else (t.state, t.action)
        )
        pi = self.policy[state][action]
        self.weights += self.alpha_for(x, t, t.rho, pi) * t.rho * delta * z
        self.fading = t.discount * pi

    def accept(self, run: rlsim.Run) -> None:
        known_policy(run)
