"""Step sizes: constant, decaying, and a default that adapts to each state's horizon."""

import functools

import attrs
import numpy as np
from attrs import validators
from numba.extending import register_jitable

from rlsim.arrays import Floats
from rlsim.plugin import Learner

_DECAY, _COUNT, _HORIZON = range(3)
_ADAPTIVE = -1.0


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def step_scale(
    schedule: Floats,
    state: int,
    weight: float,
    bootstrap: int,
    rho: float = 1.0,
    lam: float = 0.0,
    replacing: bool = False,
) -> float:
    """Count an update of `state`, and return the factor by which to multiply alpha.

    The target gives `weight` to the value of the state `bootstrap`. With k updates so far, this
    one counted, the factor is 1, or k**-decay, or by default

        c / (c + k - 1),  c = 1 + 2 (H - 1) (1 - lam)

    where H, the number of updates that a target leans on, is itself learned by TD. Off-policy,
    an update counts `rho` times, which keeps rho times the default step within 1.
    Kernels and plain Python both call this.
    """
    if len(schedule) == 0:
        return 1.0
    if rho == 0.0:
        return 0.0
    before = schedule[state, _COUNT]
    count = before + rho
    schedule[state, _COUNT] = count
    if schedule[state, _DECAY] != _ADAPTIVE:
        return float(count ** -schedule[state, _DECAY])
    horizon = schedule[state, _HORIZON]
    c = (2.0 * horizon - 1.0) * rho
    reached = 1.0 + weight * schedule[bootstrap, _HORIZON]
    schedule[state, _HORIZON] = horizon + c / (c + before) * (reached - horizon)
    c = 1.0 + 2.0 * (horizon - 1.0) * (1.0 - lam)
    scale = c / (c * rho + before)
    # Revisits shrink what a replacing trace learns, so its step must fall more slowly.
    if replacing and lam > 0.0:
        scale = max(scale, min(count**-0.6, 1.0 / rho))
    return float(scale)


@attrs.define(slots=False, kw_only=True)
class ScheduledLearner(Learner):
    """A learner with the parameters `alpha` and `decay`, and the default step size without them."""

    alpha: float | None = attrs.field(default=None, validator=validators.optional(validators.ge(0)))
    decay: float | None = attrs.field(
        default=None, validator=validators.optional([validators.ge(0), validators.le(1)])
    )

    @property
    def adaptive(self) -> bool:
        """Whether the default schedule is in use."""
        return self.alpha is None and self.decay is None

    def step_size(
        self,
        state: int,
        weight: float,
        bootstrap: int,
        rho: float = 1.0,
        lam: float = 0.0,
        replacing: bool = False,
    ) -> float:
        """Count an update of `state`, and return its step size. See `step_scale`."""
        scale: float = step_scale(self._schedule, state, weight, bootstrap, rho, lam, replacing)
        return scale if self.alpha is None else self.alpha * scale

    def new_schedule(self, n_states: int) -> Floats:
        """The memory that `step_scale` works on, for a twin to hand to its kernel."""
        if not (self.adaptive or self.decay):
            return np.empty((0, 3))
        return np.full((n_states, 3), (self.decay or _ADAPTIVE, 0.0, 1.0))

    @functools.cached_property
    def _schedule(self) -> Floats:
        return self.new_schedule(len(self.values))
