"""Sorts the settings of a compiled class into as few sets of lanes as they allow."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from rlsim.compiler.running import SideBySide
from rlsim.compiler.translation.lanes import MOST_LANES
from rlsim.plugin import Learner
from rlsim.specs.identity import short_text
from rlsim.specs.spec import Spec


def apart_from_floats(value: Any) -> Hashable:
    """Equal for the settings that may share lanes. It looks into the learners among them too."""
    if isinstance(value, Spec) and isinstance(value.prototype, Learner):
        return value.plugin, *map(apart_from_floats, value.parameters.values())
    if _are_specs(value):
        return tuple(map(apart_from_floats, value))
    return float if isinstance(value, float) else short_text(value)


def floats_of(value: Any) -> list[float]:
    """What `apart_from_floats` leaves out."""
    if isinstance(value, Spec) and isinstance(value.prototype, Learner):
        value = value.parameters.values()
    elif not _are_specs(value):
        return [value] if isinstance(value, float) else []
    return [number for each in value for number in floats_of(each)]


def _are_specs(value: Any) -> bool:
    return isinstance(value, list | tuple) and any(
        isinstance(each, Spec) or _are_specs(each) for each in value
    )


def split(
    settings: list[int],
    numbers_of: Callable[[int], Sequence[float]],
    side_by_side: Callable[[list[int]], SideBySide | None],
) -> Iterator[tuple[list[int], SideBySide]]:
    """Divide the settings by one number after another, until `side_by_side` takes each set."""
    if len(settings) <= MOST_LANES and (lanes := side_by_side(settings)):
        yield settings, lanes
        return
    if len(settings) > MOST_LANES:
        count = math.ceil(len(settings) / MOST_LANES)
        sets = [each.tolist() for each in np.array_split(settings, count)]
    else:
        ways = sorted(_by_each_number(settings, numbers_of), key=len) or [
            [[each] for each in settings]
        ]
        helpful = (way for way in ways if len(way[0]) > 1 and side_by_side(way[0]))
        sets = next(helpful, ways[0])
    for each in sets:
        yield from split(each, numbers_of, side_by_side)


def _by_each_number(
    settings: list[int], numbers_of: Callable[[int], Sequence[float]]
) -> Iterator[list[list[int]]]:
    for numbers in zip(*map(numbers_of, settings), strict=True):
        sets: dict[float, list[int]] = {}
        for each, number in zip(settings, numbers, strict=True):
            sets.setdefault(number, []).append(each)
        if len(sets) > 1:
            yield list(sets.values())
