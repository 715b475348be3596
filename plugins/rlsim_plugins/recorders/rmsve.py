from collections.abc import Mapping
from typing import ClassVar

import attrs

import rlsim
from rlsim_plugins.recorders.described import ERROR, Described
from rlsim_plugins.recorders.rmse import root_mean_squares


@attrs.define(slots=False, kw_only=True)
class RMSVE(Described):
    """`rmsve`: the error with each state weighted by its exact share of time.

    It is the root of Σ d(s)(V(s) − true value)². d is the share of its time that the behaviour
    spends in each state, given the start states and any time limit.

    It needs a model and a fixed policy. A source with no single d is refused: one whose cuts cannot
    be foreseen, or where chance decides which set of states a run stays in for ever.
    """

    spans_runs = spans_questions = True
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
