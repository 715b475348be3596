from collections.abc import Mapping
from typing import Any, ClassVar

import attrs

import rlsim
from rlsim_plugins.recorders.described import Described, of_the_stream, refuse_continuous


@attrs.define(slots=False, kw_only=True)
class Coverage(Described):
    """`coverage` and `min_visits`: how well the stream has covered the states.

    `coverage` is the share of the reachable states visited so far, and `min_visits` counts the
    visits to the least visited of them. It needs finite states.
    """

    spans_runs = spans_questions = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {
        "coverage": of_the_stream(better="higher", low=0, high=1),
        "min_visits": of_the_stream(better="higher", low=0),
    }

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.reachable = run.problem.entries.reachable

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Any]:
        visits = checkpoints.visits[:, self.reachable]
        return {"coverage": (visits > 0).mean(axis=1), "min_visits": visits.min(axis=1)}

    def accept(self, run: rlsim.Run) -> None:
        refuse_continuous(run, "no visits are counted; the recorder stream shows where runs went")
