from collections.abc import Mapping
from typing import ClassVar

import attrs

import rlsim
from rlsim_plugins.recorders.described import ERROR, Described
from rlsim_plugins.recorders.rmse import root_mean_squares


@attrs.define(slots=False, kw_only=True)
class RMSVE(Described):
    """`rmsve`: the error with each state weighted by the behaviour's exact share of time in it."""

    spans_runs = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"rmsve": ERROR}

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.shares = rlsim.Dynamics.of(run.problem).shares

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        assert checkpoints.true_values is not None
        weights = checkpoints.scored[None] * self.shares
        return {"rmsve": root_mean_squares(checkpoints.values, checkpoints.true_values, weights)}

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Dynamics.of(run.problem)
