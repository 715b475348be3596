"""The compiled form of `offline_change`."""

import rlsim
from rlsim import Floats


@rlsim.kernel
def apply_postponed(
    values: Floats, postponed: Floats, load: Floats, state: int, adaptive: bool
) -> None:
    divisor = max(load[state], 1.0) if adaptive else 1.0
    load[state] = 0.0
    for j in range(values.shape[1]):
        values[state, j] += postponed[state, j] / divisor
        postponed[state, j] = 0.0
