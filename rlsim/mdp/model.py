"""A finite MDP, stored as its list of outcomes."""

import functools
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from rlsim.core import memory
from rlsim.core.alignment import as_numbers, by_state
from rlsim.core.arrays import Array, Floats, Ints, Mask, sums
from rlsim.core.errors import InputError
from rlsim.core.states import States, as_labels

_BYTES_AN_OUTCOME = 200
"""Measured at the peak of building a model, solving it and making its sampler."""
MOST_OUTCOMES = 100_000_000
SUM_TOLERANCE = 1e-6
"""How far from 1 probabilities may sum; they are then scaled to sum to 1."""
_LEAST_CHANCE = -1e-12
"""A probability between this and 0 is negative only by rounding, as 1 − 0.9 − 0.1 is."""
TIE = 1e-12
"""An action value this close to the best, relative to the best, is tied with it."""
ROUNDING = 1e-14
"""So is one this close, relative to the terms that were added up to make either."""


@attrs.frozen(slots=False, eq=False)
class Model:
    """A finite MDP, stored as a list of outcomes. Make one with `from_outcomes`.

    In outcome i, `action[i]` in `state[i]` leads to `next_state[i]` and pays `reward[i]`. Outcomes
    are sorted by state, and have positive probability.
    """

    states: States
    """The states' labels."""
    actions: Array
    """The actions' labels."""
    start: Floats
    """The chance of starting in each state."""
    terminal: Mask
    """A mask of the terminal states."""
    state: Ints
    """Each outcome's state, as an index."""
    action: Ints
    """Each outcome's action, as an index."""
    next_state: Ints
    """Each outcome's next state, as an index."""
    probability: Floats
    """Each outcome's chance, given its state and action."""
    reward: Floats
    """Each outcome's reward."""
    terminated: Mask
    """Whether each outcome ends the episode."""
    starts_anywhere: bool = True
    """Whether no start was chosen, so that `start` is uniform over the non-terminal states."""
    start_is_sampled: bool = False
    """Whether `start` was only estimated from trials, so that exact results cannot use it."""

    @classmethod
    def from_outcomes(
        cls,
        states: States | Iterable[Hashable],
        actions: Iterable[Hashable],
        *,
        state: ArrayLike,
        action: ArrayLike,
        next_state: ArrayLike,
        probability: ArrayLike,
        reward: ArrayLike,
        terminated: ArrayLike = False,
        terminal: ArrayLike = (),
        start: ArrayLike | Mapping[Any, float] | None = None,
    ) -> Self:
        """Make a checked model from columns, with an entry for each thing that can happen.

        The columns broadcast together, Series are matched by their labels, and an outcome may be
        repeated. A state has only the actions that are listed for it::

            rlsim.Model.from_outcomes(
                ["playing", "done"], ["toss"], terminal=[1],
                state=0, action=0, next_state=[0, 1], probability=0.5, reward=[1, 0],
            )

        Args:
            states: The states' labels, or an `rlsim.States`.
            actions: The actions' labels.
            state: Each outcome's state, as an index into `states`.
            action: Its action, as an index into `actions`.
            next_state: Its next state, as an index.
            probability: Its chance. These must sum to 1 for each state and action.
            reward: Its reward.
            terminated: Whether it ends the episode. Entering a terminal state always does.
            terminal: The terminal states, as indices or a mask. Every other state needs outcomes.
            start: The chance of starting in each state, as an array or by label. By default,
                uniform over the states that are not terminal.
        """
        labels = states if isinstance(states, States) else States(states)
        names = as_labels(actions)
        columns = _in_one_order(state, action, next_state, probability, reward, terminated)
        columns[3:5] = as_probabilities(columns[3], "probability"), as_numbers(columns[4], "reward")
        given = np.broadcast_arrays(*columns)
        cls.refuse_oversize(max(given[0].size, len(labels) * len(names)))
        s, a, after = (_whole(column).ravel() for column in given[:3])
        p, r = (column.ravel() for column in given[3:5])
        ends: Mask = np.asarray(given[5], bool).ravel()
        is_terminal = np.zeros(len(labels), bool)
        if isinstance(terminal, pd.Series) and pd.api.types.is_bool_dtype(terminal):
            terminal = by_state(terminal, labels, "terminal") > 0
        is_terminal[_indices("terminal", terminal, len(labels))] = True
        _indices("state", s, len(labels))
        _indices("action", a, len(names))
        _indices("next_state", after, len(labels))

        keep: Array | slice = slice(None)
        if is_terminal.any() or not p.all() or (s[1:] < s[:-1]).any():
            keep = np.flatnonzero(~is_terminal[s] & (p != 0))
            keep = keep[np.argsort(s[keep], kind="stable")]
        s, a, after, p, r, ends = s[keep], a[keep], after[keep], p[keep], r[keep], ends[keep]
        if is_terminal.any():
            ends = ends | is_terminal[after]
        anywhere = ~is_terminal / max((~is_terminal).sum(), 1)
        model = cls(labels, names, anywhere, is_terminal, s, a, after, p, r, ends)
        model = attrs.evolve(model, probability=model._checked_probabilities())
        model = model.with_start(anywhere if start is None else start)
        return attrs.evolve(model, starts_anywhere=start is None)

    @staticmethod
    def refuse_oversize(n_outcomes: int) -> None:
        if n_outcomes > MOST_OUTCOMES:
            raise InputError(
                f"the model has {n_outcomes:,} outcomes; the limit is {MOST_OUTCOMES:,}"
            )
        what = f"a model with {n_outcomes:,} outcomes; give it fewer states"
        memory.refuse_oversize(_BYTES_AN_OUTCOME * n_outcomes, what)

    def with_start(self, distribution: ArrayLike | Mapping[Any, float]) -> Self:
        """Return a copy of this model with another distribution of start states."""
        start = as_probabilities(by_state(distribution, self.states, "start"), "start")
        if start.shape != self.terminal.shape:
            raise InputError(f"start needs a probability for each of the {len(self.states)} states")
        if not is_distribution(start):
            raise InputError(f"start must be probabilities that sum to 1, not to {start.sum():.9g}")
        for s in np.flatnonzero(self.terminal & (start > 0))[:1]:
            raise InputError(f"an episode cannot start in the terminal state {self.states[s]!r}")
        return attrs.evolve(
            self, start=start / start.sum(), starts_anywhere=False, start_is_sampled=False
        )

    def exact_start(self) -> Floats:
        if self.start_is_sampled:
            raise InputError(
                "the environment starts at random and has no initial_state_distrib, so the chance "
                "of each start is unknown; add that attribute, or give sample=True and a start"
            )
        return self.start

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of states and of actions."""
        return len(self.states), len(self.actions)

    @functools.cached_property
    def pair(self) -> Ints:
        """Each outcome's position in a flattened [state, action] table."""
        return self.state * len(self.actions) + self.action

    @functools.cached_property
    def available(self) -> Mask:
        """A mask shaped [state, action], of the actions that each state has."""
        return self.expected(1.0) > 0

    def expected(self, by_outcome: Array | float) -> Floats:
        """Return the mean of a quantity over each action's outcomes, shaped [state, action]."""
        weights = self.probability * by_outcome
        return sums(self.pair, weights, math.prod(self.shape)).reshape(self.shape)

    @functools.cached_property
    def rewards(self) -> Floats:
        """Each action's mean reward, shaped [state, action]."""
        paid = self.probability * self.reward
        return net_sums(self.pair, paid, math.prod(self.shape)).reshape(self.shape)

    def action_values(self, values: Floats, gamma: float) -> Floats:
        """Q(s, a) = E[R + γ V(S′) | s, a], shaped [state, action]."""
        future = np.where(self.terminated, 0.0, values[self.next_state])
        return self.rewards + gamma * self.expected(future)

    def greedy(self, action_values: Floats, gamma: float = 1.0) -> Floats:
        """The policy of each state's best actions, with ties shared equally. NaN ranks last."""
        ranked = np.where(self.available & ~np.isnan(action_values), action_values, -np.inf)
        states, first = np.arange(len(ranked)), ranked.argmax(axis=1)
        best = ranked[states, first]
        sizes = np.abs(np.where(np.isfinite(best), best, 0.0))
        terms = self.expected(
            np.abs(self.reward) + gamma * ~self.terminated * sizes[self.next_state]
        )
        slack = TIE * sizes[:, None] + ROUNDING * np.maximum(terms, terms[states, first, None])
        return uniform(self.available & (ranked >= best[:, None] - slack))

    def name(self, state: int, action: int) -> str:
        return f"state {self.states[state]!r}, action {self.actions.item(action)!r}"

    def _checked_probabilities(self) -> Floats:
        for what, column, fine in (
            ("probability", self.probability, self.probability > 0),
            ("reward", self.reward, np.isfinite(self.reward)),
        ):
            if not fine.all():
                i = fine.argmin()
                where = self.name(self.state[i], self.action[i])
                raise InputError(f"{where}: a {what} cannot be {column[i]}")
        totals = self.expected(1.0)
        for s, a in np.argwhere((totals > 0) & ~(abs(totals - 1) <= SUM_TOLERANCE))[:1]:
            raise InputError(f"{self.name(s, a)}: probabilities sum to {totals[s, a]:.9g}, not 1")
        for s in np.flatnonzero(~totals.any(axis=1) & ~self.terminal)[:1]:
            raise InputError(
                f"state {self.states[s]!r} has no outcomes, yet is not terminal; check its "
                f"spelling, or give terminal={[self.states[s]]!r} if episodes end there"
            )
        return self.probability / totals.ravel()[self.pair]


