from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream, one_gamma


@attrs.define(slots=False, kw_only=True)
class Episodes(Described):
    """`episode_return` and `episode_length`: means over the latest episodes.

    They cover the episodes that ended since the last checkpoint, and are blank if none did. An
    episode cut by a time limit counts, but one cut by the run's end does not. This recorder is
    always on in control, where tables and plots show `episode_return` by default. Off-policy, these
    are the behaviour's episodes, with no weights.

    In summaries:
        A run's mean is over all its episodes, wherever the checkpoints fall. It stands even if the
        learner diverged. If any run of a setting ended no episode, the setting has no score, since
        its other runs would flatter it.

    Runs counted in steps:
        A curve of `episode_return` averages only the runs that ended an episode at each point, so
        prefer `rlsim list steps`. In prediction, the column `episode` also counts the episode that
        the run's end cuts. The added column `episodes_ended` counts only whole ones, since the last
        checkpoint.
    """

    spans_runs = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "episode_return": of_the_stream(better="higher", per="episode"),
        "episode_length": of_the_stream(low=1, per="episode"),
    }

    discounted: bool = True
    """Discount returns by γ, or by each step's own where it varies. False gives the plain sum,
    which is Gymnasium's usual score. Do not set γ=1 to get that: where waiting is free, a greedy
    policy may then wait for ever.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.gamma = one_gamma(run) if self.discounted else 1.0
        self.memory = np.append(1.0, np.zeros(6))  # the kernel's variables, between its calls
        self.counts_episodes = run.budget.unit == "episode"
        self.names = ["episode_return", "episode_length"]
        if _counts_a_part(run):
            self.names.append("episodes_ended")

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        c = checkpoints
        marks = c.stops, c.episode, c.cuts_short, c.restarts
        means = _means(c.batch.rows, *marks, self.counts_episodes, self.gamma, self.memory)
        return dict(zip(self.names, means, strict=False))

    def describe_metrics(self, run: rlsim.Run) -> Mapping[str, rlsim.Metric]:
        described = dict(super().describe_metrics(run))
        for name in self.gives if _counts_a_part(run) else ():
            described[name] = attrs.evolve(described[name], per="episodes_ended")
        return described


def _counts_a_part(run: rlsim.Run) -> bool:
    """Whether the column `episode` takes in the one that the run's end cuts short."""
    return run.budget.unit == "step" and not run.is_control


@rlsim.kernel
def _means(
    rows: rlsim.Array,
    stops: rlsim.Ints,
    episode: rlsim.Ints,
    cuts_short: rlsim.Mask,
    restarts: rlsim.Mask,
    counts_episodes: bool,
    gamma: float | None,
    memory: rlsim.Floats,
) -> rlsim.Floats:
    means, begin = np.empty((3, len(stops))), 0
    discount, so_far, age, returns, lengths, ended, ended_before = memory
    for k in range(len(stops) + 1):
        # Part of an episode would pass for a whole, so one that the budget cuts is left out.
        end = stops[k] - cuts_short[k] if k < len(stops) else len(rows)
        for i in range(begin, end):
            t = rows[np.uint64(i)]
            fading = t.discount if gamma is None else gamma
            so_far, discount, age = so_far + discount * t.reward, discount * fading, age + 1
            if t.terminated | t.truncated:
                returns, lengths, ended = returns + so_far, lengths + age, ended + 1
                discount, so_far, age = 1.0, 0.0, 0.0
        if k == len(stops):
            break
        missing = episode[k] - ended_before - ended if counts_episodes else 0.0
        if missing > 0:  # the episode in which a controller is stuck stands for all that are left
            returns, lengths = returns + missing * so_far, lengths + missing * age
            ended += missing
        count = ended if ended else np.nan
        means[0, k], means[1, k], means[2, k] = returns / count, lengths / count, ended
        returns, lengths, ended, ended_before, begin = 0.0, 0.0, 0.0, ended_before + ended, stops[k]
        if restarts[k]:
            discount, so_far, age, ended_before = 1.0, 0.0, 0.0, 0.0
    memory[:] = discount, so_far, age, returns, lengths, ended, ended_before
    return means
