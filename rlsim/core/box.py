"""The space of a source whose states are vectors of numbers."""

from collections.abc import Sequence

import attrs
import numpy as np
from numpy.typing import ArrayLike

from rlsim.core.arrays import Floats, read_only
from rlsim.core.errors import InputError

LONGEST_VECTOR = 1000
_NO_BOUND = float(np.float32(3.4e38))
"""Environments write the largest number of some type where they mean infinity."""


@attrs.frozen(init=False, eq=False)
class Box:
    """Continuous states, as a problem's `states`. Each is a vector of up to 1,000 numbers.

    A car's position and velocity might be::

        rlsim.Box(low=[-1.2, -0.07], high=[0.5, 0.07], names=["position", "velocity"])

    Features are spread between the bounds. An observation may lie beyond them. A bound of
    ±3.4e38 or beyond, such as the largest float32, counts as none.
    """

    low: Floats
    """The least value of each part, or `-np.inf`."""
    high: Floats
    """The greatest value of each part, or `np.inf`."""
    names: tuple[str, ...]
    """The parts' names, which become columns. By default they are `obs_0`, `obs_1`, …"""

    def __init__(self, low: ArrayLike, high: ArrayLike, names: Sequence[str] | None = None) -> None:
        try:
            low, high = (np.array(each, float, ndmin=1) for each in (low, high))
        except (TypeError, ValueError):
            raise InputError("a Box's low and high must be lists of numbers") from None
        if low.ndim > 1 or low.shape != high.shape or not (low.size and (low <= high).all()):
            raise InputError(
                "a Box's low and high must each list a number for every part, with no low above "
                "its high"
            )
        if len(low) > LONGEST_VECTOR:
            raise InputError(
                f"an observation has {len(low):,} numbers, and the limit is {LONGEST_VECTOR:,}; "
                "make it coarser"
            )
        names = [f"obs_{i}" for i in range(len(low))] if names is None else names
        are_texts = not isinstance(names, str) and all(isinstance(each, str) for each in names)
        if not (are_texts and len(names) == len(set(names)) == len(low)):
            raise InputError(f"a Box's names must be {len(low)} different texts, not {names!r:.60}")
        low[abs(low) >= _NO_BOUND], high[abs(high) >= _NO_BOUND] = -np.inf, np.inf
        self.__attrs_init__(read_only(low), read_only(high), tuple(names))

    def __len__(self) -> int:
        return len(self.names)

    @property
    def is_bounded(self) -> bool:
        """Whether every bound is finite."""
        return bool(np.isfinite([self.low, self.high]).all())

    def grid(self, count: int) -> Floats:
        """Return states shaped [state, part], with `count` evenly spaced values of each part."""
        if not self.is_bounded:
            raise InputError("a grid needs a Box whose bounds are finite")
        axes = np.linspace(self.low, self.high, count).T
        return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(self))