def as_probabilities(given: Any, what: str) -> Floats:
    """As floats, with 0 for what is negative only by rounding."""
    chances = as_numbers(given, what)
    if chances.min(initial=0.0) < 0:
        return np.where(chances < _LEAST_CHANCE, chances, np.maximum(chances, 0.0))
    return chances


def is_distribution(given: ArrayLike) -> bool:
    """Whether an array holds probabilities that sum to 1, to within 10⁻⁶."""
    chances = np.asarray(given)
    return bool(chances.min(initial=0) >= _LEAST_CHANCE and abs(chances.sum() - 1) <= SUM_TOLERANCE)


def net_sums(bins: Ints, terms: Floats, size: int) -> Floats:
    """The total in each bin, keeping small terms beside large ones that cancel."""
    totals = sums(bins, terms, size)
    if terms.min(initial=0.0) < 0 < terms.max(initial=0.0):
        gross = sums(bins, np.abs(terms), size)
        cancels = (np.abs(totals) < 1e-4 * gross) & (gross < 1e307)
        chosen = cancels[bins]
        bins, terms = bins[chosen], terms[chosen]
        coarse = (terms + 4 * gross[bins]) - 4 * gross[bins]  # whose sums are exact
        totals[cancels] = (sums(bins, coarse, size) + sums(bins, terms - coarse, size))[cancels]
    return totals


