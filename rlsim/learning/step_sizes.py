"""Step sizes: constant, decaying, and a default that adapts to each state's horizon."""

import functools
import math

import attrs
import numpy as np
from attrs import validators
from numba.extending import register_jitable

from rlsim.core.arrays import Floats
from rlsim.plugin import Learner

_DECAY, _COUNT, _HORIZON, _UNIT, _BREAKS = range(5)
_ADAPTIVE = -1.0
_REACH = _HORIZON
"""In a last row, which is no state's: how much is left of a trace from the episode's start."""
_FADED = 0.02
"""A cut is not counted once that is less. It then adds little to the bootstraps before it."""
_LARGEST_LOG = 700.0  # exp overflows soon after


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def step_scale(
    schedule: Floats,
    state: int,
    weight: float,
    bootstrap: int,
    rho: float = 1.0,
    lam: float = 0.0,
    replacing: bool = False,
    log_rho: float | None = None,
    kept: float | None = None,
) -> float:
    """Count an update of `state`, and return the factor by which to multiply alpha.

    This is `rlsim.ScheduledLearner.step_size` for a twin's kernel. With k updates so far, this one
    counted, the factor is 1, or `k**-decay`, or by default::

        c / (c + k - 1),  c = 1 + 2 (H - 1) (1 - lam) + 2 lam B

    where H, the number of updates that a target leans on, is itself learned by TD. So is B, the
    number of times that a λ-return must bootstrap in full because its trace breaks.

    Args:
        schedule: The memory that the learner's `new_schedule` made.
        state: The index of the state being updated.
        weight: The target's factor on the value of the state `bootstrap`.
        bootstrap: That state's index.
        rho: How many times the update counts, which keeps rho times the default step within 1.
        lam: λ.
        replacing: Whether the traces are replacing ones.
        log_rho: In place of `rho`, the logarithm of a product of ratios, which could leave the
            range of floats. The factor then comes back already multiplied by the product.
        kept: The share of the trace that goes on beside γλ. It is 0 at a cut.
    """
    gain = 1.0
    if log_rho is not None:
        rho, gain = _in_units(schedule, state, log_rho)
    if len(schedule) == 0:
        return gain
    lost = 0.0
    if kept is not None:
        reach = schedule[-1, _REACH] * lam
        schedule[-1, _REACH] = reach * (reach > _FADED) if kept and weight else 1.0
        lost = 1.0 - kept if kept or reach > _FADED else 0.0
    # From here on nothing branches on a step's numbers, which may differ from lane to lane.
    is_counted = rho >= 1e-300  # or else 1 / rho would overflow
    before = schedule[state, _COUNT]
    schedule[state, _COUNT] = before + (rho if is_counted else 0.0)
    rho = rho if is_counted else 1.0
    count = before + rho
    if schedule.shape[1] <= _BREAKS:  # which only the default steps have
        scale = gain * count ** -schedule[state, _DECAY]
        return float(scale if is_counted else 0.0)
    horizon = schedule[state, _HORIZON]
    c = (2.0 * horizon - 1.0) * rho
    reached = 1.0 + weight * schedule[bootstrap, _HORIZON]
    rate = is_counted * c / (c + before)
    schedule[state, _HORIZON] = horizon + rate * (reached - horizon)
    c = 1.0 + 2.0 * (horizon - 1.0) * (1.0 - lam)
    if kept is not None:
        breaks = schedule[state, _BREAKS]
        reached = weight * (lost + schedule[bootstrap, _BREAKS])
        schedule[state, _BREAKS] = breaks + rate * (reached - breaks)
        c += 2.0 * lam * breaks
    scale = c / (c * rho + before)
    # Revisits shrink what a replacing trace learns, so its step must fall more slowly.
    if replacing and lam > 0.0:
        scale = max(scale, min(count**-0.6, 1.0 / rho))
    return float(gain * scale if is_counted else 0.0)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _in_units(schedule: Floats, state: int, log_rho: float) -> tuple[float, float]:
    """A state counts in units of its heaviest update, so that no count overflows or vanishes.

    Returns the ratio in those units, and the ratio's share of the step.
    """
    if len(schedule) == 0:
        return 1.0, math.exp(min(log_rho, _LARGEST_LOG)) if log_rho else 1.0
    unit, count, decay = schedule[state, _UNIT], schedule[state, _COUNT], schedule[state, _DECAY]
    if log_rho == 0.0 and unit == 0.0:
        return 1.0, 1.0
    if log_rho > (unit if count else -math.inf):
        schedule[state, _COUNT] = count * math.exp(unit - log_rho) if count else 0.0
        schedule[state, _UNIT] = unit = log_rho
    rho = math.exp(log_rho - unit)
    if decay == _ADAPTIVE:  # the default step is the same in any unit
        return rho, rho
    return rho, rho * math.exp(min(unit * (1.0 - decay), _LARGEST_LOG))


