"""Recorders of the policy that is greedy in a learner's values."""

import attrs
import numpy as np
from attrs import validators

import rlsim
from rlsim import Array, Floats


@attrs.define(slots=False, kw_only=True)
class GreedyReturn(rlsim.Recorder):
    """`greedy_return`: the exact expected return of the greedy policy, with ties shared."""

    higher_is_better = ("greedy_return",)

    horizon: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """Count only the rewards of this many steps, so that a policy that loops has a finite worth."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.run, self.returns = run, rlsim.PolicyReturns(_model(run), run.gamma, self.horizon)

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint: rlsim.Checkpoint) -> dict[str, Floats]:
        return {"greedy_return": self.returns(greedy_policies(self.run, checkpoint.values))}

    @rlsim.hookimpl
    def on_checkpoints(self, checkpoints: rlsim.Checkpoints) -> dict[str, Floats]:
        by_learner = checkpoints.values.swapaxes(0, 1)
        returns = [self.returns(greedy_policies(self.run, tables)) for tables in by_learner]
        return {"greedy_return": np.transpose(returns)}

    def accept(self, run: rlsim.Run) -> None:
        rlsim.PolicyReturns(_model(run), run.gamma, self.horizon)


@attrs.define(slots=False, kw_only=True)
class GreedyPath(rlsim.Recorder):
    """The table `greedy_path`: the states along the final greedy policy's likeliest steps.

    It runs from the likeliest start to an end, or until it meets a state again.
    """

    @rlsim.hookimpl
    def on_run_end(self, run: rlsim.Run) -> dict[str, dict[str, Array]]:
        model = _model(run)
        paths = [_path(model, policy) for policy in greedy_policies(run, run.values)]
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
        return rlsim.shared_ties(tables.reshape(len(tables), *model.shape), model.available)
    policies = [model.greedy(model.action_values(v, run.gamma), run.gamma) for v in tables]
    return np.reshape(policies, (len(tables), *model.shape))


def _model(run: rlsim.Run) -> rlsim.Model:
    model: rlsim.Model | None = run.problem.model
    if model is None:
        raise rlsim.InputError("it needs a source with a model")
    return model


def _path(model: rlsim.Model, policy: Floats) -> list[int]:
    chances, path = rlsim.MarkovChain(model, policy).chances, [int(model.start.argmax())]
    while path[-1] not in path[:-1]:
        begin, end = np.searchsorted(model.state, [path[-1], path[-1] + 1])
        entered = model.next_state[begin:end]
        path.append(int(np.bincount(entered, chances[begin:end]).argmax()))
        if model.terminated[begin:end][(entered == path[-1]) & (chances[begin:end] > 0)].all():
            break
    return path
