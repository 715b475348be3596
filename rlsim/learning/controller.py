"""The base class of learners that choose their own actions."""

from typing import TYPE_CHECKING

import attrs
import numpy as np
from attrs import validators

from rlsim.core.arrays import Floats, Mask, read_only
from rlsim.core.predicting import predictions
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

    Continuous states:
        A table cannot serve those. Subclass `rlsim.LinearController`, or define `predict` as
        `rlsim.Learner` describes. Either way, `self.available[state]` has the state's actions.

    Results:
        `result.metrics` has each setting's own `step` and `episode`. `result.values` has a row for
        each state and action, with the optimal value as `true_value`. Where that is unknown, a pair
        that was never tried has no `value`. A model with infinite optimal values needs a
        `time_limit`.
    """

    epsilon: float = attrs.field(default=0.1, validator=[validators.ge(0), validators.le(1)])
    """ε: the chance of drawing any of the state's actions. Otherwise it takes one with the
    highest Q, with ties broken at random.
    """
    epsilon_decay: float | None = attrs.field(
        default=None, validator=validators.optional([validators.ge(0), validators.le(1)])
    )
    """Multiplies ε after each episode, so that episode k, from 0, has ε·epsilon_decayᵏ."""
    temperature: float | None = attrs.field(
        default=None, validator=validators.optional(validators.gt(0))
    )
    """τ: in place of ε-greedy, draw each action with a chance in proportion to exp(Q / τ)."""

    _yields_to_predict = True

    if TYPE_CHECKING:  # set by the loop, so not parameters
        q: Floats = attrs.field(init=False)
        """The action values, shaped [state, action]. They start at 0 in terminal states, and at −∞
        where a state lacks the action, so that such an action never wins a `max`.
        """
        available: Mask = attrs.field(init=False)
        """A mask shaped like `q`, of the actions that each state has. Use it in a sum or a mean. A
        terminal state has them all.
        """
        _fading: Floats | None = attrs.field(init=False)
        _temperature: float | None = attrs.field(init=False)
        _n_predicted: int | None = attrs.field(init=False)
    else:
        _fading = _temperature = _n_predicted = None

        @property
        def values(self) -> Floats:
            return read_only(np.where(self.available, self.q, 0.0).ravel())

        @values.setter
        def values(self, table: Floats) -> None:
            raise AttributeError("a controller's values are read-only; change self.q")

    @hookimpl
    def choose_action(self, state: int) -> int:
        """Return the index of one of the state's actions. By default the choice is ε-greedy."""
        if self._temperature is not None:
            return self._drawn(self._softmax(state, self._scores(state)))
        if self.rng.random() < self._present_epsilon():
            return self.random_action(state)
        return self.best_action(state, self._scores(state))

    def expected_score(self, state: int, scores: Floats) -> float:
        """The mean of the actions' scores, if `choose_action` were to choose by them."""
        available = self.available[state]
        if self._temperature is not None:
            return float(self._softmax(state, scores) @ np.where(available, scores, 0.0))
        mean = np.where(available, scores, 0.0).sum() / available.sum()
        epsilon = self._present_epsilon()
        return float((1 - epsilon) * scores.max() + epsilon * mean)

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

    def _scores(self, state: int) -> Floats:
        """The value of each action, or −∞."""
        if self._n_predicted is None:
            row: Floats = self.q[state]
            return row
        values = predictions(self, self.observations[state][None])
        return np.where(self.available[state], values, -np.inf)

    def _present_epsilon(self) -> float:
        return self.epsilon if self._fading is None else self.epsilon * self._fading[0]

    def _softmax(self, state: int, scores: Floats) -> Floats:
        """Where the scores have diverged, every action of the state is as likely."""
        weights = np.exp((scores - scores.max()) / self._temperature) * self.available[state]
        if not weights.sum() > 0:
            weights[:] = self.available[state]
        chances: Floats = weights / weights.sum()
        return chances

    def _drawn(self, chances: Floats) -> int:
        left, chosen = self.rng.random(), 0
        for action in range(len(chances)):
            if left >= 0 and chances[action] > 0:
                left, chosen = left - chances[action], action
        return chosen

    def _one_at_least(self, least: float, scores: Floats | Mask, available: Mask) -> int:
        """Nothing is below NaN, so a table that has diverged acts at random."""
        count = np.count_nonzero(available & ~(scores < least))
        chosen, left = 0, int(self.rng.random() * count) if count > 1 else 0
        for action in range(len(available)):  # with no branch for a processor to guess wrong
            left -= int(available[action] & ~(scores[action] < least))
            chosen += left >= 0
        return chosen


def exploring(controller: Controller, name: str) -> float | None:
    """One of `Controller`'s parameters, unless a subclass has a field of its own by that name."""
    field, ours = (attrs.fields_dict(cls)[name] for cls in (type(controller), Controller))
    return getattr(controller, name) if field.validator is ours.validator else None
