"""A fixed set of episodes, and how it is replayed."""

import functools
from collections.abc import Callable, Iterator
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

from rlsim.core import memory
from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask
from rlsim.core.errors import InputError
from rlsim.core.logged import Extras, LoggedSteps
from rlsim.core.problem import Problem
from rlsim.core.states import States
from rlsim.core.transitions import Transitions

_BATCH = 16384
_BYTES_A_STEP = 400
"""What an estimate needs at its peak."""
_FEW_DEAD_ENDS = 0.001
"""As a share of the episodes."""
_FEWEST_WEIGHED = 5
"""Weights on fewer steps of a state and action would add noise, and mend little."""
_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples, modulo 1, cover the unit interval evenly in any stretch."""


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Recording:
    """A fixed set of episodes, end to end, as an `rlsim.RecordedSource` returns them.

    Each episode's last step has `terminated` or `truncated` set.
    """

    columns: Columns
    """Arrays with an entry for each step, by name.

    `state`, `reward`, `next_state`, `terminated` and `truncated` are needed, and `action` and `rho`
    are optional. States and actions are indices.

    `next_state` is -1 where a cut episode's last step went on, but nobody saw where to.
    """
    states: States
    """The labels of the states."""
    groups: Ints
    """For each episode, the group, such as a game, that is resampled or held out as one."""
    ranks: Ints
    """For each episode, its place in an order that does not depend on the order of the rows."""
    actions: Array | None = None
    """The labels of the actions, if there are any."""
    policy: Floats | None = None
    """The policy being evaluated, from which `predict="q"` draws the action after a cut."""
    behaviour: Floats | None = None
    """The policy that took the actions, where it is known and is not `policy`."""
    unlogged: Floats | None = None
    """For each state, the policy's chance of an action that was never logged there, if known."""
    probability: Floats | None = None
    """For each step, its action's probability under the policy that took it, if known."""
    extras: Columns = attrs.field(factory=dict)
    """The columns that `task.columns` names, as numbers with an entry for each step."""
    cell: Callable[[str, int], str] | None = None
    """For errors: from the name of one of those and a step, says where the data holds its cell."""
    counted: bool = False
    """The ratios rest on how often each action was logged, in place of its true probability."""
    notes: tuple[str, ...] = ()
    """Sentences for the user on how the data was read, such as how its episodes end."""

    @functools.cached_property
    def bounds(self) -> Ints:
        """Episode i is the steps from `bounds[i]` up to `bounds[i + 1]`."""
        return np.append(
            0, np.flatnonzero(self.columns["terminated"] | self.columns["truncated"]) + 1
        )

    @property
    def cut(self) -> Array:
        """For each episode, whether it was cut."""
        return ~self.columns["terminated"][self.bounds[1:] - 1]

    @property
    def ages(self) -> Ints:
        """For each step, how many of its episode came before it."""
        return np.arange(self.bounds[-1]) - self.bounds[:-1].repeat(np.diff(self.bounds))

    def select(self, episodes: Ints) -> Self:
        """These episodes, in this order."""
        steps = _spans(self.bounds, episodes)
        columns = {name: column[steps] for name, column in self.columns.items()}
        return attrs.evolve(
            self,
            columns=columns,
            extras={name: column[steps] for name, column in self.extras.items()},
            cell=None,
            groups=self.groups[episodes],
            ranks=self.ranks[episodes],
            probability=None if self.probability is None else self.probability[steps],
        )

    def repeated(self, copies: Ints, *, apart: bool) -> Self:
        """Each episode so many times. If they are kept `apart`, each copy is a group of its own."""
        steps = int(copies @ np.diff(self.bounds))
        memory.refuse_oversize(
            steps * _BYTES_A_STEP,
            f"the {steps:,} steps of each episode repeated by its weight; divide the weights by "
            "one number and round them, which widens the intervals",
        )
        whole = self.select(np.arange(len(copies)).repeat(copies))
        ranks = whole.ranks.argsort(kind="stable").argsort()
        return attrs.evolve(whole, ranks=ranks, groups=ranks if apart else whole.groups)

    def sorted_by_content(self) -> Self:
        """The episodes in an order that their names and places do not affect, groups from 0 up."""
        chances = {} if self.probability is None else {"probability": self.probability}
        steps = pd.DataFrame(self.columns | {"age": self.ages} | chances | self.extras, copy=False)
        digests = pd.util.hash_pandas_object(steps, index=False).to_numpy()
        of_episodes = pd.util.hash_array(np.add.reduceat(digests, self.bounds[:-1]))
        of_groups = pd.Series(of_episodes).groupby(self.groups).transform("sum")
        ordered = self.select(np.lexsort((self.ranks, of_episodes, self.groups, of_groups)))
        groups = pd.factorize(ordered.groups)[0]
        return attrs.evolve(ordered, groups=groups, ranks=np.arange(len(groups)))

    @property
    def has_dead_ends(self) -> bool:
        """Whether some state goes on unseen, and no other step shows where it can go."""
        return self._count_dead_ends() > 0

    def _count_dead_ends(self) -> int:
        state, after = self.columns["state"], self.columns["next_state"]
        if after.min() >= 0:
            return 0
        moving_on = state[(after >= 0) & ~self.columns["terminated"]]
        return int(np.isin(state[after < 0], moving_on, invert=True).sum())

    @property
    def off_policy(self) -> bool:
        """Whether any step has an importance ratio other than 1."""
        return "rho" in self.columns and bool((self.columns["rho"] != 1).any())

    @property
    def rho(self) -> Floats:
        return np.ones(self.bounds[-1]) * self.columns.get("rho", 1.0)

    @property
    def destinations(self) -> Ints:
        """Each step's next state, or -1 if it is unknown. A lone state has nowhere else to go."""
        return self.columns["next_state" if len(self.states) > 1 else "state"]

    @property
    def pairs(self) -> Ints:
        """Each step's place in a flattened [state, action] table. With no actions, its state."""
        width = 1 if self.actions is None else len(self.actions)
        pairs: Ints = self.columns["state"] * width + self.columns.get("action", 0)
        return pairs

    @functools.cached_property
    def counts(self) -> Ints:
        """Shaped [state, action]: how often each was logged."""
        shape = len(self.states), 1 if self.actions is None else len(self.actions)
        return np.bincount(self.pairs, minlength=shape[0] * shape[1]).reshape(shape)

    @functools.cached_property
    def inverse_probability_weights(self) -> Floats:
        """How much each step counts among those of its state and action, where 1 is the mean.

        Where an action was likelier on some rows, those may differ in what the state does not show.
        """
        if self.probability is None:
            return np.ones(self.bounds[-1])
        pairs, inverse = self.pairs, 1 / self.probability
        counts = self.counts.ravel()[pairs]
        weights = inverse * counts / np.bincount(pairs, inverse)[pairs]
        return np.where((np.abs(weights - 1) < 1e-9) | (counts < _FEWEST_WEIGHED), 1.0, weights)

    def with_counted_ratios(self) -> Self:
        """A copy whose ratios for `policy` rest on how often each action was logged.

        Under these ratios, a state's weighted steps are those of the counted model.
        """
        assert self.policy is not None
        counts = self.counts
        ratios = self.policy * counts.sum(axis=1, keepdims=True) / np.maximum(counts, 1)
        return attrs.evolve(
            self,
            columns=self.columns
            | {"rho": ratios.ravel()[self.pairs] * self.inverse_probability_weights},
            behaviour=None,
            unlogged=(self.policy * (counts == 0)).sum(axis=1),
            counted=True,
        )

    def folds(self, count: int, seed: int) -> Ints:
        """For each episode, a random fold that holds its whole group. Groups must be 0, 1, ..."""
        order = np.random.default_rng(seed).permutation(self.groups.max() + 1)
        folds: Ints = order[self.groups] % count
        return folds

    def problem(
        self, gamma: float, *, resample: bool = False, lending: Floats | float = 1.0
    ) -> Problem:
        if len(unseen := np.flatnonzero(self.columns["next_state"] < 0)):
            many = self._count_dead_ends() > _FEW_DEAD_ENDS * len(self.groups)
            mended = self.with_destinations(lending).problem(gamma, resample=resample)
            return attrs.evolve(mended, many_dead_ends=many, made_up=unseen)
        if resample and len(np.unique(self.groups)) < 2:
            raise InputError("resampling needs at least two episodes, or two groups")
        state, n = self.columns["state"], len(self.states)
        ends = self.columns["terminated"], self.columns["truncated"]
        order = self._resampled_order if resample else self._own_order
        extras = Extras(self.extras, self.cell)
        return Problem(
            stream=self._resampled if resample else self._replayed,
            gamma=gamma,
            states=self.states,
            reachable=np.bincount(state, minlength=n) > 0,
            start=np.bincount(state[self.bounds[:-1]], minlength=n) > 0,
            actions=self.actions,
            policy=self.policy,
            behaviour=self.behaviour if self.off_policy else self.policy,
            off_policy=self.off_policy,
            irregular_cuts=bool(self.cut.any()),
            size=(len(self.groups), len(state)),
            resampled=resample,
            data=(self.columns, self.states, self.groups),
            names_final_states=False,
            logged=LoggedSteps(order, *ends, self.rho, extras, self._actions_after_cuts),
        )

    def _actions_after_cuts(self) -> Mask:
        cuts = self.columns["next_state"][self.bounds[1:] - 1][self.cut]
        is_cut_at = np.bincount(cuts, minlength=len(self.states)) > 0
        return (self.counts > 0) & is_cut_at[:, None]

    def with_destinations(self, lending: Floats | float = 1.0) -> Self:
        """A learner needs every `next_state`, so a missing one is borrowed from a like step.

        Dropping those steps would keep only the last steps that terminate. One with no like
        step stays where it is. Each step lends in proportion to its ratio times its `lending`.
        """
        state, after = self.columns["state"], self.columns["next_state"]
        for kind in (self.pairs, state):
            if after.min() < 0:
                after = np.where(after < 0, self._borrowed(kind, lending), after)
        mended = self.columns | {"next_state": np.where(after < 0, state, after)}
        return attrs.evolve(self, columns=mended)

    def _borrowed(self, kind: Ints, lending: Floats | float) -> Ints:
        """Each missing `next_state`, spread evenly over those of the steps of the same kind."""
        after, weight = self.columns["next_state"].copy(), (self.rho + 1e-6) * lending
        lenders = np.flatnonzero((after >= 0) & ~self.columns["terminated"] & (weight > 0))
        lenders = lenders[np.lexsort((after[lenders], kind[lenders]))]
        mass = np.append(0.0, weight[lenders].cumsum())
        last = self.bounds[1:] - 1
        lacking = last[np.lexsort((self.ranks, kind[last]))]
        lacking = lacking[after[lacking] < 0]
        begin, end = (kind[lenders].searchsorted(kind[lacking], side) for side in ("left", "right"))
        spread = (0.5 + _GOLDEN * np.arange(len(lacking))) % 1
        drawn = mass.searchsorted(mass[begin] + spread * (mass[end] - mass[begin]), "right") - 1
        after[lacking[begin < end]] = after[lenders[np.minimum(drawn, end - 1)[begin < end]]]
        return after

    def _replayed(self, rng: np.random.Generator) -> Iterator[Transitions]:
        for begin in range(0, self.bounds[-1], _BATCH):
            yield self._batch(slice(begin, begin + _BATCH))

    def _resampled(self, rng: np.random.Generator) -> Iterator[Transitions]:
        steps = self._resampled_order(rng)
        for begin in range(0, len(steps), _BATCH):
            yield self._batch(steps[begin : begin + _BATCH])

    def _own_order(self, rng: np.random.Generator) -> Ints:
        return np.arange(self.bounds[-1])

    def _resampled_order(self, rng: np.random.Generator) -> Ints:
        members, bounds = self._by_group
        drawn = rng.integers(len(bounds) - 1, size=len(bounds) - 1)
        return _spans(self.bounds, members[_spans(bounds, drawn)])

    def _batch(self, steps: Any) -> Transitions:
        return Transitions.of(**{name: column[steps] for name, column in self.columns.items()})

    @functools.cached_property
    def _by_group(self) -> tuple[Ints, Ints]:
        """The episodes sorted by group, and where each group's begin."""
        sizes = np.unique(self.groups, return_counts=True)[1]
        return np.argsort(self.groups, kind="stable"), np.append(0, sizes.cumsum())


def _spans(bounds: Ints, chosen: Ints) -> Ints:
    """The positions covered by the chosen spans, end to end."""
    lengths = bounds[chosen + 1] - bounds[chosen]
    offsets = bounds[chosen] - (lengths.cumsum() - lengths)
    positions: Ints = np.arange(lengths.sum()) + offsets.repeat(lengths)
    return positions
