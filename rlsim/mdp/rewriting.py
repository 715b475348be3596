"""A model as a question has it: with other rewards, and with a discount that varies by state."""

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Mask
from rlsim.mdp.model import Model


def with_rewards(model: Model, rewards: Floats, ends: Mask) -> Model:
    """`rewards` has one for each outcome. Episodes end at `ends`, even if they would now pay."""
    return attrs.evolve(
        model,
        reward=np.where(ends[model.state], 0.0, rewards),
        terminated=model.terminated | ends[model.next_state],
    )


def with_discounts(model: Model, discounts: Floats, gamma: float) -> Model:
    """The model that has, under `gamma`, the values that this one has under those of each state.

    To discount a step by d < γ is to terminate there with the chance 1 − d/γ. So each outcome is
    split in two.
    """
    entered = np.where(model.terminated, 0.0, discounts[model.next_state])
    shares = np.column_stack([entered, gamma - entered]).ravel() / gamma
    outcome, is_end = np.divmod(np.flatnonzero(shares > 0), 2)
    return attrs.evolve(
        model,
        state=model.state[outcome],
        action=model.action[outcome],
        next_state=model.next_state[outcome],
        probability=model.probability[outcome] * shares[shares > 0],
        reward=model.reward[outcome],
        terminated=is_end == 1,
    )
