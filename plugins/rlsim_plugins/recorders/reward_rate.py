import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class RewardRate(rlsim.Recorder):
    """`reward_rate`: the mean reward of a step since the last checkpoint."""

    higher_is_better = ("reward_rate",)

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.open = np.zeros(2)  # the rewards, and the steps

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        _rates(batch.rows, np.empty(0, int), self.open)

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, float]:
        rewards, steps = self.open.tolist()
        self.open[:] = 0.0
        return {"reward_rate": rewards / (steps or np.nan)}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        return {"reward_rate": _rates(checkpoints.batch.rows, checkpoints.stops, self.open)}


@rlsim.kernel
def _rates(rows: rlsim.Array, stops: rlsim.Ints, opened: rlsim.Floats) -> rlsim.Floats:
    rates, begin, (rewards, steps) = np.empty(len(stops)), 0, opened
    for k in range(len(stops) + 1):
        end = stops[k] if k < len(stops) else len(rows)
        for t in rows[begin:end]:
            rewards += t.reward
        steps, begin = steps + (end - begin), end
        if k < len(stops):
            rates[k], rewards, steps = rewards / steps, 0.0, 0.0
    opened[0], opened[1] = rewards, steps
    return rates
