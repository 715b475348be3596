import collections
import functools
import math
from collections.abc import Mapping
from typing import ClassVar

import attrs
import numpy as np

import rlsim
from rlsim_plugins.learners.tables import refuse_continuous


@attrs.define(slots=False, kw_only=True)
class DynamicProgramming(rlsim.Learner):
    """Iterative policy evaluation from the model: a yardstick for other learners.

    It needs a source with a model, and ignores what the steps hold, so it also works off-policy. If
    a parent learner rewrites the steps, use `batch-td`: `dp` refuses a step that the model cannot
    give, but misses a rewrite that looks like another of the state's outcomes.
    """

    uses_rho = True
    one_step = True
    waivers: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("terminal", "cut", "gamma", "tail", "episode-leak"), "it reads the model, not the stream"
    )

    period: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    """The number of steps between sweeps over all the states."""
    in_place: bool = False
    """Use each new value at once, within the same sweep. It is refused with `predict="q"`."""

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        assert run.problem.model is not None
        assert run.policy is not None
        self.chain = rlsim.MarkovChain(run.problem.model, run.policy)
        self.over_pairs = run.predict == "q"
        self.values[run.problem.terminal] = 0.0
        self.steps, self.is_fed = 0, run.nested
        self.largest, self.varies = run.gamma, run.problem.discount_varies
        self.model_of_the_steps = run.problem.model_of_the_steps or run.problem.model

    @rlsim.hookimpl
    def on_transitions(self, batch: rlsim.Transitions) -> None:
        if self.is_fed:
            self.refuse_rewritten(batch)
        due, self.steps = divmod(self.steps + len(batch), self.period)
        for _ in range(due):
            if self.over_pairs:
                values = (self.chain.policy * self.values.reshape(self.chain.model.shape)).sum(1)
                self.values = self.chain.model.action_values(values, self.largest).ravel()
            else:
                self.values = self.chain.sweep(self.values, self.largest, in_place=self.in_place)

    def refuse_rewritten(self, batch: rlsim.Transitions) -> None:
        """A parent that changes the steps asks for values that the model does not hold."""
        width = len(self.chain.model.actions) if self.over_pairs else 1
        for t in batch:
            is_stop = self.varies and not t.discount  # which the question's model has as an end
            move = t.state // width, None if t.terminated or is_stop else t.next_state // width
            rewards = self.rewards.get(move, ())
            is_paid = any(math.isclose(t.reward, each, rel_tol=1e-6) for each in rewards)
            discount = 0.0 if t.terminated else self.discounts[t.next_state // width]
            if not (is_paid and math.isclose(t.discount, discount, rel_tol=1e-9, abs_tol=1e-12)):
                raise rlsim.InputError(
                    "dp reads the model, so it cannot learn from steps that a parent has "
                    "rewritten; use batch-td, which counts its model from the steps"
                )

    @functools.cached_property
    def rewards(self) -> dict[tuple[int, int | None], set[float]]:
        """Those that each move may pay, by its state and its next state, or None at an end."""
        model, rewards = self.chain.model, collections.defaultdict(set)
        outcomes = model.state, model.next_state, model.terminated, model.reward
        for state, onward, ends, reward in zip(*(each.tolist() for each in outcomes), strict=True):
            rewards[state, None if ends else onward].add(reward)
        return rewards

    @functools.cached_property
    def discounts(self) -> rlsim.Floats:
        """By the state entered. A question's model has a lower one as a chance of ending."""
        asked, drawn = (
            np.bincount(each.next_state, each.probability * ~each.terminated, each.shape[0])
            for each in (self.chain.model, self.model_of_the_steps)
        )
        return self.largest * np.divide(asked, drawn, out=np.ones(len(drawn)), where=drawn > 0)

    def accept(self, run: rlsim.Run) -> None:
        refuse_continuous(run)
        if run.problem.model is None:
            raise rlsim.InputError("it needs a source with a model")
        if self.in_place and run.predict == "q":
            raise rlsim.InputError(
                'with predict="q" its sweeps are synchronous; leave out in_place'
            )
