"""The base class of learners that choose their own actions."""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from attrs import validators

from rlsim.core.arrays import Floats, Mask, read_only
from rlsim.hookspecs import hookimpl
from rlsim.plugin import Learner


@attrs.define(slots=False, kw_only=True)
class Controller(Learner):
    """Keeps `self.q`, shaped [state, action], and acts in an environment of its own."""

    epsilon: float = attrs.field(default=0.1, validator=[validators.ge(0), validators.le(1)])

    if TYPE_CHECKING:  # set by the loop, so not parameters
        q: Floats = attrs.field(init=False)
        """It starts at 0 in terminal states, and at -inf where a state lacks the action."""
        available: Mask = attrs.field(init=False)
        """Shaped [state, action]: which actions a state has. A terminal state has them all."""
    else:

        @property
        def values(self) -> Floats:
            return read_only(np.where(self.available, self.q, 0.0).ravel())

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a controller's values are read-only; change self.q")

    @hookimpl
    def choose_action(self, state: int) -> int:
        """ε-greedy: with chance `epsilon` any action, and else one with the highest Q."""
        if self.rng.random() < self.epsilon:
            return self.random_action(state)
        return self.best_action(state, self.q[state])

    def random_action(self, state: int) -> int:
        """One of the state's actions, each as likely as another."""
        available = self.available[state]
        return self._one_at_least(-np.inf, available, available)

    def best_action(self, state: int, scores: Floats) -> int:
        """The state's action with the highest score, with ties broken at random."""
        available, best, top, ties = self.available[state], 0, scores[0], 0
        for action in range(len(scores)):
            if scores[action] > top:
                best, top, ties = action, scores[action], 1
            elif not scores[action] < top:
                ties += 1
        if ties == 1 and available[best]:
            return best
        return self._one_at_least(np.where(available, scores, -np.inf).max(), scores, available)

    def _one_at_least(self, least: float, scores: Floats | Mask, available: Mask) -> int:
        """Nothing is below NaN, so a table that has diverged acts at random."""
        count = np.count_nonzero(available & ~(scores < least))
        chosen, left = 0, int(self.rng.random() * count) if count > 1 else 0
        for action in range(len(available)):  # with no branch for a processor to guess wrong
            left -= int(available[action] & ~(scores[action] < least))
            chosen += left >= 0
        return chosen
