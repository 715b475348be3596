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
    """The base class of learners that choose their own actions.

    Subclass it, and update `self.q` in the usual hooks. To explore in another way than ε-greedy,
    override `choose_action`. `rlsim new controller NAME` starts one, and `rlsim check` finds the
    usual faults. It also has `self.gamma`, and `self.rng` to draw from. Recorders see
    `self.values`, which is `q` as a flat, read-only table.

    A step:
        The order is `choose_action`, the environment, `on_transition`, and `on_episode_end` if the
        episode is over. Multiply by `transition.discount` and not by γ, since a step that
        terminates can have an ordinary `next_state`. `on_checkpoint` may report a number, one for
        each state, or an array shaped like `q`.

    Sources that do not list their states:
        States are numbered as they are found, and `initial` must be a number. `q` has spare rows,
        and a run that fills them starts again with more, up to 4,194,304.

    Results:
        `result.metrics` has each setting's own `step` and `episode`. `result.values` has a row for
        each state and action, with the optimal value as `true_value`. Where that is unknown, a pair
        that was never tried has no `value`. A model with infinite optimal values needs a
        `time_limit`.
    """

    epsilon: float = attrs.field(default=0.1, validator=[validators.ge(0), validators.le(1)])
    """ε: the constant chance of drawing any of the state's actions. Otherwise it takes one with the
    highest Q, with ties broken at random.
    """

    if TYPE_CHECKING:  # set by the loop, so not parameters
        q: Floats = attrs.field(init=False)
        """The action values, shaped [state, action]. They start at 0 in terminal states, and at −∞
        where a state lacks the action, so that such an action never wins a `max`.
        """
        available: Mask = attrs.field(init=False)
        """A mask shaped like `q`, of the actions that each state has. Use it in a sum or a mean. A
        terminal state has them all.
        """
    else:

        @property
        def values(self) -> Floats:
            return read_only(np.where(self.available, self.q, 0.0).ravel())

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a controller's values are read-only; change self.q")

    @hookimpl
    def choose_action(self, state: int) -> int:
        """Return the index of one of the state's actions. By default the choice is ε-greedy."""
        if self.rng.random() < self.epsilon:
            return self.random_action(state)
        return self.best_action(state, self.q[state])

    def random_action(self, state: int) -> int:
        """One of the state's actions, each as likely as another."""
        available = self.available[state]
        return self._one_at_least(-np.inf, available, available)

    def best_action(self, state: int, scores: Floats) -> int:
        """The state's action with the highest score, with ties broken at random.

        `scores` has a number for each action. If one is NaN, any action may be chosen.
        """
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
