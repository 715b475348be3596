import sys
from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream


@attrs.define(slots=False, kw_only=True)
class Episodes(Described):
    """`episode_return` and `episode_length`: means over the episodes since the last checkpoint."""

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "episode_return": of_the_stream(better="higher", per="episode"),
        "episode_length": of_the_stream(low=1, per="episode"),
    }

    discounted: bool = True

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.steps_left = run.budget.total if run.budget.unit == "step" else sys.maxsize
        self.gamma = run.gamma if self.discounted else 1.0
        self.time_limit = run.problem.time_limit or 0
        self.open = 0.0, 1.0, 0  # the open episode's return, discount and length
        self.sums = np.zeros(4)  # returns, lengths and episodes, and the episodes before those
        self.counts_episodes = run.budget.unit == "episode"
        self.names = ["episode_return", "episode_length"]
        if _counts_a_part(run):
            self.names.append("episodes_ended")

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.open = _add_up(self.counted(batch), self.gamma, *self.open, self.sums)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, float]:
        stops, episode = np.array([[0], [checkpoint.episode]])
        means = self.means(rlsim.Transitions.join([]), stops, episode)
        return {name: column.item() for name, column in means.items()}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        return self.means(checkpoints.batch, checkpoints.stops, checkpoints.episode)

    def describe_metrics(self, run: rlsim.Run) -> Mapping[str, rlsim.Metric]:
        described = dict(super().describe_metrics(run))
        for name in self.gives if _counts_a_part(run) else ():
            described[name] = attrs.evolve(described[name], per="episodes_ended")
        return described

    def means(
        self, batch: rlsim.Transitions, stops: rlsim.Ints, episode: rlsim.Ints
    ) -> dict[str, rlsim.Floats]:
        rows, means = self.counted(batch), np.empty((3, len(stops)))
        due = episode.copy() if self.counts_episodes else np.zeros_like(episode)
        self.open = _add_up_each(rows, stops.copy(), due, self.gamma, self.open, self.sums, means)
        return dict(zip(self.names, means, strict=False))

    def counted(self, batch: rlsim.Transitions) -> rlsim.Array:
        """Part of an episode would pass for a whole, so one that the budget cuts is left out."""
        self.steps_left -= len(batch)
        if self.steps_left or not (len(batch) and batch.truncated[-1]):
            return batch.rows
        age = np.diff(batch.ends, prepend=-self.open[2])[-1]
        return batch.rows if age == self.time_limit else batch.rows[:-1]


def _counts_a_part(run: rlsim.Run) -> bool:
    """Whether the column `episode` takes in the one that the run's end cuts short."""
    return run.budget.unit == "step" and not run.is_control


@rlsim.kernel
def _add_up_each(
    rows: rlsim.Array,
    stops: rlsim.Ints,
    due: rlsim.Ints,
    gamma: float,
    opened: tuple[float, float, int],
    sums: rlsim.Floats,
    means: rlsim.Floats,
) -> tuple[float, float, int]:
    begin = 0
    for k, end in enumerate(stops):
        opened = _add_up(rows[begin:end], gamma, opened[0], opened[1], opened[2], sums)
        missing = due[k] - sums[3] - sums[2]
        if missing > 0:  # the episode in which a controller is stuck stands for all that are left
            sums[0] += missing * opened[0]
            sums[1] += missing * opened[2]
            sums[2] += missing
        count = sums[2] if sums[2] else np.nan
        means[0, k], means[1, k], means[2, k] = sums[0] / count, sums[1] / count, sums[2]
        sums[3] += sums[2]
        sums[:3], begin = 0.0, end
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
