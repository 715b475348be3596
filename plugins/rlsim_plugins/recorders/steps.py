from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream, one_gamma


@attrs.define(slots=False, kw_only=True)
class Steps(Described):
    """`reward_rate`, `running_return`, `mean_return`: scores for a budget of steps.

    - `reward_rate` is the mean reward of the steps since the last checkpoint. Rank by it to charge
      a learner for every step.
    - `running_return` gives each of those steps the return of the latest episode to end, and takes
      their mean.
    - `mean_return` is the mean return of all the episodes so far, each counted once.

    This recorder is on when controllers run for a number of steps, with 100 checkpoints by default.
    Scores are then of `mean_return`, while curves and final scores (`over="final"`) are of
    `running_return`. In summaries, a run counts as its last `mean_return`, and the other two are
    averaged over all its steps. All three stand even if the learner diverged.

    An episode that does not end:
        The episode cut by the run's end is normally left out. But one that has lasted over twice as
        long as any before it counts in both returns, so that a stuck learner cannot hide. In
        `mean_return` its weight is its share of the run's steps.

        It is worth its return so far, unless it is taken for a loop. That happens if it has come
        back to its first state, or if it is the run's first episode and no model shows that the
        task has an end. For a loop, `running_return` discounts the older rewards, and `mean_return`
        takes the mean reward as paid at every step. With one γ, both then tend to
        reward_rate / (1 − γ). No continuous state counts as coming back, so among those only a
        run's first episode is taken for a loop.
    """

    spans_runs = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "reward_rate": of_the_stream(better="higher", per="step"),
        "running_return": of_the_stream(better="higher", per="step"),
        "mean_return": of_the_stream(better="higher", summarises="running_return"),
    }

    discounted: bool = True
    """Discount returns by γ, or by each step's own where it varies. False gives the plain sum."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.gamma = one_gamma(run) if self.discounted else 1.0
        self.memory = np.append(1.0, np.zeros(15))  # the kernel's variables, between its calls
        has_ends = run.problem.model is not None and run.problem.model.terminated.any()
        self.may_be_endless = bool(run.problem.continuing or not has_ends)

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        c = checkpoints
        marks = c.stops, c.cuts_short, c.restarts
        means = _means(c.batch.rows, *marks, self.gamma, self.may_be_endless, self.memory)
        return {"reward_rate": means[0], "running_return": means[1], "mean_return": means[2]}


@rlsim.kernel
def _means(
    rows: rlsim.Array,
    stops: rlsim.Ints,
    cuts_short: rlsim.Mask,
    restarts: rlsim.Mask,
    gamma: float | None,
    may_be_endless: bool,
    memory: rlsim.Floats,
) -> rlsim.Floats:
    means, begin = np.empty((3, len(stops))), 0
    discount, so_far, recent, age, latest, longest, rewards, returns, steps = memory[:9]
    paid, horizon, earned, episodes, spent, first_state, goes_round = memory[9:]
    for k in range(len(stops) + 1):
        end = stops[k] if k < len(stops) else len(rows)
        # The run's last step may cut an episode short, which must not pass for a whole one.
        cut = end - 1 if k < len(stops) and cuts_short[k] else -1
        for i in range(begin, end):
            t = rows[np.uint64(i)]
            if not age:
                first_state, goes_round = t.state, 1.0 if may_be_endless and not episodes else 0.0
            elif t.state == first_state:
                goes_round = 1.0
            paid, horizon = paid + t.reward, horizon + discount
            fading = t.discount if gamma is None else gamma
            so_far, discount, age = so_far + discount * t.reward, discount * fading, age + 1
            recent = fading * recent + t.reward
            if age > 2 * longest:  # in an episode that goes round, no steps are really the first
                latest = recent if goes_round else so_far
            if t.terminated or (t.truncated and i != cut):
                latest, longest = so_far, max(longest, age)
                earned, episodes, spent = earned + so_far, episodes + 1, spent + age
                discount, so_far, recent, age, paid, horizon = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
            rewards, returns = rewards + t.reward, returns + latest
        steps, begin = steps + (end - begin), end
        if k < len(stops):
            means[0, k], means[1, k] = rewards / steps, returns / steps
            means[2, k] = earned / max(episodes, 1.0)
            if age > 2 * longest:  # it stands for its share of the steps
                worth = paid / age * horizon if goes_round else so_far
                means[2, k] = (spent * means[2, k] + age * worth) / (spent + age)
            rewards = returns = steps = 0.0
            if restarts[k]:
                discount, so_far, recent, age, paid, horizon = 1.0, 0.0, 0.0, 0.0, 0.0, 0.0
                latest = longest = earned = episodes = spent = 0.0
    memory[:9] = discount, so_far, recent, age, latest, longest, rewards, returns, steps
    memory[9:] = paid, horizon, earned, episodes, spent, first_state, goes_round
    return means
