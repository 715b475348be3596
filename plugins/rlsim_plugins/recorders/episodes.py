import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Episodes(rlsim.Recorder):
    """`episode_return` (discounted), `episode_length`: means since the last checkpoint."""

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.open = 0.0, 1.0, 0  # the open episode's return, discount and length
        self.sums = np.zeros(3)  # returns, lengths and episodes

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.open = _add_up(batch.rows, *self.open, self.sums)

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, float]:
        returns, lengths, count = self.sums.tolist()
        self.sums = np.zeros(3)
        count = count or np.nan
        return {"episode_return": returns / count, "episode_length": lengths / count}


@rlsim.kernel
def _add_up(
    rows: rlsim.Array, total: float, discount: float, length: int, sums: rlsim.Floats
) -> tuple[float, float, int]:
    for t in rows:
        total, discount, length = total + discount * t.reward, discount * t.discount, length + 1
        if t.terminated or t.truncated:
            sums[0], sums[1], sums[2] = sums[0] + total, sums[1] + length, sums[2] + 1
            total, discount, length = 0.0, 1.0, 0
    return total, discount, length
