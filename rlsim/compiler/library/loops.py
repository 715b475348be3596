"""Python's functions of sequences: `range`, `zip`, `len`, `min` and their like."""

import functools
from typing import Any

import numpy as np

from rlsim.compiler.library.operators import pick, require
from rlsim.compiler.translation import buffers, flow, numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.indexing import has_item, series
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    NONE,
    Array,
    Buffer,
    Constant,
    Emitted,
    Items,
    Number,
    Series,
    Value,
)

_EMPTY = ValueError, "an empty sequence has no least or greatest value"


def _python_int(word: Emitted) -> Number:
    return Number(int, word=word)


@Primitive
def _progression(code: Code, start: Value, step: Value, length: Value) -> Value:
    b, (first, by, count) = code.builder, (numbers.whole(code, x) for x in (start, step, length))
    return Series(count, lambda i: _python_int(b.add(first, b.mul(i, by))))


def _count(start: int, stop: int, step: int) -> int:
    return max(-((start - stop) // step), 0)


@replaces(range)
def _range(start: int, stop: int | None = None, step: int = 1, /) -> Any:
    if stop is None:
        return _progression(0, 1, max(start, 0))
    require(step != 0, ValueError, "range() arg 3 must not be zero")
    return _progression(start, step, _count(start, stop, step))


@replaces(slice.indices)
def _slice(start: Any, stop: Any, step: Any, size: int) -> tuple[int, int, int]:
    """The first index, the step, and how many there are."""
    step = 1 if step is None else step
    require(step != 0, ValueError, "slice step cannot be zero")
    low, high = pick(step > 0, 0, -1), pick(step > 0, size, size - 1)
    start = pick(step > 0, low, high) if start is None else _clamped(start, size, low, high)
    stop = pick(step > 0, high, low) if stop is None else _clamped(stop, size, low, high)
    return start, step, _count(start, stop, step)


def _clamped(bound: int, size: int, low: int, high: int) -> Any:
    return min(max(bound + pick(bound < 0, size, 0), low), high)


@replaces(len)
@Primitive
def _len(code: Code, sequence: Value, /) -> Value:
    if isinstance(sequence := numbers.present(code, sequence), Items):
        return Constant(len(sequence.items))
    if isinstance(sequence, Array):
        return _python_int(sequence.shape[0])
    return _python_int(series(code, sequence).length)


@replaces(reversed)
@Primitive
def _reversed(code: Code, sequence: Value, /) -> Value:
    if isinstance(sequence := numbers.present(code, sequence), Buffer):
        return buffers.series(code, sequence, backward=True)
    b, given = code.builder, series(code, sequence)
    return Series(given.length, lambda i: given.item(b.sub(b.sub(given.length, INT(1)), i)), False)


@replaces(zip)
@Primitive
def _zip(code: Code, first: Value, /, *others: Value, strict: Value = Constant(False)) -> Value:  # noqa: B008
    b, given = code.builder, [series(code, each) for each in (first, *others)]
    length = given[0].length
    for each in given[1:]:
        if strict != Constant(False):
            equal = b.icmp_signed("==", length, each.length)
            code.require(equal, ValueError, "zip() arguments differ in length")
        length = b.select(b.icmp_signed("<", each.length, length), each.length, length)

    def has(i: Emitted) -> Emitted:
        return functools.reduce(b.and_, [has_item(code, each, i) for each in given])

    return Series(length, lambda i: Items(tuple, tuple(x.item(i) for x in given)), False, has)


@replaces(enumerate)
@Primitive
def _enumerate(code: Code, iterable: Value, start: Value = Constant(0)) -> Value:  # noqa: B008
    given = series(code, iterable)
    counts = series(code, _progression.emit(code, start, Constant(1), _python_int(given.length)))
    return Series(
        given.length, lambda i: Items(tuple, (counts.item(i), given.item(i))), False, given.has
    )


@replaces("_replace")
@Primitive
def _replace(code: Code, owner: Items, /, **changes: Value) -> Value:
    fields = dict(zip(getattr(owner.cls, "_fields", ()), owner.items, strict=False))
    return code.call(owner.cls, **fields | changes)


@Primitive
def first_of(code: Code, sequence: Value) -> Value:
    given = series(code, sequence)
    is_filled = code.builder.icmp_signed(">", given.length, INT(0))
    code.require(is_filled, *_EMPTY)
    return given.item(INT(0))


def _extreme(
    code: Code, first: Value, /, *others: Value, symbol: str, default: Value | None = None
) -> Value:
    """A later one wins only if it is strictly so, which decides what becomes of NaN."""
    if not others:
        best = code.call(_best, Constant(min if symbol == "<" else max), series(code, first))
        return flow.choose(
            code,
            numbers.is_absent(code, best),
            lambda: default or code.fail(*_EMPTY),
            lambda: numbers.present(code, best),
        )
    if default:
        code.fail(TypeError, "Cannot specify a default with multiple positional arguments")
    best = numbers.number(code, first)
    for other in others:
        candidate = numbers.number(code, other)
        best = numbers.select(code, numbers.compare(code, candidate, best, symbol), candidate, best)
    return best


def _best(better: Any, sequence: Any) -> Any:
    best = None
    for each in sequence:
        best = each if best is None else better(best, each)
    return best


@replaces(sum)
def _sum(sequence: Any, /, start: Any = 0) -> Any:
    _ = start + 0  # refuses a list, which Python would join to the others
    total, of_arrays = (None, np.asarray(start)) if np.ndim(start) else (start, None)
    for each in sequence:
        if np.ndim(each) or np.ndim(start):
            of_arrays = np.array(start + each) if of_arrays is None else np.array(of_arrays + each)
        else:
            total = total + each
    if _is_always_none(of_arrays):
        return total
    require(of_arrays is not None, ValueError, "a sum of no arrays needs an array as its start")
    return np.asarray(of_arrays)


@Primitive
def _is_always_none(code: Code, value: Value) -> Value:
    return Constant(value == NONE)


@replaces(any)
def _any(sequence: Any, /) -> bool:
    found = False
    for each in sequence:
        found = found | bool(each)
    return found


@replaces(all)
def _all(sequence: Any, /) -> bool:
    holds = True
    for each in sequence:
        holds = holds & bool(each)
    return holds


replaces(min)(Primitive(functools.partial(_extreme, symbol="<")))
replaces(max)(Primitive(functools.partial(_extreme, symbol=">")))
