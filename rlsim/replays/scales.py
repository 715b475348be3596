"""The ranges of a page's shades and charts. A question's learners share each, to compare."""

import decimal
import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rlsim.core.arrays import Floats
from rlsim.replays.history import History


def of_shades(histories: Sequence[History]) -> tuple[float, float]:
    """From the truth, if it is known, so that a diverging learner cannot wash the shades out."""
    numbers = []
    for history in histories:
        entries = history.run.problem.entries
        aim = history.last.values if entries.true_values is None else entries.true_values
        numbers += [table[..., ~entries.terminal].ravel() for table in (history.first, aim)]
    return _extent(numbers)


def of_values(
    history: History, alarms: Sequence[Sequence[tuple[int, str]]]
) -> list[tuple[int, float, float]]:
    """The axis of the graphs of values: each frame at which it changes, and its ends from then.

    A learner that has an alarm would flatten the others, so it counts only if they all have one.
    """
    is_sound = np.ones((len(history.moments) + 1, len(alarms)), bool)
    for row, own in enumerate(alarms):
        for taken, words in own:
            is_sound[taken:, row] = not words
    counted = is_sound | ~is_sound.any(axis=1, keepdims=True)
    live = ~history.run.problem.entries.terminal
    truth = history.run.problem.entries.true_values
    aims = history.last.values[counted[-1]] if truth is None else truth
    usual = np.array(_extent(table[..., live].ravel() for table in (history.first, aims)))
    ranges = (
        _extent([usual, tables[rows][:, live].ravel()])
        for tables, rows in zip(history.tables(), counted, strict=True)
    )
    by_frame = enumerate(itertools.starmap(_rounded_outward, ranges))
    firsts = (next(alike) for _, alike in itertools.groupby(by_frame, key=lambda each: each[1]))
    return [(frame, *ends) for frame, ends in firsts]


def of_curves(curves: Sequence[Floats], is_logarithmic: bool) -> dict[str, Any]:
    """The axis of the curves. A logarithmic one has no 0, so an error of 0 lies at its foot."""
    if is_logarithmic:
        drawn = np.concatenate(curves)
        positive = drawn[(drawn > 0) & (drawn < np.inf)]
        if len(np.unique(positive)) > 1:
            low, high = _extent([positive])
            return {"low": low, "high": high, "isLog": True, "hasLower": bool((drawn == 0).any())}
    low, high = _extent(curves)
    return {"low": low, "high": high, "isLog": False, "hasLower": False}


def _extent(arrays: Iterable[Floats]) -> tuple[float, float]:
    """The least and the greatest of the finite numbers, widened to reach 0 if they are equal."""
    numbers = np.concatenate(list(arrays))
    finite = numbers[np.isfinite(numbers)]
    low, high = (float(finite.min()), float(finite.max())) if len(finite) else (0.0, 0.0)
    if low < high:
        return low, high
    return (low, 0.0) if low < 0 else (0.0, high or 1.0)


def _rounded_outward(low: float, high: float) -> tuple[float, float]:
    """To the three digits that an axis shows, so that it is true and does not move at each step."""
    down = decimal.Context(3, decimal.ROUND_FLOOR).create_decimal(f"{low:.12g}")
    up = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(f"{high:.12g}")
    largest = float(np.finfo(float).max)
    return max(float(down), -largest), min(float(up), largest)
