import attrs

import rlsim


@attrs.define(slots=False, kw_only=True)
class Coverage(rlsim.Recorder):
    """`coverage`: the share of reachable states visited; `min_visits`: visits to the rarest."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.reachable = run.problem.reachable

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, float]:
        visits = checkpoint.visits[self.reachable]
        return {"coverage": (visits > 0).mean(), "min_visits": visits.min()}
