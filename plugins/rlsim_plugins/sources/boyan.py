import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Boyan(rlsim.ModelSource):
    """Boyan's chain, with four features that fit its values exactly.

    It runs from 12 down to 0. A step goes down by one or two, each as likely, and pays −3, but the
    step from 1 pays −2. State s has the features `max(0, 1 − |s − p|/4)` for p = 12, 8, 4 and 0. By
    default γ is 1.
    """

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
