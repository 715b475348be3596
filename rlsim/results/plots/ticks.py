"""Ticks whose labels stay apart at whatever size the figure has when it is drawn."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import category, ticker
from matplotlib.axis import Axis, YAxis

from rlsim.results.plots import text

_DIGIT, _GAP = 0.64, 0.6
"""In ems: the width of a digit, and the least space between labels."""
_ROUND = [1, 2, 5, 10]


class _Fitting(ticker.Locator):
    """The first of some locators whose labels fit, or else some of the ticks of one."""

    def __init__(self, choices: Sequence[ticker.Locator]) -> None:
        self.choices = choices

    def set_axis(self, axis: Any) -> None:
        super().set_axis(axis)
        for choice in self.choices:
            choice.set_axis(axis)

    def set_params(self, **params: Any) -> None:
        self.choices[0].set_params(**params)

    def nonsingular(self, v0: float, v1: float) -> tuple[float, float]:
        return self.choices[-1].nonsingular(v0, v1)

    def view_limits(self, vmin: float, vmax: float) -> tuple[float, float]:
        return self.choices[-1].view_limits(vmin, vmax)

    def tick_values(self, vmin: float, vmax: float) -> Sequence[float]:
        return self.choices[0].tick_values(vmin, vmax)

    def __call__(self) -> Sequence[float]:
        crowded: list[float] = []
        for choice in self.choices:
            ticks = choice()
            if not _fit(self.axis, seen := _in_sight(self.axis, ticks)):
                crowded = seen if len(seen) > 2 or not crowded else crowded
            elif len(seen) > 1 or not crowded:  # a lone tick gives no scale
                return ticks
        return next(crowded[::n] for n in itertools.count(2) if _fit(self.axis, crowded[::n]))


def _in_sight(axis: Any, ticks: Sequence[float]) -> list[float]:
    low, high = sorted(axis.get_view_interval())
    return [tick for tick in ticks if low <= tick <= high]


def _fit(axis: Any, seen: Sequence[float]) -> bool:
    if len(seen) < 2:
        return True
    places, ends = (
        axis.get_transform().transform(np.array(x)) for x in (seen, axis.get_view_interval())
    )
    if isinstance(axis, YAxis):
        pixels, ems = axis.axes.bbox.height, np.full(len(seen), 1 - _GAP / 2)
    else:
        labels = axis.get_major_formatter().format_ticks(seen)
        pixels, ems = axis.axes.bbox.width, _DIGIT * np.array(list(map(text.length, labels)))
    em = axis.get_major_ticks(1)[0].label1.get_size() * axis.axes.figure.dpi / 72
    gaps = np.diff(places) / np.ptp(ends) * pixels / em
    return bool((gaps >= (ems[1:] + ems[:-1]) / 2 + _GAP).all())


def space(axis: Axis, swept: Sequence[float] = (), *, whole: bool = False) -> None:
    """For an axis of numbers, unless its owner has placed its ticks.

    A log axis has them at the `swept` values if there is room.
    """
    if not axis.isDefault_majloc:
        return
    if axis.get_scale() == "log":
        _space_logarithms(axis, swept)
    elif axis.get_scale() == "linear" and not isinstance(axis, YAxis):
        usual = ticker.AutoLocator()
        usual.set_params(integer=whole)
        fewer = [ticker.MaxNLocator(bins, steps=_ROUND, integer=whole) for bins in range(6, 0, -1)]
        axis.set_major_locator(_Fitting([usual, *fewer]))


def name(axis: Axis, labels: Sequence[str]) -> None:
    """Label the places 0, 1, 2 and so on: all of them, or as many as fit."""
    strides = sorted({-(-len(labels) // count) for count in range(1, 13)})
    axis.set_major_formatter(_Named(labels))
    axis.set_major_locator(
        _Fitting([ticker.FixedLocator(range(0, len(labels), stride)) for stride in strides])
    )


def thin_names(axis: Axis) -> None:
    """If the axis is of names, show only as many as fit."""
    if isinstance(axis.get_major_locator(), category.StrCategoryLocator):
        name(axis, axis.get_major_formatter().format_ticks(list(axis.get_majorticklocs())))


class _Named(ticker.Formatter):
    def __init__(self, labels: Sequence[str]) -> None:
        self.labels = dict(enumerate(labels))

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.labels.get(round(x), "")


def _space_logarithms(axis: Axis, swept: Sequence[float]) -> None:
    low, high = sorted(axis.get_view_interval())
    base = axis.get_transform().base  # type: ignore[attr-defined]
    powers = [ticker.LogLocator(base, numticks=most) for most in range(10, 1, -1)]
    if not (low > 1e-4 and high < 1e6) or (base == 2 and low < 1 / 100):
        axis.set_major_locator(_Fitting(powers))
        return
    choices: list[ticker.Locator] = [ticker.FixedLocator(swept)] if len(swept) else []
    if high < 5 * low:
        choices += [ticker.MaxNLocator(bins, steps=_ROUND) for bins in range(6, 0, -1)]
    elif high < 300 * low and base == 10:
        choices.append(ticker.LogLocator(subs=(1, 2, 5)))
    axis.set_major_locator(_Fitting([*choices, *powers]))
    axis.set_major_formatter(ticker.StrMethodFormatter("{x:,g}"))  # 0.2 reads better than 2 × 10⁻¹
    axis.set_minor_formatter(ticker.NullFormatter())
