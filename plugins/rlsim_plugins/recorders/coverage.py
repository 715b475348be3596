from typing import Any

import attrs

import rlsim


@attrs.define(slots=False, kw_only=True)
class Coverage(rlsim.Recorder):
    """`coverage`: the share of reachable states visited; `min_visits`: visits to the rarest."""

    higher_is_better = ("coverage", "min_visits")
    of_the_stream = ("coverage", "min_visits")

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.reachable = run.problem.entries.reachable

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, Any]:
        return _coverage(checkpoint.visits[self.reachable])

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Any]:
        return _coverage(checkpoints.visits[:, self.reachable])


def _coverage(visits: rlsim.Ints) -> dict[str, Any]:
    return {"coverage": (visits > 0).mean(axis=-1), "min_visits": visits.min(axis=-1)}
