import attrs
import numpy as np

import rlsim
from rlsim import Array

_OF_A_STEP = ("episode", "order", "action", "reward", "terminated", "truncated", "rho")


@attrs.define(slots=False, kw_only=True)
class Stream(rlsim.Recorder):
    """The table `stream`: every transition, in the columns that `log` reads.

    States have the labels that learners see. Where the discount varies, it has a column too. A
    source that hides its actions has no `action`.

    Continuous states have no labels. In place of `state` and `next_state`, each part has two
    columns, such as `position` and `next_position`. The second is blank where an environment gave
    no last observation.
    """

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.batches: list[rlsim.Transitions] = []
        self.run = run
        self.left: list[Array] = []
        self.entered: list[Array] = []

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> None:
        batch = checkpoints.batch
        self.batches.append(batch)
        if self.run.problem.is_continuous:  # only the latest observations are kept
            seen, is_unseen = self.run.observations, self.run.unobserved_ends(batch)[:, None]
            self.left.append(seen[batch.state])
            self.entered.append(np.where(is_unseen, np.nan, seen[batch.next_state]))

    @rlsim.hookimpl
    def on_run_end(self, run: rlsim.Run) -> dict[str, dict[str, Array]]:
        steps, actions = rlsim.Transitions.join(self.batches), run.problem.actions
        if run.problem.is_continuous:
            left, entered = (
                dict(zip(run.states.parts, np.concatenate(each).T, strict=True))
                for each in (self.left, self.entered)
            )
        else:
            left, entered = (_labels(run, each) for each in (steps.state, steps.next_state))
        order = np.arange(len(steps))
        table = {
            "episode": np.searchsorted(steps.ends, order, side="right") + 1,
            "order": order + 1,
            **left,
            "action": steps.action if actions is None else actions[steps.action],
            "reward": steps.reward,
            **{f"next_{name}": column for name, column in entered.items()},
            "terminated": steps.terminated,
            "truncated": steps.truncated,
        }
        if run.problem.hides_actions:
            del table["action"]
        if run.states.actions is not None:
            table["next_action"] = run.states.columns(steps.next_state)["action"]
        if run.problem.off_policy:
            table["rho"] = steps.rho
        if run.problem.discount_varies:
            table["discount"] = abs(steps.discount)
        return {"stream": table}

    def accept(self, run: rlsim.Run) -> None:
        parts = run.states.parts if run.problem.is_continuous else {}
        for part in sorted({*_OF_A_STEP, *(f"next_{name}" for name in parts)}.intersection(parts)):
            raise rlsim.InputError(
                f"the states have a part {part!r}, and that column name is taken; rename the part"
            )

    def table_rows(self, run: rlsim.Run) -> int:
        problem, budget = run.problem, run.budget
        if problem.size:
            return problem.size[1]
        length = problem.episode_length if budget.unit == "episode" else None
        return round(budget.total * (length() if length else 1))


def _labels(run: rlsim.Run, states: rlsim.Ints) -> dict[str, Array]:
    columns = run.problem.of_states.columns(states)
    return {"state": columns.get("seen_as", columns["state"])}
