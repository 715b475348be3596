import sys

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Episodes(rlsim.Recorder):
    """`episode_return` and `episode_length`: means over the episodes since the last checkpoint."""

    higher_is_better = ("episode_return",)
    of_the_stream = ("episode_return", "episode_length")

    discounted: bool = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        is_cut_short = run.is_control and run.budget.unit == "step"
        self.steps_left = run.budget.total if is_cut_short else sys.maxsize
        self.gamma = run.gamma if self.discounted else 1.0
        self.time_limit = run.problem.time_limit or 0
        self.open = 0.0, 1.0, 0  # the open episode's return, discount and length
        self.sums = np.zeros(3)  # returns, lengths and episodes

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.open = _add_up(self.counted(batch), self.gamma, *self.open, self.sums)

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, float]:
        returns, lengths, count = self.sums.tolist()
        self.sums = np.zeros(3)
        count = count or np.nan
        return {"episode_return": returns / count, "episode_length": lengths / count}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        rows, stops = self.counted(checkpoints.batch), checkpoints.stops
        means = np.empty((2, len(stops)))
        self.open = _add_up_each(rows, stops, self.gamma, self.open, self.sums, means)
        return {"episode_return": means[0], "episode_length": means[1]}

    def counted(self, batch: rlsim.Transitions) -> rlsim.Array:
        """Part of an episode would pass for a whole, so one that the budget cuts is left out."""
        self.steps_left -= len(batch)
        if self.steps_left or not (len(batch) and batch.truncated[-1]):
            return batch.rows
        age = np.diff(batch.ends, prepend=-self.open[2])[-1]
        return batch.rows if age == self.time_limit else batch.rows[:-1]


@rlsim.kernel
def _add_up_each(
    rows: rlsim.Array,
    stops: rlsim.Ints,
    gamma: float,
    opened: tuple[float, float, int],
    sums: rlsim.Floats,
    means: rlsim.Floats,
) -> tuple[float, float, int]:
    begin = 0
    for k, end in enumerate(stops):
        opened = _add_up(rows[begin:end], gamma, opened[0], opened[1], opened[2], sums)
        count = sums[2] if sums[2] else np.nan
        means[0, k], means[1, k] = sums[0] / count, sums[1] / count
        sums[:], begin = 0.0, end
    return _add_up(rows[begin:], gamma, opened[0], opened[1], opened[2], sums)


@rlsim.kernel
def _add_up(
    rows: rlsim.Array, gamma: float, total: float, discount: float, length: int, sums: rlsim.Floats
) -> tuple[float, float, int]:
    for t in rows:
        total, discount, length = total + discount * t.reward, discount * gamma, length + 1
        if t.terminated or t.truncated:
            sums[0], sums[1], sums[2] = sums[0] + total, sums[1] + length, sums[2] + 1
            total, discount, length = 0.0, 1.0, 0
    return total, discount, length
