"""Names for the kinds of array that rlsim passes around."""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]
Table: TypeAlias = dict[str, Array]

_A = TypeVar("_A", bound=Array)


def read_only(array: _A) -> _A:
    """A view of `array` that cannot be written through."""
    view = array.view()
    view.setflags(write=False)
    return view
