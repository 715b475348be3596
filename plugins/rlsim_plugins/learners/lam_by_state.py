"""A λ that may differ from state to state: its check, and its reading into a table."""

import collections
import numbers
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import attrs
import numpy as np
import pandas as pd
from attrs import validators

import rlsim
from rlsim_plugins.learners.lambdas import DEFAULT_LAM

Lam: TypeAlias = float | Mapping[Any, float] | pd.Series | Callable[[Any], float]


class Lams(NamedTuple):
    largest: float
    shares: rlsim.Floats | None
    """For each entry of the table, its λ over the largest. None if one number was given."""


def _check_lam(learner: object, field: Any, lam: Any) -> None:
    if isinstance(lam, collections.defaultdict) and lam.default_factory:
        raise rlsim.InputError("lam would not use a defaultdict's default; give a function")
    if isinstance(lam, Mapping | pd.Series):
        for label, each in lam.items():
            _checked(each, label)
    elif isinstance(lam, numbers.Real) and not isinstance(lam, bool):
        validators.and_(validators.ge(0), validators.le(1))(learner, field, cast(Any, lam))
    elif not callable(lam):
        raise rlsim.InputError(
            "lam must be a number from 0 to 1, a mapping by state or a function of the state's "
            f"label, not {lam!r:.60}"
        )


@attrs.define(slots=False, kw_only=True)
class LamByStateLearner(rlsim.ScheduledLearner):
    lam: Lam = attrs.field(default=DEFAULT_LAM, validator=_check_lam)
    """λ, from 0 for one-step targets to 1 for whole returns. Give one number, a mapping or Series
    by state, or a function of the state's label.
    """

    def accept(self, run: rlsim.Run) -> None:
        if run.n_states:
            read_lams(self.lam, run, strict=True)


def read_lams(lam: Lam, run: rlsim.Run, *, strict: bool = False) -> Lams:
    """Unknown labels are refused only if `strict`, since a run may just not have met them."""
    if isinstance(lam, int | float):
        return Lams(lam, None)
    entries = run.problem.entries
    states = rlsim.States(entries.states.labels, entries.states.parts)
    goes_on = ~entries.terminal.reshape(-1, entries.width).all(axis=1)
    lams = np.zeros(len(states))
    if callable(lam):
        lams[goes_on] = [_checked(lam(label), label) for label in states.labels[goes_on].tolist()]
    else:
        if isinstance(lam, pd.Series) and set(lam.index.names) == states.parts.keys():
            lam = lam.reorder_levels([lam.index.names.index(part) for part in states.parts])
        known = {key: float(x) for key, x in lam.items() if strict or states.find(key) is not None}
        given = rlsim.aligned(known, {"state": states}, "lam")
        lams[goes_on] = np.nan_to_num(given, nan=DEFAULT_LAM)[goes_on]
    largest = float(lams.max(initial=0.0))
    shares = np.where(goes_on, lams / (largest or 1.0), 1.0)
    return Lams(largest, shares.repeat(entries.width))


def _checked(lam: Any, label: Any) -> float:
    if not (isinstance(lam, numbers.Real | np.bool_) and 0 <= float(lam) <= 1):
        raise rlsim.InputError(f"lam must be from 0 to 1, and is {lam!r:.60} in state {label!r}")
    return float(lam)
