from collections.abc import Mapping

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Collision(rlsim.ModelSource):
    """The Collision task: learn the worth of driving on, while often turning away.

    The states are 1 to 8, and episodes start in one of the first four. The action `forward` moves
    on, and from 8 ends with the reward 1. In 5 to 8, `turn` ends with 0. By default γ is 0.9, the
    policy is "forward" and the behaviour is "uniform".

    Each state has six binary features with three on, drawn afresh for each run.
    """

    default_gamma = 0.9
    default_policy = "forward"
    default_behaviour = "uniform"

    def build(self) -> rlsim.Model:
        """Forward from 8 pays 1 and ends the episode. A turn, from 5 to 8, ends it unpaid."""
        state, turns = np.r_[0:8, 4:8], np.arange(12) >= 8
        collides = (state == 7) & ~turns
        return rlsim.Model.from_outcomes(
            range(1, 9),
            ["forward", "turn"],
            state=state,
            action=turns.astype(int),
            next_state=np.where(turns | collides, state, state + 1),
            probability=1.0,
            reward=collides,
            terminated=turns | collides,
            start=(np.arange(8) < 4) / 4,
        )

    def named_policies(self) -> Mapping[str, rlsim.Floats]:
        return {"forward": np.tile([1.0, 0.0], (8, 1))}

    def default_features(self, rng: np.random.Generator) -> rlsim.Floats:
        return rng.permuted(np.tile([1.0, 1.0, 1.0, 0.0, 0.0, 0.0], (8, 1)), axis=1)
