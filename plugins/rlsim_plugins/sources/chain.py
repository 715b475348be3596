import attrs
import numpy as np
from attrs.validators import ge, le

import rlsim


@attrs.define(slots=False, kw_only=True)
class Chain(rlsim.ModelSource):
    """One unit of time cut into steps, with noisy rewards.

    At the default γ of 1, the return has mean 1 and standard deviation `noise`, whatever `dt` is.
    """

    dt: float = attrs.field(default=0.1, validator=[ge(1e-18), le(1)])
    """The length of a step, which must be 1 over a whole number."""
    noise: float = attrs.field(default=0.5, validator=ge(0))
    """The standard deviation of the sum of an episode's rewards."""

    def __attrs_post_init__(self) -> None:
        if abs(round(1 / self.dt) * self.dt - 1) > 1e-6:
            raise ValueError(f"dt must be 1 over a whole number, such as 1/{round(1 / self.dt)}")

    def build(self) -> rlsim.Model:
        n = round(1 / self.dt)
        rlsim.Model.refuse_oversize(2 * n)
        ticks = np.arange(n + 1)
        return rlsim.Model.from_outcomes(
            rlsim.States(ticks, {"time": ticks / n}),
            ["wait"],
            state=ticks[:-1, None],
            action=0,
            next_state=ticks[1:, None],
            probability=0.5,
            reward=1 / n + np.array([-1, 1]) * self.noise / np.sqrt(n),
            terminal=[n],
            start=ticks == 0,
        )