@attrs.define(slots=False, kw_only=True)
class ScheduledLearner(Learner):
    """A learner with the parameters `alpha` and `decay`, and default step sizes.

    Subclass it, and call `step_size` once for each update. This is TD(0), for a transition `t`::

        v = self.values
        alpha = self.step_size(t.state, t.discount, t.next_state)
        v[t.state] += alpha * (t.reward + t.discount * v[t.next_state] - v[t.state])
    """

    alpha: float | None = attrs.field(default=None, validator=validators.optional(validators.ge(0)))
    """The step size α, which is constant unless you give `decay`. With neither, each state has a
    falling step that needs no tuning: see the manual's page on step sizes.
    """
    decay: float | None = attrs.field(
        default=None, validator=validators.optional([validators.ge(0), validators.le(1)])
    )
    """From 0 to 1. A state's k-th update has the step size `alpha / k**decay`, where `alpha` is 1
    unless you give it.
    """

    @property
    def adaptive(self) -> bool:
        """Whether the default step sizes are in use, since neither `alpha` nor `decay` is given."""
        return self.alpha is None and self.decay is None

    def step_size(
        self,
        state: int,
        weight: float,
        bootstrap: int,
        rho: float = 1.0,
        lam: float = 0.0,
        replacing: bool = False,
        log_rho: float | None = None,
        kept: float | None = None,
    ) -> float:
        """Count an update of `state`, and return its step size.

        Args:
            state: The index of the state being updated.
            weight: The target's factor on the estimate that it bootstraps from: the discount for
                TD(0), or 0 for a whole return.
            bootstrap: The index of the state with that estimate.
            rho: The importance ratio. The update counts this many times, and you multiply the step
                by it yourself.
            lam: λ, for a learner with traces or λ-returns.
            replacing: Whether the traces are replacing ones.
            log_rho: In place of `rho`, the logarithm of a product of ratios. The step then comes
                back already multiplied by the product.
            kept: Give this with `lam`. It is 0 where the episode is cut and otherwise 1, or less if
                you fade the trace by more than the rule calls for. `td-lambda` fades by min(1, ρ)
                in place of ρ, and so gives 1 / max(1, ρ).
        """
        scale: float = step_scale(
            self._schedule, state, weight, bootstrap, rho, lam, replacing, log_rho, kept
        )
        return scale if self.alpha is None else self.alpha * scale

    def new_schedule(self, n_states: int) -> Floats:
        """The memory that `step_scale` works on, for a twin to hand to its kernel."""
        if not (self.adaptive or self.decay):
            return np.empty((0, 5))
        row = (self.decay, 0.0, 1.0, 0.0) if self.decay else (_ADAPTIVE, 0.0, 1.0, 0.0, 0.0)
        return np.tile(row, (n_states + 1, 1))

    @functools.cached_property
    def _schedule(self) -> Floats:
        return self.new_schedule(len(self.values))
