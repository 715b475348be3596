"""What the λ learners have in common."""

from typing import Any

import attrs
import numpy as np
from attrs import validators

import rlsim

DEFAULT_LAM = 0.8


def lam_field(default: float) -> Any:
    return attrs.field(default=default, validator=[validators.ge(0), validators.le(1)])


@attrs.define(slots=False, kw_only=True)
class LambdaLearner(rlsim.ScheduledLearner):
    lam: float = lam_field(DEFAULT_LAM)
    """λ, from 0 for one-step targets to 1 for whole returns."""

    @property
    def one_step(self) -> bool:  # type: ignore[override]
        return self.lam == 0


def offline_change(postponed: rlsim.Floats, load: rlsim.Floats, adaptive: bool) -> rlsim.Floats:
    """An episode's summed increments, where `load` sums each state's step sizes.

    Default steps start near 1, so several from one table would overshoot; they are averaged.
    """
    return postponed / np.maximum(load, 1.0) if adaptive else postponed
