"""The methods of lists and deques."""

from collections import deque
from typing import Any

import numpy as np

from rlsim.compiler.library.operators import pick, refuse, require
from rlsim.compiler.library.shapes import like_an_item
from rlsim.compiler.translation import buffers, numbers
from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import NONE, Array, Buffer, Constant, Items, Number, Value


@Primitive
def _new(code: Code, cls: Constant, maxlen: Value) -> Value:
    return buffers.new(code, cls.value, numbers.whole(code, maxlen), code.site())


@Primitive
def _load(code: Code, buffer: Buffer, i: Value) -> Value:
    return buffers.load(code, buffer, numbers.whole(code, i))


@Primitive
def _store(code: Code, buffer: Buffer, i: Value, item: Value) -> Value:
    buffers.store(code, buffer, numbers.whole(code, i), item)
    return NONE


@Primitive
def _move_ends(code: Code, buffer: Buffer, front: Value, back: Value) -> Value:
    buffers.move_ends(code, buffer, numbers.whole(code, front), numbers.whole(code, back))
    return NONE


@Primitive
def _make_room(code: Code, buffer: Buffer) -> Value:
    buffers.make_room(code, buffer)
    return NONE


@Primitive
def _limit(code: Code, buffer: Buffer) -> Value:
    """The `maxlen`, or -1."""
    if buffer.cls is list:
        return Constant(-1)
    return Number(int, word=buffers.get(code, buffer, buffers.MAXLEN))


@Primitive
def _class_of(code: Code, value: Value) -> Value:
    if isinstance(value, Array):
        return Constant(np.ndarray)
    return Constant(value.cls if isinstance(value, Buffer | Items) else None)


@Primitive
def _bounds(code: Code, index: Items) -> Value:
    return Items(tuple, index.items)


@replaces(list)
def _list(items: Any = (), /) -> Any:
    return _filled(_new(list, -1), items)


@replaces(deque)
def _deque(iterable: Any = (), maxlen: int | None = None) -> Any:
    require(maxlen is None or maxlen >= 0, ValueError, "maxlen must be non-negative")
    return _filled(_new(deque, -1 if maxlen is None else maxlen), iterable)


def _filled(buffer: Any, items: Any) -> Any:
    for item in items:
        _append(buffer, item)
    return buffer


replaces(list.copy, deque.copy)(lambda own: _filled(_new(_class_of(own), _limit(own)), own))
replaces(list.__add__)(lambda first, second: _filled(list(first), second))
replaces(deque.maxlen)(lambda own: None if _limit(own) < 0 else _limit(own))
replaces(list.clear, deque.clear)(lambda own: _move_ends(own, 0, -len(own)) if own else None)


@replaces(list.append, deque.append)
def _append(own: Any, item: Any, /) -> None:
    _make_room(own)
    _store(own, len(own), item)
    _move_ends(own, int(len(own) == _limit(own)), 1)


@replaces(deque.appendleft)
def _append_left(own: Any, item: Any, /) -> None:
    _make_room(own)
    _store(own, -1, item)
    _move_ends(own, -1, -int(len(own) == _limit(own)))


@replaces(list.extend, deque.extend)
def _extend(own: Any, items: Any, /) -> None:
    _filled(own, list(items))  # a copy, since they may be its own


@replaces(list.insert)
def _insert(own: Any, index: int, item: Any, /) -> None:
    place = min(max(index + pick(index < 0, len(own), 0), 0), len(own))
    _append(own, item)
    for i in range(len(own) - 1, place, -1):
        _store(own, i, _load(own, i - 1))
    _store(own, place, item)


@replaces(list.pop)
def _pop(own: Any, index: int = -1, /) -> Any:
    require(len(own) > 0, IndexError, "pop from an empty list or deque")
    place = _checked(own, index)
    item = _load(own, place)
    _cut(own, place, 1)
    return item


replaces(deque.pop)(lambda own: _pop(own))
replaces(deque.popleft)(lambda own: _pop(own, 0))


@replaces(list.reverse, deque.reverse)
def _reverse(own: Any) -> None:
    for i in range(len(own) // 2):
        own[i], own[-1 - i] = own[-1 - i], own[i]
    _move_ends(own, 0, 0)


@replaces(list.count, deque.count)
def _count(own: Any, wanted: Any, /) -> int:
    if _class_of(wanted) == np.ndarray:
        refuse("an array cannot be looked for in a list")
    return sum(int(item == wanted) for item in own)


@replaces(sorted)
def _sorted(items: Any, /, *, reverse: bool = False) -> Any:
    given = list(items)
    if np.ndim(like_an_item(given)):
        refuse("only single numbers can be sorted here; for an order, use np.argsort")
    numbers = np.array([float(item) for item in given])
    require(not np.isnan(numbers).any(), ValueError, "a list that holds NaN has no order")
    return [given[i] for i in np.argsort(-numbers if reverse else numbers)]


@replaces(list.__getitem__)
def _get(own: Any, index: Any) -> Any:
    if _class_of(index) != slice:  # noqa: E721 (`is` takes only None)
        return _load(own, _checked(own, index))
    start, step, count = _slice(own, index)
    return [_load(own, start + i * step) for i in range(count)]


@replaces(list.__setitem__)
def _set(own: Any, index: Any, item: Any) -> None:
    if _class_of(index) == slice:  # noqa: E721
        refuse("assign a list's items one at a time, or use del and extend")
    _store(own, _checked(own, index), item)


@replaces(list.__delitem__)
def _delete(own: Any, index: Any) -> Any:
    if _class_of(index) != slice:  # noqa: E721
        return _cut(own, _checked(own, index), 1)
    if _bounds(index)[2] is not None:
        refuse("delete a slice that has no step")
    start, _, count = _slice(own, index)
    return _cut(own, start, count)


def _cut(own: Any, start: int, count: int) -> Any:
    if start == 0:
        return _move_ends(own, count, 0)
    for i in range(start + count, len(own)):
        _store(own, i - count, _load(own, i))
    return _move_ends(own, 0, -count)


def _slice(own: Any, index: Any) -> Any:
    if _class_of(own) == deque:
        refuse("Python cannot slice a deque either; put list() round it")
    return slice.indices(*_bounds(index), len(own))  # type: ignore[call-arg]


def _checked(own: Any, index: int) -> Any:
    place = index + pick(index < 0, len(own), 0)
    message = "index {} is out of range for a list or deque of length {}"
    require((place >= 0) & (place < len(own)), IndexError, message, index, len(own))
    return place
