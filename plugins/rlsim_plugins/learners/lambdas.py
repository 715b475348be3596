"""What the λ learners have in common."""

import attrs
import numpy as np
from attrs import validators

import rlsim


@attrs.define(slots=False, kw_only=True)
class LambdaLearner(rlsim.ScheduledLearner):
    lam: float = attrs.field(default=0.8, validator=[validators.ge(0), validators.le(1)])


def offline_change(postponed: rlsim.Floats, load: rlsim.Floats, adaptive: bool) -> rlsim.Floats:
    """An episode's summed increments, where `load` sums each state's step sizes.

    Default steps start near 1, so several from one table would overshoot; they are averaged.
    """
    return postponed / np.maximum(load, 1.0) if adaptive else postponed
