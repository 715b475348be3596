"""What compiled code calls in place of a function of Python's or NumPy's. `library` fills it."""

from collections.abc import Callable
from typing import Any, TypeVar

import attrs

from rlsim.compiler.translation.values import Value

_T = TypeVar("_T")

REPLACEMENTS: dict[Any, Any] = {}


@attrs.frozen
class Primitive:
    """A function that emits its own code. It takes the `Code`, and then values."""

    emit: Callable[..., Value]

    def __call__(self, *arguments: Any) -> Any:
        raise TypeError("only compiled code can call this")


def replaces(*originals: Any) -> Callable[[_T], _T]:
    def register(replacement: _T) -> _T:
        REPLACEMENTS.update(dict.fromkeys(originals, replacement))
        return replacement

    return register
