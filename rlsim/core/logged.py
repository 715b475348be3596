"""What questions need to know of a stream that replays recorded steps."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rlsim.core.arrays import Columns, Floats, Ints, Mask


class LoggedSteps(NamedTuple):
    """Each array has an item for each recorded step."""

    order: Callable[[np.random.Generator], Ints]
    """Gives the steps that the stream plays with such a generator, by their numbers."""
    terminated: Mask
    truncated: Mask
    rho: Floats
    columns: Columns
    """Those that the task named."""
