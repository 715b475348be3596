from collections.abc import Sequence

import attrs
import numpy as np

import rlsim
from rlsim import Array, Floats
from rlsim_plugins.recorders.greedy import greedy_policies


@attrs.define(slots=False, kw_only=True)
class Snapshots(rlsim.Recorder):
    """The table `snapshots`: every learner's values during the run.

    Among continuous states they are the values at the probes.
    """

    at: Sequence[int] | int | None = None
    """The checkpoints to keep, in episodes or steps as the run is counted. 0 gives the initial
    values. By default, every checkpoint.
    """
    greedy: bool = False
    """Add the column `greedy`, with the greedy actions. It needs a model."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.unit = run.budget.unit
        self.moments = None if self.at is None else set(np.ravel(self.at).tolist())
        self.kept = [(0, 0, run.values)] if self.moments and 0 in self.moments else []

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> None:
        for checkpoint in checkpoints:
            if self.moments is None or getattr(checkpoint, self.unit) in self.moments:
                self.kept.append((checkpoint.episode, checkpoint.step, checkpoint.values.copy()))

    @rlsim.hookimpl
    def on_run_end(self, run: rlsim.Run) -> dict[str, dict[str, Array]]:
        episodes, steps, tables = map(np.array, zip(*self.kept, strict=True))
        entries = run.problem.entries
        moment, learner, state = np.nonzero(np.broadcast_to(~entries.terminal, tables.shape))
        table = {
            "learner": learner,
            "episode": episodes[moment],
            "step": steps[moment],
            **entries.states.columns(state),
            "value": tables[moment, learner, state],
        }
        known = {
            "true_value": entries.true_values,
            "true_value_se": entries.true_value_errors,
            "return": entries.returns,
        }
        table |= {name: numbers[state] for name, numbers in known.items() if numbers is not None}
        if self.greedy:
            best = np.array([_greedy_actions(run, rows) for rows in tables])
            table["greedy"] = best[moment, learner, state // (tables.shape[2] // best.shape[2])]
        return {"snapshots": table}

    def accept(self, run: rlsim.Run) -> None:
        budget = run.budget
        if self.at is not None and not np.size(self.at):
            raise rlsim.InputError("at is empty")
        for moment in np.ravel([] if self.at is None else self.at).tolist():
            if moment != budget.total and moment not in range(0, budget.total, budget.every):
                raise rlsim.InputError(
                    f"{budget.unit} {moment} is not a checkpoint: they come every {budget.every} "
                    f"up to {budget.total}; take it out of the list `at`, or change `every`"
                )
        if self.greedy and run.problem.model is None:
            raise rlsim.InputError("greedy needs a source with a model")

    def table_rows(self, run: rlsim.Run) -> int:
        moments = run.budget.n_checkpoints if self.at is None else int(np.size(self.at))
        return moments * len(run.learners) * run.n_values


def _greedy_actions(run: rlsim.Run, tables: Floats) -> list[list[str]]:
    actions, policies = run.problem.actions, greedy_policies(run, tables)
    assert actions is not None
    return [[" ".join(map(str, actions[row > 0])) for row in policy] for policy in policies]
