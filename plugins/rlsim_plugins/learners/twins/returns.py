"""One kernel for n-step and Monte Carlo returns, at a cost per step that does not grow with n."""

import sys

import numpy as np

import rlsim
from rlsim import Array, Floats
from rlsim_plugins.learners.returns import count_due, new_watch
from rlsim_plugins.learners.twins.base import KernelTwin, in_pieces
from rlsim_plugins.learners.weights import Evidence, has_spare_ratio, log_ratio

_RULE = np.dtype(
    [
        ("span", np.int64),  # when this many steps are open,
        ("count", np.int64),  # the oldest this many are completed
        ("last_start", np.int64),  # no return is used from later in an episode
        ("time", np.int64),  # of the oldest open step, within its episode
        ("episode", np.int64),
        ("returns", np.int64),  # as in `Evidence`
        ("split", np.int64),  # counted from the oldest open step
        ("tail", np.float64, 3),
        ("least", np.float64),
        ("bootstraps", np.bool_),
        ("drop_cut", np.bool_),
        ("ordinary", np.bool_),
        ("capped", np.bool_),  # no weight carries a value past its target
        ("has_spare_ratio", np.bool_),
    ],
    align=True,
)


class ReturnsTwin(KernelTwin):
    """A base for twins whose targets are sums of rewards, completed by an estimate."""

    def follow(
        self,
        run: rlsim.Run,
        *,
        span: int,
        count: int,
        fades: bool = False,
        last_start: int = sys.maxsize,
        bootstraps: bool = True,
        drop_cut: bool = False,
        ordinary: bool = False,
        capped: bool = False,
        first_visit: bool = False,
    ) -> None:
        # A parent may add ratios of its own.
        weighs = run.problem.off_policy or run.nested
        self.evidence = Evidence(self.learner, run.n_states, ordinary=ordinary) if weighs else None
        self.spans_runs = not weighs  # each run's evidence is judged at its end
        least = self.evidence.least if self.evidence else 0.0
        flags = bootstraps, drop_cut, ordinary, capped, has_spare_ratio(run)
        self.rule = np.array(
            [(span, count, last_start, 0, 1, 0, 0, (0.0, 1.0, 0.0), least, *flags)], _RULE
        )
        seen_in = np.zeros(run.n_states if first_visit else 0, np.int64)
        first = self.evidence.first if self.evidence else None
        schedule, watch = self.learner.new_schedule(run.n_states), new_watch(run, fades=fades)
        self.use(_learn, schedule, self.rule, seen_in, first, watch)

    @rlsim.hookimpl
    def on_run_end(self) -> None:
        if self.evidence:
            self.evidence.returns = self.rule["returns"][0]
            self.evidence.refuse_if_none()

    def informed_states(self) -> rlsim.Mask | bool:
        return self.evidence is None or self.evidence.informed


@in_pieces
@rlsim.kernel
def _learn(
    steps: Array,
    begin: int,
    values: Floats,
    alphas: Floats,
    schedule: Floats,
    rules: Array,
    seen_in: Array,
    first: Array | None,
    watch: Floats | None,
) -> int:
    """Take `steps[begin:]`, those before being open. Return how many are completed.

    A window's sum is kept in two parts, so that nothing is ever subtracted or divided: `folded`
    holds the sums from each step up to `split`, and the `tail` runs from there to the present.
    The split outlasts the batch, since moving it would change how the sums round.

    `first` is that of `Evidence`. Where it is None, numba compiles the kernel without weights.
    Likewise where `watch` is None, it compiles it for one discount.
    """
    rule = rules[0]
    span, count, time = rule.span, rule.count, rule.time
    folded = np.empty((min(span, len(steps)), 3))
    estimate = np.empty(len(alphas))
    oldest, base, split = 0, -1, rule.split
    tail_rewards, tail_discount, tail_log = rule.tail[0], rule.tail[1], rule.tail[2]
    for now in range(begin, len(steps)):
        t = steps[np.uint64(now)]  # unsigned indices need no wrapping
        tail_rewards += tail_discount * t.reward
        tail_discount *= t.discount
        if first is not None:
            tail_log += log_ratio(t.rho)
        ends, waiting = t.terminated or t.truncated, now + 1 - oldest
        due = waiting if ends else count_due(waiting, span, count, watch, t.discount)
        if not due:
            continue
        stops = watch is not None and t.discount == 0.0
        if t.truncated and not stops and (rule.drop_cut or not rule.bootstraps):
            due = 1 if waiting == span and not rule.drop_cut else 0

        if oldest + due > split:
            base, split = -1, now + 1
            tail_rewards, tail_discount, tail_log = 0.0, 1.0, 0.0
        if base < 0:
            base, rewards, discount, log_rho = oldest, 0.0, 1.0, 0.0
            for i in range(split - 1, oldest - 1, -1):
                step, place = steps[np.uint64(i)], np.uint64(i - base)
                rewards = step.reward + step.discount * rewards
                discount *= step.discount
                folded[place, 0], folded[place, 1] = rewards, discount
                if first is not None:
                    if not (stops and i == now and rule.has_spare_ratio):
                        log_rho += log_ratio(step.rho)
                    folded[place, 2] = log_rho

        last_state = np.uint64(t.next_state)
        for j in range(len(alphas)):
            estimate[j] = values[last_state, j]
        for i in range(oldest, oldest + due):
            state, place = np.uint64(steps[np.uint64(i)].state), np.uint64(i - base)
            if time + i - oldest > rule.last_start:
                break
            if len(seen_in):
                if seen_in[state] == rule.episode:
                    continue
                seen_in[state] = rule.episode
            rewards = folded[place, 0] + folded[place, 1] * tail_rewards
            weight = folded[place, 1] * tail_discount if rule.bootstraps else 0.0
            if first is None:
                scale = rlsim.step_scale(schedule, state, weight, last_state)
            else:
                log_rho = folded[place, 2] + tail_log
                rule.returns += 1
                if not first[state] and log_rho > rule.least:
                    first[state] = rule.returns
                if rule.ordinary:
                    scale, rho = (
                        rlsim.step_scale(schedule, state, weight, last_state),
                        np.exp(log_rho),
                    )
                    rewards, weight = rho * rewards, rho * weight
                else:
                    scale = rlsim.step_scale(schedule, state, weight, last_state, log_rho=log_rho)
            for j in range(len(alphas)):
                alpha = alphas[j] * scale
                if first is not None:
                    alpha = min(alpha, max(alphas[j], 1.0) if rule.capped else np.inf)
                values[state, j] += alpha * (rewards + weight * estimate[j] - values[state, j])

        oldest, time = (now + 1, 0) if ends else (oldest + due, time + due)
        rule.episode += ends
    rule.time, rule.split = time, split - oldest
    rule.tail[0], rule.tail[1], rule.tail[2] = tail_rewards, tail_discount, tail_log
    return oldest
