from collections.abc import Mapping

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Baird(rlsim.ModelSource):
    """Baird's counterexample: nothing pays, yet off-policy linear TD diverges.

    It never ends. The action `dashed` leads to a random one of the upper states 1 to 6, and `solid`
    to the lower state 7. By default γ is 0.99, the policy is "solid", and the behaviour is
    "mostly-dashed", which takes `solid` one time in seven.

    With eᵢ the i-th unit vector, upper state i has the features 2eᵢ + e₈, and the lower state has
    e₇ + 2e₈. The weights start at (1, 1, 1, 1, 1, 1, 10, 1).
    """

    default_gamma = 0.99
    default_policy = "solid"
    default_behaviour = "mostly-dashed"
    default_initial_weights = (1, 1, 1, 1, 1, 1, 10, 1)

    def build(self) -> rlsim.Model:
        """Dashed leads to any of the upper states 1 to 6, and solid to the lower state 7."""
        lower = np.arange(7) == 6
        return rlsim.Model.from_outcomes(
            range(1, 8),
            ["dashed", "solid"],
            state=np.arange(7)[:, None],
            action=lower.astype(int),
            next_state=np.arange(7),
            probability=np.where(lower, 1, 1 / 6),
            reward=0.0,
        )

    def named_policies(self) -> Mapping[str, rlsim.Floats]:
        return {"solid": np.tile([0.0, 1.0], (7, 1)), "mostly-dashed": np.tile([6, 1], (7, 1)) / 7}

    def default_features(self, rng: np.random.Generator) -> rlsim.Floats:
        return np.column_stack([np.diag([2.0] * 6 + [1.0]), [1.0] * 6 + [2.0]])
