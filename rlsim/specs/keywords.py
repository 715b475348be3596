"""Public functions show every keyword to `help`, and refuse a misspelt one."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from rlsim.core.errors import unknown

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Unsaid:
    def __repr__(self) -> str:
        return "..."


UNSAID = _Unsaid()
"""What `help` shows as the default of a `TypedDict`'s key, which has none of its own."""


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Turn an unknown keyword into an `InputError` that offers the nearest."""
    signature = spelt_out(inspect.signature(function))
    known = [name for name in signature.parameters if name != "self"]

    @functools.wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        for name in keywords:
            if name not in known:
                raise unknown("parameter", name, known, where=f"of {function.__name__}")
        return function(*arguments, **keywords)

    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def spelt_out(signature: inspect.Signature) -> inspect.Signature:
    """With a parameter for each key, in place of `**keywords: Unpack[SomeTypedDict]`."""
    *others, last = signature.parameters.values()
    if last.kind is not last.VAR_KEYWORD:
        return signature
    (table,) = typing.get_args(last.annotation)
    keys: dict[str, Any] = table.__annotations__
    spelt = [
        inspect.Parameter(name, last.KEYWORD_ONLY, default=UNSAID, annotation=annotation)
        for name, annotation in keys.items()
    ]
    return signature.replace(parameters=[*others, *spelt])
