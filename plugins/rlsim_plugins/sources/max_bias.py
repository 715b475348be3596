import attrs
import numpy as np
from scipy import special

import rlsim

_ARMS, _QUANTILES = 10, 1000


@attrs.define(slots=False, kw_only=True)
class MaxBias(rlsim.ModelSource):
    """Maximisation bias: noisy actions that look better than they are.

    From the start A, `right` ends with 0 and `left` leads to B. There the actions `b0` to `b9` end
    with a reward from Normal(−0.1, 1), taken as 1,000 equally likely quantiles with exactly that
    mean and variance. By default γ is 1 and the policy is "uniform".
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
