"""What a log says of each state: targets `reward + discount * V(after)`, each with a weight."""

import functools
from typing import NamedTuple, Self

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints, Mask
from rlsim.mdp.graphs import Matrix
from rlsim.offline.recording import Recording
from rlsim.specs.terms import signed

_HEAVIEST = 1e100
"""Products of ratios stop here, so that their squares stay finite."""


class Sequels(NamedTuple):
    """Matches the steps that went on unseen with the like steps that show where to."""

    size: int
    borrowers: Ints
    borrowed: Ints
    """The steps whose next state is unknown, and the sequel of each."""
    lenders: Ints
    lent: Ints
    """The steps that stand for them, and the sequel of each. A step may be in two."""

    @classmethod
    def of(cls, recording: Recording, after: Ints, may_lend: Mask | bool = True) -> Self:
        borrowers, state = np.flatnonzero(after < 0), recording.columns["state"]
        if not len(borrowers):
            return cls(0, borrowers, borrowers, borrowers, borrowers)
        known = np.flatnonzero((after >= 0) & ~recording.columns["terminated"] & may_lend)
        pair = recording.pairs + len(recording.states)
        kind = np.where(np.isin(pair[borrowers], pair[known]), pair[borrowers], state[borrowers])
        kinds, borrowed = np.unique(kind, return_inverse=True)
        offered = np.append(state[known], pair[known])
        wanted = np.isin(offered, kinds)
        lent = kinds.searchsorted(offered[wanted])
        return cls(len(kinds), borrowers, borrowed, np.tile(known, 2)[wanted], lent)


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Targets:
    """One row for each target. Its `node` is a state or, from `n_states` up, a sequel.

    A step that went on unseen leads to a sequel, whose targets are the states to which like steps
    went on: those with its state and action or, if there are none, with its state.
    """

    n_states: int
    n_nodes: int
    groups: Ints
    """For each episode, its group."""
    node: Ints
    episode: Ints
    weight: Floats
    reward: Floats
    discount: Floats
    """Where it varies, one of 0 on a step that goes on is -0.0."""
    after: Ints
    overlap: bool = False
    """An episode's targets share its rewards, so one surprise would move them all."""
    pairs: Ints | None = None
    """Each step's state and action, where the weights fix each action's share of its state."""

    @classmethod
    def of_steps(cls, recording: Recording, gamma: float, discounts: Floats | None = None) -> Self:
        """Batch TD's: each step's reward, and then the value of the next state.

        If the steps have their own `discounts`, `gamma` is the largest. A discount may go with the
        next state, so a sequel has to allow for those of its like steps:

        - Where the step's is NaN, since its next state decides it, the step has `gamma`, and each
          of the sequel's targets is discounted by the rest.
        - Where the step's is known, those targets count in proportion to their discounts.
        """
        columns, n_states = recording.columns, len(recording.states)
        state, after, going_on = columns["state"], recording.destinations, ~columns["terminated"]
        episode = np.arange(len(recording.groups)).repeat(np.diff(recording.bounds))
        rho = recording.rho
        discount, passed_on, lending = gamma * going_on, np.ones(len(rho)), 1.0 * going_on
        if discounts is not None:
            is_unknown, shares = np.isnan(discounts), np.where(going_on, discounts / gamma, 0.0)
            discount = np.where(going_on, signed(np.where(is_unknown, gamma, discounts)), 0.0)
            if is_unknown[going_on].any():
                passed_on = signed(shares)
            else:
                lending = shares
        sequels = Sequels.of(recording, after, lending > 0)
        like, after = sequels.lenders, after.copy()
        after[sequels.borrowers] = n_states + sequels.borrowed
        return cls(
            n_states=n_states,
            n_nodes=n_states + sequels.size,
            groups=recording.groups,
            node=np.append(state, n_states + sequels.lent),
            episode=np.append(episode, episode[like]),
            weight=np.append(rho, rho[like] * lending[like]),
            reward=np.append(columns["reward"], np.zeros(len(like))),
            discount=np.append(discount, passed_on[like]),
            after=np.append(after, after[like]),
            pairs=recording.pairs if recording.counted else None,
        )

    def to_episode_ends(self, bounds: Ints) -> Self:
        """Monte Carlo's, from batch TD's: all the rewards left, and then the value at any cut."""
        folded = {n: getattr(self, n).copy() for n in ("weight", "reward", "discount", "after")}
        _fold(bounds, *folded.values())
        return attrs.evolve(self, **folded, overlap=True, pairs=None)

    @property
    def ends(self) -> Mask:
        """The targets that nothing follows. An episode goes on past a question's discount of 0."""
        ends: Mask = (self.discount == 0) & ~np.signbit(self.discount)
        return ends

    @property
    def is_first_visit(self) -> Mask:
        return np.asarray(~pd.Index(self.episode * self.n_nodes + self.node).duplicated())

    def first_visits(self) -> Self:
        """Without the later visits to a state within an episode."""
        kept = self.is_first_visit | (self.node >= self.n_states)
        names = "node", "episode", "weight", "reward", "discount", "after"
        return attrs.evolve(self, **{name: getattr(self, name)[kept] for name in names})

    @functools.cached_property
    def group(self) -> Ints:
        return self.groups[self.episode]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

    def by_group(self, by_target: Floats) -> Matrix:
        """The sums, shaped [node, group]."""
        return sparse.csr_array((by_target, (self.node, self.group)), (self.n_nodes, self.n_groups))

    def ending_by(self, gaps: Floats, worth: Floats | float) -> Self:
        """As if each arrival at a node had the chance `gaps` of ending there with `worth`."""
        reward = self.reward + self.discount * (gaps * worth)[self.after]
        return attrs.evolve(self, reward=reward, discount=self.discount * (1 - gaps)[self.after])

    def under(self, values: Floats) -> Floats:
        """Each target, given a value for each node."""
        return self.reward + self.discount * values[self.after]


@kernel
def _fold(bounds: Ints, weight: Floats, reward: Floats, discount: Floats, after: Ints) -> None:
    for episode in range(len(bounds) - 1):
        for t in range(bounds[episode + 1] - 2, bounds[episode] - 1, -1):
            weight[t] = min(weight[t] * weight[t + 1], _HEAVIEST)
            reward[t] += discount[t] * reward[t + 1]
            discount[t] *= discount[t + 1]
            after[t] = after[t + 1]
