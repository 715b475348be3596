from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.recorders.described import Described, refuse_continuous


@attrs.define(slots=False, kw_only=True)
class TDError(Described):
    """`td_error` and `td_error_rms`: the mean and root mean square TD error.

    Both cover the steps since the previous checkpoint, use the values as they stood at that
    checkpoint, and weight each step by its importance ratio. `td_error` has a sign, so nothing is
    ranked by it. Controllers and continuous states are refused.
    """

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "td_error": rlsim.Metric(better=None, blank="skipped"),
        "td_error_rms": rlsim.Metric(low=0, blank="skipped"),
    }

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.restart(run.values.copy())

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats]:
        rows, begin = checkpoints.batch.rows, 0
        sums = np.empty((len(checkpoints), *self.sums.shape))
        for k, end in enumerate(checkpoints.stops.tolist()):
            _add_errors(self.tables, rows[begin:end], self.sums)
            sums[k], begin = self.sums, end
            self.restart(checkpoints.values[k].copy())
        _add_errors(self.tables, rows[begin:], self.sums)
        total, squares, unit, weight = sums.swapaxes(0, 1)
        weight = np.where(weight, weight, np.nan)
        return {"td_error": total / weight, "td_error_rms": unit * np.sqrt(squares / weight)}

    def accept(self, run: rlsim.Run) -> None:
        if run.is_control:
            raise rlsim.InputError("each controller has its own δ; report it from on_checkpoint")
        refuse_continuous(
            run, "recorders see only the probes' values; report δ from a learner's on_checkpoint"
        )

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
