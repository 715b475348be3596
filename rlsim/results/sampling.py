"""A few questions that stand for many, where there is no room to show them all."""

from collections.abc import Iterable
from typing import TypeVar

import numpy as np

_T = TypeVar("_T")


def spread(items: Iterable[_T], most: int) -> list[_T]:
    """At most so many of the distinct items, evenly spaced from the first to the last."""
    distinct = list(dict.fromkeys(items))
    places = np.linspace(0, len(distinct) - 1, min(most, len(distinct)))
    return [distinct[round(place)] for place in places]
