"""Tells the user where a marked class is slower than they will expect."""

import contextlib
import contextvars
from collections.abc import Iterator

from rlsim.core.errors import say_once
from rlsim.specs import registry

_STEPS_TO_A_PACK, _MANY_PACKS = 100, 1000
"""Python takes so many steps in the time of one packing, and so many packings are felt."""
_advises = contextvars.ContextVar("advises", default=True)


@contextlib.contextmanager
def unconcerned_with_speed() -> Iterator[None]:
    """For a run that is slowed on purpose, in which advice on compiling would mislead."""
    token = _advises.set(False)
    try:
        yield
    finally:
        _advises.reset(token)


def of_python(cls: type, reason: object) -> None:
    _say(cls, f"will run as Python, since {reason}")


def of_packing(cls: type, packs: int, steps: int, items: int, cause: object) -> None:
    """After so many packings and steps. `items` were in its lists, the last time."""
    if packs == _MANY_PACKS and steps / packs < _STEPS_TO_A_PACK + items:
        why = f". It could stay there but for {cause}" if cause else ""
        _say(
            cls,
            "leaves compiled code for Python every few steps, so it may be faster without "
            f"@rlsim.compiled{why}",
        )


def _say(cls: type, text: str) -> None:
    if _advises.get() and not registry.is_built_in(cls.__module__):
        say_once(f"{cls.__name__} {text}")
