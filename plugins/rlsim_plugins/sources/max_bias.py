import attrs
import numpy as np
from scipy import special

import rlsim

_ARMS, _QUANTILES = 10, 1000


@attrs.define(slots=False, kw_only=True)
class MaxBias(rlsim.ModelSource):
    """Maximisation bias: `right` from A pays 0, and `left` leads to ten noisy actions worth −0.1.

    A model has finitely many outcomes, so Normal(−0.1, 1) is 1,000 of its quantiles, scaled to
    have exactly that mean and variance.
    """

    def build(self) -> rlsim.Model:
        noise = special.ndtri((np.arange(_QUANTILES) + 0.5) / _QUANTILES)
        action = np.append([0, 1], np.arange(2, 2 + _ARMS).repeat(_QUANTILES))
        in_b = action >= 2
        return rlsim.Model.from_outcomes(
            ["A", "B", "end"],
            ["left", "right", *(f"b{arm}" for arm in range(_ARMS))],
            state=in_b.astype(int),
            action=action,
            next_state=np.where(action == 0, 1, 2),
            probability=np.where(in_b, 1 / _QUANTILES, 1.0),
            reward=np.append([0.0, 0.0], np.tile(noise / noise.std() - 0.1, _ARMS)),
            terminal=[2],
            start=[1.0, 0.0, 0.0],
        )
