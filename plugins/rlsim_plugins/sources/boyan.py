import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Boyan(rlsim.ModelSource):
    """Boyan's chain: from 12 down to 0 by ones and twos, with four features that fit it exactly."""

    def build(self) -> rlsim.Model:
        state = np.arange(1, 13)[:, None]
        return rlsim.Model.from_outcomes(
            range(13),
            ["down"],
            state=state,
            action=0,
            next_state=np.maximum(state - [1, 2], 0),
            probability=0.5,
            reward=np.where(state == 1, -2.0, -3.0),
            terminal=[0],
            start=np.arange(13) == 12,
        )

    def default_features(self, rng: np.random.Generator) -> rlsim.Floats:
        distances = np.abs(np.arange(13)[:, None] - [12, 8, 4, 0])
        return np.maximum(0.0, 1 - distances / 4)
