import attrs
import numpy as np

import rlsim
from rlsim import Array


@attrs.define(slots=False, kw_only=True)
class Stream(rlsim.Recorder):
    """The table `stream`: every transition, in the columns that `log` reads.

    States have the labels that learners see. Where the discount varies, it has a column too.
    """

    @rlsim.hookimpl
    def on_run_start(self) -> None:
        self.batches: list[rlsim.Transitions] = []

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> None:
        self.batches.append(checkpoints.batch)

    @rlsim.hookimpl
    def on_run_end(self, run: rlsim.Run) -> dict[str, dict[str, Array]]:
        steps, actions = rlsim.Transitions.join(self.batches), run.problem.actions
        left, entered = map(run.problem.of_states.columns, (steps.state, steps.next_state))
        order = np.arange(len(steps))
        table = {
            "episode": np.searchsorted(steps.ends, order, side="right") + 1,
            "order": order + 1,
            "state": left.get("seen_as", left["state"]),
            "action": steps.action if actions is None else actions[steps.action],
            "reward": steps.reward,
            "next_state": entered.get("seen_as", entered["state"]),
            "terminated": steps.terminated,
            "truncated": steps.truncated,
        }
        if run.states.actions is not None:
            table["next_action"] = entered["action"]
        if run.problem.off_policy:
            table["rho"] = steps.rho
        if run.problem.discount_varies:
            table["discount"] = abs(steps.discount)
        return {"stream": table}

    def table_rows(self, run: rlsim.Run) -> int:
        problem, budget = run.problem, run.budget
        if problem.size:
            return problem.size[1]
        length = problem.episode_length if budget.unit == "episode" else None
        return round(budget.total * (length() if length else 1))
