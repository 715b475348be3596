import attrs
import numpy as np
from attrs.validators import ge

import rlsim


@attrs.define(slots=False, kw_only=True)
class Garnet(rlsim.ModelSource):
    """A random MDP that never ends, with rewards in [0, 1).

    One cycle runs through all the states, so that a single stream sees them all. By default γ is
    0.95 and the policy is "uniform".
    """

    default_gamma = 0.95

    states: int = attrs.field(default=50, validator=ge(1))
    """The number of states."""
    actions: int = attrs.field(default=2, validator=ge(1))
    """The number of actions."""
    branching: int = attrs.field(default=3, validator=ge(1))
    """The number of states to which each action may lead."""
    seed: int = attrs.field(default=0, validator=ge(0))
    """Chooses the MDP. The run's seed does not affect it."""

    def __attrs_post_init__(self) -> None:
        if self.branching > self.states:
            raise ValueError(f"branching={self.branching} is more than the {self.states} states")

    def build(self) -> rlsim.Model:
        rlsim.Model.refuse_oversize(self.states * self.actions * self.branching)
        rng = np.random.default_rng(self.seed)
        pairs = (self.states, self.actions)
        # Floyd's sampling without replacement, for all pairs at once.
        successors = np.empty((*pairs, self.branching), np.int64)
        for k, top in enumerate(range(self.states - self.branching, self.states)):
            drawn = rng.integers(top + 1, size=pairs)
            repeated = (successors[..., :k] == drawn[..., None]).any(axis=-1)
            successors[..., k] = np.where(repeated, top, drawn)
        # One cycle runs through every state, so that a single long stream sees them all.
        cycle = rng.permutation(self.states)
        following = np.roll(cycle, -1)
        absent = (successors[cycle, 0] != following[:, None]).all(axis=1)
        successors[cycle[absent], 0, 0] = following[absent]
        return rlsim.Model.from_outcomes(
            range(self.states),
            range(self.actions),
            state=np.arange(self.states)[:, None, None],
            action=np.arange(self.actions)[:, None],
            next_state=successors,
            probability=rng.dirichlet(np.ones(self.branching), size=pairs),
            reward=rng.random((*pairs, 1)),
        )
