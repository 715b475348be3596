"""Recorders of the policy that is greedy in a learner's values."""

from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim import Array, Floats
from rlsim_plugins.recorders.described import Described, refuse_continuous

_PATIENCE = 100
"""The steps that count of a policy that loops. An infinity would leave no mean to compare."""


@attrs.define(slots=False, kw_only=True)
class GreedyReturn(Described):
    """`greedy_return`: the exact expected return of the greedy policy.

    It needs a model, shares the chance equally among tied actions, and ignores any time limit.

    At γ=1, a policy that may loop for ever at a cost or a gain has no finite return. It is followed
    for 100 steps, and then an optimal policy takes over, so a loop scores about −113 on `cliff`. A
    policy that does end is charged in full, and so can score below a loop.
    """

    spans_runs = True
    gives: ClassVar[Mapping[str, rlsim.Metric]] = {"greedy_return": rlsim.Metric(better="higher")}

    horizon: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """Count only the rewards of every policy's first so many steps."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.run = run
        self.returns = rlsim.PolicyReturns(_model(run), run.gamma, self.horizon, _PATIENCE)

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats]:
        by_learner = checkpoints.values.swapaxes(0, 1)
        returns = [self.returns(greedy_policies(self.run, tables)) for tables in by_learner]
        return {"greedy_return": np.transpose(returns)}

    def accept(self, run: rlsim.Run) -> None:
        rlsim.PolicyReturns(_model(run), run.gamma, self.horizon)


@attrs.define(slots=False, kw_only=True)
class GreedyPath(rlsim.Recorder):
    """The table `greedy_path`: the final greedy policy's likeliest route.

    It lists states in order of the column `move`, from the likeliest start. It stops at an end, or
    where it can only go round again. It needs a model.
    """

    @rlsim.hookimpl
    def on_run_end(self, run: rlsim.Run) -> dict[str, dict[str, Array]]:
        model = _model(run)
        starts = run.problem.start.reshape(len(model.states), -1).any(axis=1)
        start = int((model.start * starts).argmax())
        paths = [_path(model, policy, start) for policy in greedy_policies(run, run.values)]
        table = {
            "learner": np.repeat(range(len(paths)), [*map(len, paths)]),
            "move": np.concatenate([np.arange(len(path)) for path in paths]),
        }
        return {"greedy_path": table | model.states.columns(np.concatenate(paths))}

    def accept(self, run: rlsim.Run) -> None:
        _model(run)


def greedy_policies(run: rlsim.Run, tables: Floats) -> Floats:
    """From tables of V or Q, shaped [table, entry], to policies shaped [table, state, action]."""
    model = _model(run)
    if run.predict == "q":
        return rlsim.greedy_policies(tables.reshape(len(tables), *model.shape), model.available)
    policies = [model.greedy(model.action_values(v, run.gamma), run.gamma) for v in tables]
    return np.reshape(policies, (len(tables), *model.shape))


def _model(run: rlsim.Run) -> rlsim.Model:
    refuse_continuous(
        run, "it has no model; the recorder episodes gives the returns that were earned"
    )
    model: rlsim.Model | None = run.problem.model
    if model is None:
        raise rlsim.InputError("it needs a source with a model")
    return model


def _path(model: rlsim.Model, policy: Floats, start: int) -> list[int]:
    """The likeliest step that leads somewhere new, if any does. Of two, the one that pays more."""
    chances, path, met = rlsim.MarkovChain(model, policy).chances, [start], {start}
    while True:
        steps = np.arange(*np.searchsorted(model.state, [path[-1], path[-1] + 1]))
        steps = steps[chances[steps] > 0]
        entered, ends = model.next_state[steps], model.terminated[steps]
        places = 2 * entered + ends
        is_new = ends | [state not in met for state in entered.tolist()]
        likelihood = np.bincount(places, chances[steps])[places].round(9)
        best = np.lexsort((model.reward[steps], likelihood, is_new))[-1]
        if not (ends[best] and entered[best] == path[-1]):  # which is an end that has no state
            path.append(int(entered[best]))
            met.add(path[-1])
        if ends[best] or not is_new[best]:
            return path
