"""The error that bad input raises, and the wording its messages share."""

import difflib
import functools
import importlib
import logging
import numbers
from collections.abc import Iterable
from types import ModuleType

_MOST_LISTED = 30


class InputError(ValueError):
    """A `ValueError` for input that cannot be used. Its first line names the cause."""


def unknown(kind: str, name: object, known: Iterable[object], *, where: str = "") -> InputError:
    """The error for a name that is not among `known`: it offers the nearest, or lists them."""
    names = [str(candidate) for candidate in known]
    folded = {candidate.casefold(): candidate for candidate in names}
    nearest = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    if nearest:
        advice = f"did you mean {folded[nearest[0]]!r}?"
    elif names:
        more = ", ..." if len(names) > _MOST_LISTED else ""
        advice = f"choose from {', '.join(names[:_MOST_LISTED])}{more}"
    else:
        advice = "there are none"
    return InputError(f"unknown {kind} {name!r}{where and ' ' + where}; {advice}")


def checked_count(name: str, given: object, least: int = 0) -> int:
    """A whole number from `least` up, of Python's type or of NumPy's."""
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or int(given) < least:
        raise InputError(f"{name} must be a whole number from {least} up, not {given!r}")
    refuse_uncountable(name, given)
    return int(given)


def refuse_uncountable(name: str, given: object) -> None:
    """Compiled code counts in 64 bits. A seed counts nothing, so it may have any size."""
    if isinstance(given, int) and abs(given) >= 2**63 and name != "seed":
        raise InputError(f"{name} is too large; it must be below 2⁶³, or about 9 × 10¹⁸")


def require(module: str, *, extra: str) -> ModuleType:
    """Import an optional dependency, or say which of rlsim's extras installs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(
            f'this needs {module}: run pip install ".[{extra}]" in your clone of rlsim'
        ) from None


@functools.cache
def say_once(message: str) -> None:
    logging.getLogger("rlsim").warning("rlsim: %s", message)
