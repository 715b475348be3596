"""Sweeps that take seconds to make, and so can be counted, and refused, before they are made."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

_MADE_AT_ONCE = 20_000


class _Unmade(Sequence[Any]):
    """It stands for a list, and makes that when an item is first needed."""

    def __init__(self, size: int, make: Callable[[], list[Any]]) -> None:
        self._size, self._make = size, functools.cache(make)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, place: Any) -> Any:
        return self._make()[place]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._make())

    def __add__(self, other: Sequence[Any]) -> Any:
        return listed(len(self) + len(other), lambda: [*self, *other])

    def __radd__(self, other: Sequence[Any]) -> Any:
        return listed(len(other) + len(self), lambda: [*other, *self])


def listed(size: int, make: Callable[[], list[Any]]) -> Any:
    """The list that `make` returns, which has this size."""
    return make() if size <= _MADE_AT_ONCE else _Unmade(size, make)


def flattened(given: Iterable[Any], expand: Callable[[Any], Sequence[Any]]) -> Any:
    """The expansions of its items, end to end. Each item of a sweep expands to one."""
    if isinstance(given, _Unmade):
        return listed(len(given), lambda: [each for item in given for each in expand(item)])
    parts = list(map(expand, given))
    return listed(sum(map(len, parts)), lambda: [each for part in parts for each in part])
