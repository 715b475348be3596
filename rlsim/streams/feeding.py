"""Checks the steps that a parent feeds to its children, as a source's are checked."""

from typing import Any, NamedTuple, NoReturn

import numpy as np
from numba.extending import register_jitable

from rlsim.compiler.kernels import kernel
from rlsim.compiler.marking import trusted
from rlsim.core.arrays import Array
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transition, Transitions
from rlsim.streams.checker import ROUNDING

_FINE, _BAD_STATE, _BAD_DISCOUNT, _NO_DISCOUNT, _BAD_RHO, _UNUSED_RHO, _JUMP = range(7)
_FED = "a step that was fed to"
_REWRITE_DISCOUNTS = "rewrite each step's discount, and give the largest as gamma"


class Rules(NamedTuple):
    n_states: int
    gamma: float
    parents_gamma: float
    time_limit: int
    uses_rho: bool
    one_step: bool
    discount_varies: bool


Counts = tuple[int, int, bool, int, int, int, int]
"""The open episode's state (or -1), its age, and whether it has paid. Then the counts of episodes,
of cuts that were not at the time limit, and of discounts that were and were not the parent's."""


class FedStream:
    """A reward may be anything, since a parent that has diverged must not stop the others."""

    def __init__(self, rules: Rules, name: str) -> None:
        self._rules, self.name = rules, name
        self._counts: Counts = -1, 0, False, 0, 0, 0, 0

    @property
    def has_paid_with_no_end(self) -> bool:
        _, _, has_paid, episodes, *_ = self._counts
        return has_paid and not episodes

    @property
    def has_irregular_cuts(self) -> bool:
        """Besides the one that a run's end may make."""
        *_, odd_cuts, _, _ = self._counts
        return odd_cuts > 1

    def refuse_unused_gamma(self) -> None:
        *_, kept, rewritten = self._counts
        gamma, parents = self._rules.gamma, self._rules.parents_gamma
        if kept and not rewritten and parents < gamma * (1.0 - ROUNDING):
            raise InputError(
                f"every step that was fed to {self.name} has the discount {parents:g}, where the "
                f"child's gamma is {gamma:g}; {_REWRITE_DISCOUNTS}"
            )

    @trusted
    def step(self, t: Transition) -> Transition:
        """The step as the children get it: one that terminates has no discount, and is not cut."""
        fault = _fault(t, t.discount, self._counts[0], self._rules)
        if fault:
            self._refuse(fault, t)
        self._counts = _counted(t, t.discount, self._counts, self._rules)
        if t.terminated and (t.discount or t.truncated):
            return t._replace(discount=0.0, truncated=False)
        # The sign tells a batch that is made of it that its discount was not left out.
        return t if t.discount or t.terminated else t._replace(discount=-0.0)

    def batch(self, steps: Transitions) -> Transitions:
        """The same for a batch, in which a discount that was left out becomes the one gamma."""
        fault, place, self._counts, is_tidy = _scan(steps.rows, self._counts, self._rules)
        if fault:
            self._refuse(fault, next(iter(steps[place : place + 1])))
        if is_tidy:
            return steps
        is_left_out = (steps.discount == 0) & ~np.signbit(steps.discount)
        discount = np.where(is_left_out, self._rules.gamma, steps.discount) * ~steps.terminated
        return steps.replace(discount=discount, truncated=steps.truncated & ~steps.terminated)

    @trusted
    def _refuse(self, fault: int, t: Transition) -> NoReturn:
        name, rules = self.name, self._rules
        if fault == _BAD_STATE:
            raise InputError(
                f"{_FED} {name} has a state that is no whole number in 0..{rules.n_states - 1}"
            )
        if fault == _BAD_DISCOUNT:
            raise InputError(
                f"{_FED} {name} has the discount {t.discount:g}, where the child's gamma is "
                f"{rules.gamma:g}; {_REWRITE_DISCOUNTS}"
            )
        if fault == _NO_DISCOUNT:
            raise InputError(
                f"{_FED} {name} has no discount, and a question's varies from step to step; "
                "give the batch each step's own, as discount=..."
            )
        if fault == _BAD_RHO:
            raise InputError(f"{_FED} {name} has the rho {t.rho:g}, which is below 0")
        if fault == _UNUSED_RHO:
            raise InputError(
                f"{_FED} {name} has the rho {t.rho:g}, which a child without uses_rho = True "
                "ignores"
            )
        raise InputError(
            f"{_FED} {name} does not start where the step before led, yet no episode ended there; "
            "set truncated on a step that the next does not follow, or use only children that "
            "learn from each step alone, and so have one_step = True"
        )


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
@trusted
def _fault(t: Any, discount: float, here: int, rules: Rules) -> int:
    """Python calls it on a `Transition`, and a kernel on a row."""
    n_states, gamma, _, _, uses_rho, one_step, _ = rules
    if not (0 <= t.state < n_states and 0 <= t.next_state < n_states):
        return _BAD_STATE
    if t.state % 1 or t.next_state % 1:
        return _BAD_STATE
    if discount != gamma and not (t.terminated or 0.0 <= discount <= gamma * (1.0 + ROUNDING)):
        return _BAD_DISCOUNT
    if t.rho < 0.0:
        return _BAD_RHO
    if not uses_rho and abs(t.rho - 1.0) > ROUNDING:
        return _UNUSED_RHO
    return _FINE if one_step or here < 0 or t.state == here else _JUMP


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
@trusted
def _counted(t: Any, discount: float, counts: Counts, rules: Rules) -> Counts:
    _, age, has_paid, episodes, odd_cuts, kept, rewritten = counts
    if t.terminated:
        return -1, 0, False, episodes + 1, odd_cuts, kept, rewritten
    if discount == rules.parents_gamma:
        kept += 1
    else:
        rewritten += 1
    if t.truncated:
        is_odd = age + 1 != rules.time_limit
        return -1, 0, False, episodes + 1, odd_cuts + is_odd, kept, rewritten
    has_paid |= bool(t.reward != 0)
    return t.next_state, age + 1, has_paid, episodes, odd_cuts, kept, rewritten


@kernel
def _scan(rows: Array, counts: Counts, rules: Rules) -> tuple[int, int, Counts, bool]:
    """The first fault and its place, the new counts, and whether all is in order."""
    is_tidy = True
    for i in range(len(rows)):
        t = rows[i]
        is_left_out = t.discount == 0.0 and not np.signbit(t.discount)
        if is_left_out and rules.discount_varies and not t.terminated:
            return _NO_DISCOUNT, i, counts, False
        discount = rules.gamma if is_left_out else t.discount
        fault = _fault(t, discount, counts[0], rules)
        if fault != _FINE:
            return fault, i, counts, False
        if t.terminated:
            is_tidy &= t.discount == 0.0 and not t.truncated
        else:
            is_tidy &= not is_left_out
        counts = _counted(t, discount, counts, rules)
    return _FINE, 0, counts, is_tidy
