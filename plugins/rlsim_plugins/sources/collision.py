from collections.abc import Mapping

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Collision(rlsim.ModelSource):
    """The Collision task: what driving on would be worth, learned while often turning away."""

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
