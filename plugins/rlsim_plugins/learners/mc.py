import sys
from typing import Literal

import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim_plugins.learners.returns import (
    count_due,
    discounted_sum,
    discounted_sums,
    new_watch,
    window,
)
from rlsim_plugins.learners.weights import Evidence, has_spare_ratio, log_weights


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class MonteCarlo(rlsim.ScheduledLearner):
    """Monte Carlo: V(Sₜ) moves toward the return Gₜ.

    At an episode's end, in time order, V(Sₜ) += α(Gₜ − V(Sₜ)). If the episode was cut short, the
    estimate of its last state completes the returns.

    Streams that never end:
        Whenever 2K steps are waiting, the oldest K are completed as at a cut, where K is long
        enough that γ^K ≤ 10⁻⁶. This needs γ < 1 and `visit="every"`, without `drop_cut`.

    Discounts that vary:
        A step with the discount 0 completes all the returns that are waiting, so they are learned
        from at once, and no later ratio weights them. The episode goes on, as far as `visit` is
        concerned. On a stream that never ends, a return is also completed as at a cut once its
        discounts have come to 10⁻⁶ or less. They may be 1, and K is then 100,000.

    Long returns off-policy:
        A return's weight W is the product of its importance ratios, kept as a logarithm so that it
        cannot overflow. Among long returns a few hold nearly all the weight, and no step size mends
        that: "weighted" stays near the behaviour's values, and "ordinary" near 0. Use `td0` or
        `td-lambda` there.

        W is 0 once the behaviour takes an action that the policy never would. A run is refused at
        its end if no return had any weight until both 100 returns and 90% of the run's returns had
        passed. With "ordinary" weighting, a constant `alpha` or a `decay` below 1, a weight under
        10⁻¹² counts as none.
    """

    uses_rho = True

    visit: Literal["every", "first", "start"] = "every"
    """Which visits to a state count: "every" one, the "first" in each episode, or only the
    episode's "start". With "start", only start states are scored, and a run is refused if a cut
    return would need the value of any other state.
    """
    horizon: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """Take only this many rewards as the return, and skip steps too near the time limit to have
    that many. It is refused if the source cuts episodes at unforeseeable times.
    """
    weighting: Literal["ordinary", "weighted"] | None = None
    """Needed off-policy. "ordinary" moves toward WGₜ. "weighted" moves toward Gₜ with W times the
    step size, but W never carries it past Gₜ.
    """
    drop_cut: bool = False
    """Ignore the returns that are cut short with their episode, rather than complete them."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.span, self.count = self.span_and_count(run)
        self.watch, self.last_start = new_watch(run, fades=not self.horizon), self.latest_start(run)
        self.has_spare_ratio = has_spare_ratio(run)
        self.waiting: list[rlsim.Transition] = []
        self.episode, self.last_seen = 0, np.full(run.n_states, -1)  # in which episode
        self.time = 0  # of the oldest waiting step, within its episode
        self.evidence = Evidence(self, run.n_states, ordinary=self.weighting == "ordinary")

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        t = transition
        stops = self.watch is not None and t.discount == 0.0
        self.waiting.append(t._replace(rho=1.0) if stops and self.has_spare_ratio else t)
        if t.terminated or t.truncated:
            return
        due = count_due(len(self.waiting), self.span, self.count, self.watch, t.discount)
        if due:
            self.complete_oldest(due)

    @rlsim.hookimpl
    def on_episode_end(self) -> None:
        last = self.waiting[-1]
        stops = last.terminated or (self.watch is not None and last.discount == 0.0)
        if stops or not (self.horizon or self.drop_cut):
            self.complete_oldest(len(self.waiting))
        elif len(self.waiting) == self.horizon:
            self.complete_oldest(1)
        self.waiting.clear()
        self.time = 0

    @rlsim.hookimpl
    def on_run_end(self) -> None:
        self.evidence.refuse_if_none()

    def complete_oldest(self, count: int) -> None:
        v, last_state = self.values, self.waiting[-1].next_state
        estimate = v[last_state]
        if self.time == 0:
            self.episode += 1
        # No weight carries a value past its target.
        largest_step = 1.0 if self.alpha is None else max(self.alpha, 1.0)
        sums = discounted_sums(self.waiting) if count > 1 else [discounted_sum(self.waiting)]
        logs = log_weights(self.waiting) if any(t.rho != 1 for t in self.waiting) else []
        for i in range(count):
            t, log_rho = self.waiting[i], logs[i] if logs else 0.0
            rewards, discount, rho = sums[i]
            counts = self.visit == "every" or self.last_seen[t.state] != self.episode
            if counts and self.time <= self.last_start:
                self.evidence.note(t.state, log_rho)
                weight = 0.0 if self.horizon else discount
                target = rewards + weight * estimate
                if self.weighting == "ordinary":
                    target, log_rho = rho * target, 0.0
                alpha = self.step_size(t.state, weight, last_state, log_rho=log_rho)
                v[t.state] += min(alpha, largest_step) * (target - v[t.state])
            self.last_seen[t.state] = self.episode
            self.time += 1
        del self.waiting[:count]

    def span_and_count(self, run: rlsim.Run) -> tuple[int, int]:
        """Whenever so many steps are waiting, so many are completed."""
        return (self.horizon, 1) if self.horizon else (2 * window(run), window(run))

    def latest_start(self, run: rlsim.Run) -> int:
        """The last time within an episode from which a return is used."""
        if self.visit == "start":
            return 0
        if self.horizon and run.problem.time_limit:
            # Of later windows only those that terminate early would be seen: a biased sample.
            return run.problem.time_limit - self.horizon
        return sys.maxsize

    def informed_states(self) -> rlsim.Mask:
        return self.evidence.informed

    def scored_states(self, run: rlsim.Run) -> rlsim.Mask:
        return run.problem.start if self.visit == "start" else run.problem.reachable

    def accept(self, run: rlsim.Run) -> None:
        problem = run.problem
        limit = problem.time_limit
        cuts = limit or problem.irregular_cuts or run.budget.unit == "step"
        leans_on_others = self.visit == "start" and cuts and not (self.horizon or self.drop_cut)
        for refused, reason in (
            (
                problem.off_policy and self.weighting is None,
                'off-policy, it needs weighting="ordinary" or "weighted"',
            ),
            (
                problem.continuing and (self.visit != "every" or self.drop_cut),
                'an episode here may never end; use visit="every" without drop_cut, '
                "or give the source a time_limit",
            ),
            (
                self.horizon and self.drop_cut,
                "with a horizon, cut windows are always dropped; leave out drop_cut",
            ),
            (
                self.horizon and problem.irregular_cuts,
                "episodes are cut at unknown lengths, so the complete windows are a biased "
                "sample; leave out horizon, or give a gym source regular_cuts=True if only its "
                "time limit cuts",
            ),
            (
                self.horizon and limit and self.horizon > limit,
                f"no window of {self.horizon} steps fits in the time limit of {limit}",
            ),
            (
                leans_on_others and not (run.n_states and problem.start[problem.reachable].all()),
                "a cut episode would be completed from a state that is never updated; "
                'give a horizon or drop_cut=True, or the source start="each"',
            ),
        ):
            if refused:
                raise rlsim.InputError(reason)
        window(run)
