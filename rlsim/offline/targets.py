"""What a log says of each state: targets `reward + discount * V(after)`, each with a weight."""

import functools
from typing import Self

import attrs
import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints
from rlsim.offline.recording import Recording

_HEAVIEST = 1e100
"""Products of ratios stop here, so that their squares stay finite."""


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Targets:
    """One row for each target. Its `node` is a state or, from `n_states` up, a state's sequel.

    A step that went on unseen leads to its state's sequel, whose targets are the states to which
    that state's other steps went on.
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
    after: Ints
    overlap: bool = False
    """An episode's targets share its rewards, so one surprise would move them all."""

    @classmethod
    def of_steps(cls, recording: Recording, gamma: float) -> Self:
        """Batch TD's: each step's reward, and then the value of the next state."""
        columns, n_states = recording.columns, len(recording.states)
        state, after, going_on = columns["state"], columns["next_state"], ~columns["terminated"]
        episode = np.arange(len(recording.groups)).repeat(np.diff(recording.bounds))
        rho = recording.rho
        after = after if n_states > 1 else state  # a lone state has nowhere else to go
        has_sequel = np.bincount(state[after < 0], minlength=n_states) > 0
        sequel = n_states + has_sequel.cumsum() - 1
        like = np.flatnonzero(has_sequel[state] & going_on & (after >= 0))
        return cls(
            n_states=n_states,
            n_nodes=n_states + int(has_sequel.sum()),
            groups=recording.groups,
            node=np.append(state, sequel[state[like]]),
            episode=np.append(episode, episode[like]),
            weight=np.append(rho, rho[like]),
            reward=np.append(columns["reward"], np.zeros(len(like))),
            discount=np.append(gamma * going_on, np.ones(len(like))),
            after=np.append(np.where(after < 0, sequel[state], after), after[like]),
        )

    def to_episode_ends(self, bounds: Ints) -> Self:
        """Monte Carlo's, from batch TD's: all the rewards left, and then the value at any cut."""
        folded = {n: getattr(self, n).copy() for n in ("weight", "reward", "discount", "after")}
        _fold(bounds, *folded.values())
        return attrs.evolve(self, **folded, overlap=True)

    def first_visits(self) -> Self:
        """Without the later visits to a state within an episode."""
        kept = self.node >= self.n_states
        kept[np.unique(self.episode * self.n_nodes + self.node, return_index=True)[1]] = True
        names = "node", "episode", "weight", "reward", "discount", "after"
        return attrs.evolve(self, **{name: getattr(self, name)[kept] for name in names})

    @functools.cached_property
    def group(self) -> Ints:
        return self.groups[self.episode]

    @property
    def n_groups(self) -> int:
        return int(self.groups.max()) + 1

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
