from collections.abc import Mapping

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class TwoLoops(rlsim.ModelSource):
    """Two loops from one hub: a small reward at once, or a larger one later.

    It never ends, and starts at the hub, state 0. There the action `left` pays 1 and leads through
    the states 1 to 4. The action `right` leads through 5 to 8, and the step from 8 back to the hub
    pays 2. Away from the hub the two actions do the same. By default γ is 0.9, and the policy is
    uniform. The policies "left" and "right" differ from that only at the hub.

    The task is from Wan, Naik and Sutton (2021), after Mahadevan.
    """

    default_gamma = 0.9

    def build(self) -> rlsim.Model:
        state, action = np.divmod(np.arange(18), 2)
        next_state = np.where(state % 4, state + 1, 0)
        next_state[:2] = 1, 5
        return rlsim.Model.from_outcomes(
            range(9),
            ["left", "right"],
            state=state,
            action=action,
            next_state=next_state,
            probability=1.0,
            reward=1.0 * (next_state == 1) + 2.0 * (state == 8),
            start=np.arange(9) == 0,
        )

    def named_policies(self) -> Mapping[str, rlsim.Floats]:
        elsewhere = np.full((8, 2), 0.5)
        return {"left": np.vstack([[1, 0], elsewhere]), "right": np.vstack([[0, 1], elsewhere])}
