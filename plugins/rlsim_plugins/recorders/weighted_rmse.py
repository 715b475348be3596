from collections.abc import Mapping
from typing import ClassVar

import attrs

import rlsim
from rlsim_plugins.recorders.described import ERROR, Described, refuse_continuous
from rlsim_plugins.recorders.rmse import root_mean_squares


@attrs.define(slots=False, kw_only=True)
class WeightedRMSE(Described):
    """`weighted_rmse`: the error with each state weighted by its visits so far.

    It needs finite states whose true values are known.
    """

    spans_runs = spans_questions = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"weighted_rmse": ERROR}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, rlsim.Floats]:
        assert checkpoints.true_values is not None
        weights = checkpoints.scored * checkpoints.visits[:, None].astype(float)
        errors = root_mean_squares(checkpoints.values, checkpoints.true_values, weights)
        return {"weighted_rmse": errors}

    def accept(self, run: rlsim.Run) -> None:
        refuse_continuous(
            run, "no visits are counted; use rmse, since drawn probes already follow the visits"
        )
        if run.problem.true_values is None:
            raise rlsim.InputError("it needs a source whose true values are known")
