"""What questions need to know of a stream that replays recorded steps."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from rlsim.core.arrays import Columns, Floats, Ints, Mask


@runtime_checkable
class Recorded(Protocol):
    """An `rlsim.RecordedSource`, as the layers below it know one."""

    @property
    def logged_gamma(self) -> float | None: ...


class Extras(NamedTuple):
    """The further columns that a task named."""

    columns: Columns
    cell: Callable[[str, int], str] | None = None
    """Says where the data holds a column's number for a step."""

    def place(self, name: str, step: int) -> str:
        return self.cell(name, step) if self.cell else f"step {step} of the column {name!r}"


class LoggedSteps(NamedTuple):
    """Each array has an item for each recorded step."""

    order: Callable[[np.random.Generator], Ints]
    """Gives the steps that the stream plays with such a generator, by their numbers."""
    terminated: Mask
    truncated: Mask
    rho: Floats
    extras: Extras
    after_cuts: Callable[[], Mask]
    """Gives the actions logged in the states where episodes are cut, shaped [state, action]."""
    gaps: Callable[[Any, float], dict[str, Any]] | None = None
    """From a question and the run's discount, a `Problem`'s masks of what is unsupported."""
