"""What the features that place states along numeric axes have in common."""

import copy
import numbers
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

import rlsim

_SINGLE_PRECISION = 1e-6

Bound = float | Mapping[Any, float] | None
"""One number for every part, or a number by part."""


@attrs.define(slots=False, kw_only=True)
class OverCoordinates(rlsim.Features):
    parts: str | int | Sequence[str | int] | None = None
    """The axes to use, by name or by place in a tuple, where "state" is the label itself. By
    default they are all the states' parts or places, or else the label. They must hold numbers.
    """
    low: Bound | Sequence[float] = None
    """The low end of each axis: a number, a list with one for each part, or a mapping by part. By
    default it is the smallest value, less 1 if all are whole numbers. For continuous states it is
    the source's bound, and an observation beyond it counts as on it.
    """
    high: Bound | Sequence[float] = None
    """The high end of each axis, in the same forms as `low`. By default it is the largest value."""

    def prepare(self, states: rlsim.States) -> None:
        columns = _columns(states)
        self.axes = names = self._chosen(columns)
        ends = zip(by_part(self.low, names, "low"), by_part(self.high, names, "high"), strict=True)
        if box := states.box:
            bounds = [_in_a_box(n, box, *each) for n, each in zip(names, ends, strict=True)]
        else:
            bounds = [_around(n, columns[n], *each) for n, each in zip(names, ends, strict=True)]
        for name, (low, high) in zip(names, bounds, strict=True):
            _check_range(name, low, high)
        self.places = np.array(list(map(box.names.index, names)) if box else range(len(names)))
        """Of the axes in an observation."""
        self.lows, self.highs = np.array(bounds, float).T.copy()
        self.lengths = np.where(self.highs == self.lows, 1.0, self.highs - self.lows)

    def over(self, states: rlsim.States) -> tuple[Self, rlsim.Floats]:
        """A copy for finite states, and all of them as one observation, shaped [axis, state, 1]."""
        own, columns = copy.copy(self), _columns(states)
        own.prepare(states)
        return own, np.array([columns[name] for name in own.axes], float)[:, :, None]

    def _chosen(self, columns: dict[Any, list[Any]]) -> list[Any]:
        if self.parts is None:
            return [name for name in columns if name != "state"] or ["state"]
        names = [self.parts] if isinstance(self.parts, str | int) else list(self.parts)
        if "state" not in columns:  # the parts of an observation have places too
            names = [dict(enumerate(columns)).get(name, name) for name in names]  # type: ignore[arg-type]
        if not names or len(set(names)) < len(names):
            raise rlsim.InputError("parts must name at least one part, and each only once")
        for name in names:
            if name not in columns:
                raise rlsim.unknown("part", name, columns)
        return names


def by_part(given: Any, names: Sequence[Any], what: str) -> list[float | None]:
    """Keys are matched as text, as TOML and flags give them."""
    if given is None or isinstance(given, numbers.Real):
        return [given] * len(names)  # type: ignore[list-item]
    if not isinstance(given, Mapping):
        if np.shape(given) != (len(names),):
            raise rlsim.InputError(f"{what} must be a number, or one for each of the parts {names}")
        given = dict(zip(names, given, strict=True))
    found, known = {str(key): value for key, value in given.items()}, list(map(str, names))
    for key, value in found.items():
        if key not in known:
            raise rlsim.unknown("part", key, known, where=f"in {what}")
        if not (isinstance(value, numbers.Real) and np.isfinite(float(value))):
            raise rlsim.InputError(f"{what} must hold finite numbers, and {key} has {value}")
    return [float(found[name]) if name in found else None for name in known]


def as_names(cells: Iterable[tuple[int, ...]]) -> list[object]:
    """Each feature is named by its numbers along the axes, which mean the same in every run."""
    return [cell if len(cell) > 1 else cell[0] for cell in cells]


def named(states: rlsim.States, cells: rlsim.Array, names: list[object]) -> pd.DataFrame:
    index = pd.Index(states.labels, name="state", tupleize_cols=False)
    return pd.DataFrame(cells, index, pd.Index(names, tupleize_cols=False))


def _columns(states: rlsim.States) -> dict[Any, list[Any]]:
    if states.box:
        return {name: [] for name in states.box.names}
    labels = states.labels.tolist()
    parts: dict[Any, list[Any]] = {name: part.tolist() for name, part in states.parts.items()}
    if not parts and all(isinstance(x, tuple) and len(x) == states.depth for x in labels):
        parts = dict(enumerate(map(list, zip(*labels, strict=True))))
    return {"state": labels} | parts


def _check_range(name: Any, low: float, high: float) -> None:
    if low > high:
        raise rlsim.InputError(f"{name} has low={low:.10g}, which is above high={high:.10g}")
    if not rlsim.Box(low, high).is_bounded:
        raise rlsim.InputError(
            f"{name} has no bounds; give the features low and high between which each part mostly "
            f"lies, not {low:g} and {high:g}, as in rlsim.features(..., low=[...], high=[...])"
        )


def _in_a_box(
    name: str, box: rlsim.Box, low: float | None, high: float | None
) -> tuple[float, float]:
    place = box.names.index(name)
    low, high = box.low[place] if low is None else low, box.high[place] if high is None else high
    return low, high


def _around(
    name: Any, cells: list[Any], low: float | None, high: float | None
) -> tuple[float, float]:
    what = "the states" if name == "state" else f"the part {name!r}"
    for cell in cells:
        if not (isinstance(cell, numbers.Real | np.bool) and np.isfinite(float(cell))):
            raise rlsim.InputError(
                f"they need numbers, and {cell!r} is among {what}; choose numeric parts, or give "
                "the features as a function of the label"
            )
    values = np.array(cells, float)
    if low is None:  # a whole number s stands for the stretch from s − 1 to s
        low = values.min() - (values % 1 == 0).all()
    high = values.max() if high is None else high
    inside = values.clip(low, high)
    for outside in values[np.abs(values - inside) > _SINGLE_PRECISION * (high - low)][:1]:
        raise rlsim.InputError(
            f"{outside:.10g} is among {what}, outside low={low:.10g}, high={high:.10g}"
        )
    return low, high
