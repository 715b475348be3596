"""Sorts the settings of a compiled class into as few sets of lanes as they allow."""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlsim.compiler.running import SideBySide
from rlsim.compiler.translation.lanes import MOST_LANES
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec


def split(
    settings: list[int],
    specs: Sequence[Spec[Learner]],
    side_by_side: Callable[[list[int]], SideBySide | None],
) -> Iterator[tuple[list[int], SideBySide]]:
    """Divide the settings by one parameter after another, until `side_by_side` takes each set."""
    if len(settings) <= MOST_LANES and (lanes := side_by_side(settings)):
        yield settings, lanes
        return
    if len(settings) > MOST_LANES:
        count = math.ceil(len(settings) / MOST_LANES)
        sets = [each.tolist() for each in np.array_split(settings, count)]
    else:
        ways = sorted(_by_each_float(settings, specs), key=len) or [[[each] for each in settings]]
        helpful = (way for way in ways if len(way[0]) > 1 and side_by_side(way[0]))
        sets = next(helpful, ways[0])
    for each in sets:
        yield from split(each, specs, side_by_side)


def _by_each_float(
    settings: list[int], specs: Sequence[Spec[Learner]]
) -> Iterator[list[list[int]]]:
    for name, first in specs[0].parameters.items():
        sets: dict[float, list[int]] = {}
        for each in settings if isinstance(first, float) else ():
            sets.setdefault(specs[each].parameters[name], []).append(each)
        if len(sets) > 1:
            yield list(sets.values())
