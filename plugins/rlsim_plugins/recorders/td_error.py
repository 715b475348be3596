import attrs
import numpy as np

import rlsim
from rlsim import Floats


@attrs.define(slots=False, kw_only=True)
class TDError(rlsim.Recorder):
    """`td_error`, `td_error_rms`: δ since the last checkpoint, under that checkpoint's table."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.restart(run.values)

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.weight += _add_errors(self.tables, batch.rows, self.sums)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, Floats]:
        mean, mean_square = self.sums / (self.weight or np.nan)
        self.restart(checkpoint.values)
        return {"td_error": mean, "td_error_rms": np.sqrt(mean_square)}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats]:
        batch, begin, rows = checkpoints.batch, 0, []
        for end, checkpoint in zip(checkpoints.stops.tolist(), checkpoints, strict=True):
            self.on_transitions(batch[begin:end])
            rows.append(self.on_checkpoint(checkpoint))
            begin = end
        self.on_transitions(batch[begin:])
        return {name: np.array([row[name] for row in rows]) for name in (rows[0] if rows else ())}

    def accept(self, run: rlsim.Run) -> None:
        if run.is_control:
            raise rlsim.InputError("each controller has its own δ; report it from on_checkpoint")

    def restart(self, tables: Floats) -> None:
        self.tables, self.sums, self.weight = tables, np.zeros((2, len(tables))), 0.0


@rlsim.kernel
def _add_errors(tables: Floats, rows: rlsim.Array, sums: Floats) -> float:
    weight = 0.0
    for t in rows:
        weight += t.rho
        for learner in range(len(tables)):
            delta = t.reward + t.discount * tables[learner, t.next_state] - tables[learner, t.state]
            sums[0, learner] += t.rho * delta
            sums[1, learner] += t.rho * delta * delta
    return weight
