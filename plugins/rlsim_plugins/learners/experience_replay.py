import collections
from typing import Any

import attrs
import numpy as np
from attrs import validators

import rlsim


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class ExperienceReplay(rlsim.Learner):
    """Feeds another learner each step, and then some remembered steps.

    All the settings of a sweep replay the same steps, so they are compared fairly. Inside another
    learner, such as `ensemble`, each copy makes its own draws. It works off-policy if `inner` does.
    """

    inner: Any = "td0"
    """The learner to feed. Replayed steps do not join up, so it must have `one_step = True`.

    These have it: `td0`, `waiting-td`, `batch-td`, `dp`, `n-step` at `n=1`, and the prediction
    learners with `lam=0` other than `emphatic-td`, `lambda-return` and offline `td-lambda`.
    """
    replays: int = attrs.field(default=4, validator=validators.ge(0))
    """How many remembered steps follow each new one. They are drawn uniformly."""
    capacity: int = attrs.field(default=10_000, validator=validators.ge(1))
    """How many of the latest steps are remembered."""

    uses_rho = one_step = True  # the child is still checked for both

    @rlsim.hookimpl
    def on_run_start(self, run: rlsim.Run) -> None:
        self.child = rlsim.Child(self, self.inner, run)
        self.memory: collections.deque[rlsim.Transition] = collections.deque(maxlen=self.capacity)
        # All settings replay the same steps, so they are compared fairly and can share lanes.
        # Children do not, or else equal members of an ensemble would have no spread.
        self.draws = self.rng if run.nested else np.random.default_rng(run.seed_sequence(2))
        if not self.child.learner.one_step:
            raise rlsim.InputError(
                "replayed steps do not join up, so inner must learn from each step alone, as td0 "
                "does; give such a class of your own one_step = True"
            )

    @rlsim.hookimpl
    def on_transition(self, transition: rlsim.Transition) -> None:
        self.memory.append(transition)
        self.child.feed(transition)
        for _ in range(self.replays):
            self.child.feed(self.memory[self.draws.integers(len(self.memory))])

    @property
    def values(self) -> rlsim.Floats:
        return self.child.values if hasattr(self, "child") else self._initial

    @values.setter
    def values(self, table: rlsim.Floats) -> None:
        self._initial = table

    def informed_states(self) -> rlsim.Mask:
        return self.child.informed_states()

    def accept(self, run: rlsim.Run) -> None:
        rlsim.Children.accept(self.inner, run)