def uniform(allowed: Mask) -> Floats:
    """Equal probabilities for the allowed actions of each state."""
    policy: Floats = allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
    return policy


def _in_one_order(*columns: Any) -> list[Any]:
    """The columns, with any that are Series in the order of the first such."""
    indexes = [each.index for each in columns if isinstance(each, pd.Series)]
    if all(index.equals(indexes[0]) for index in indexes):
        return list(columns)
    first = indexes[0]
    if not all(index.is_unique and set(index) == set(first) for index in indexes):
        raise InputError(
            "the outcomes' columns are Series with different labels; take them from one frame, "
            "or give arrays to match them by position"
        )
    return [each.reindex(first) if isinstance(each, pd.Series) else each for each in columns]


def _whole(given: ArrayLike) -> Ints:
    """A fraction becomes −1, to be refused as an index where a cast would round it down."""
    numbers = np.asarray(given)
    if numbers.dtype.kind not in "biu":
        numbers = numbers.astype(float)
        numbers = np.where((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**63), numbers, -1)
    return np.asarray(numbers, np.int64)


def _indices(what: str, given: ArrayLike, size: int) -> Ints:
    indices = np.atleast_1d(given)
    if indices.dtype == bool and indices.shape == (size,):
        return np.flatnonzero(indices)
    if indices.size and (
        indices.dtype.kind not in "iu" or indices.min() < 0 or indices.max() >= size
    ):
        raise InputError(f"{what} must hold indices from 0 to {size - 1}")
    return indices.astype(np.int64, copy=False)
