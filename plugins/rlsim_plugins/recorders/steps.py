import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Steps(rlsim.Recorder):
    """`reward_rate` and `running_return`: means over the steps since the last checkpoint.

    A step's running return is that of the latest episode to end. Once the open episode is over
    twice as long as any before it, it is that episode's rewards, discounted back from the step.
    So a learner that is stuck cannot hide, and a stream with no episodes has a score too.
    """

    higher_is_better = ("reward_rate", "running_return")
    of_the_stream = ("reward_rate", "running_return")

    discounted: bool = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.gamma = run.gamma if self.discounted else 1.0
        self.memory = np.append(1.0, np.zeros(8))  # the kernel's variables, between its calls
        # The run's last step may cut an episode short, which must not pass for a whole one.
        self.steps_left = run.budget.total if run.budget.unit == "step" else -1
        self.time_limit = run.problem.time_limit or 0

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.means(batch, np.empty(0, int))

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, float]:
        means = self.means(rlsim.Transitions.join([]), np.zeros(1, int))
        return {name: column.item() for name, column in means.items()}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        return self.means(checkpoints.batch, checkpoints.stops)

    def means(self, batch: rlsim.Transitions, stops: rlsim.Ints) -> dict[str, rlsim.Floats]:
        last = self.steps_left - 1
        means = _means(batch.rows, stops.copy(), self.gamma, last, self.time_limit, self.memory)
        self.steps_left -= len(batch)
        return {"reward_rate": means[0], "running_return": means[1]}


@rlsim.kernel
def _means(
    rows: rlsim.Array,
    stops: rlsim.Ints,
    gamma: float,
    last: int,
    time_limit: int,
    memory: rlsim.Floats,
) -> rlsim.Floats:
    means, begin = np.empty((2, len(stops))), 0
    discount, so_far, recent, age, latest, longest, rewards, returns, steps = memory
    for k in range(len(stops) + 1):
        end = stops[k] if k < len(stops) else len(rows)
        for i in range(begin, end):
            t = rows[np.uint64(i)]
            so_far, discount, age = so_far + discount * t.reward, discount * gamma, age + 1
            recent = gamma * recent + t.reward
            latest = recent if age > 2 * longest else latest
            if t.terminated or (t.truncated and (i != last or age == time_limit)):
                latest, longest = so_far, max(longest, age)
                discount, so_far, recent, age = 1.0, 0.0, 0.0, 0.0
            rewards, returns = rewards + t.reward, returns + latest
        steps, begin = steps + (end - begin), end
        if k < len(stops):
            means[0, k], means[1, k] = rewards / steps, returns / steps
            rewards = returns = steps = 0.0
    memory[:] = discount, so_far, recent, age, latest, longest, rewards, returns, steps
    return means
