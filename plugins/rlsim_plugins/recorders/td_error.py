from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.recorders.described import Described


@attrs.define(slots=False, kw_only=True)
class TDError(Described):
    """`td_error`, `td_error_rms`: δ since the last checkpoint, under that checkpoint's table."""

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "td_error": rlsim.Metric(better=None, blank="skipped"),
        "td_error_rms": rlsim.Metric(low=0, blank="skipped"),
    }

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.restart(run.values)

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        _add_errors(self.tables, batch.rows, self.sums)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, Floats]:
        total, squares, unit, weight = self.sums
        weight = np.where(weight, weight, np.nan)
        self.restart(checkpoint.values)
        return {"td_error": total / weight, "td_error_rms": unit * np.sqrt(squares / weight)}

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
        self.tables, self.sums = tables, np.zeros((4, len(tables)))


@rlsim.kernel
def _add_errors(tables: Floats, rows: rlsim.Array, sums: Floats) -> None:
    """Squares are summed in units of the largest error so far, so that none overflows."""
    total, squares, unit, weight = sums[0], sums[1], sums[2], sums[3]
    for t in rows:
        for learner in range(len(tables)):
            delta = t.reward + t.discount * tables[learner, t.next_state] - tables[learner, t.state]
            weight[learner] += t.rho
            total[learner] += t.rho * delta
            if abs(delta) > unit[learner]:
                squares[learner] *= (unit[learner] / delta) ** 2
                unit[learner] = abs(delta)
            if delta:
                squares[learner] += t.rho * (delta / unit[learner]) ** 2
