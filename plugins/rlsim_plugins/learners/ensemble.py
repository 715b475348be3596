from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Ensemble(rlsim.Learner):
    """The mean of several learners' values.

    Their standard deviation is the column `spread` of `result.values`, and its mean over the
    reachable states is the metric `mean_spread`. It works off-policy if all its members do.
    """

    members: Sequence[Any] = ("mc", "td0", "td-lambda")
    """Learners, as `rlsim.run` takes them."""

    uses_rho = one_step = True  # each member is still checked for both

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.children = rlsim.Children(self, self.members, run)
        self.reachable = run.problem.reachable

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        self.children.feed(batch)

    @rlsim.hookimpl
    def on_checkpoint(self) -> dict[str, Any]:
        tables = self.children.values
        spread = np.hypot.reduce(tables - tables.mean(axis=0), initial=0.0) / np.sqrt(len(tables))
        return {"spread": spread, "mean_spread": spread[self.reachable].mean()}

    @property
    def values(self) -> rlsim.Floats:
        return self.children.values.mean(axis=0) if hasattr(self, "children") else self._initial

    @values.setter
    def values(self, table: rlsim.Floats) -> None:
        self._initial = table

    def describe_metrics(self, run: rlsim.Run) -> Mapping[str, rlsim.Metric]:
        return {"mean_spread": rlsim.Metric(low=0), **super().describe_metrics(run)}

    def informed_states(self) -> rlsim.Mask:
        return self.children.informed_states()

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Children.accept(self.members, run)
