"""Whole-array arithmetic. A line such as `v += alpha * delta * z` becomes one loop."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlsim.compiler.translation import lanes, memory, numbers
from rlsim.compiler.translation.code import BYTE, FLAG, INT, Code
from rlsim.compiler.translation.values import (
    Array,
    Buffer,
    Emitted,
    Formula,
    Items,
    Method,
    Number,
    Value,
    View,
    widest,
)
from rlsim.compiler.translation.words import blank, words_of

MISMATCH = ValueError, "operands could not be broadcast together: an axis has lengths {} and {}"


def operand(code: Code, value: Value) -> Number | Array:
    value = numbers.present(code, value)
    if isinstance(value, Items | Buffer):
        value = code.call(np.array, value)
    return value if isinstance(value, Array) else numbers.number(code, value)


def elementwise(code: Code, operation: Callable[..., Value], *values: Value) -> Number | Formula:
    """Apply an operation on numbers to numbers, or to arrays as they broadcast."""
    operands = [operand(code, value) for value in values]

    def apply(index: Sequence[Emitted]) -> Number:
        return numbers.number(code, operation(*(element(code, x, index) for x in operands)))

    arrays = [each for each in operands if isinstance(each, Array)]
    if not arrays:
        return apply([])
    b = code.builder
    shape = list(max(arrays, key=lambda array: array.ndim).shape)
    for array in arrays:
        for axis, length in enumerate(array.shape, len(shape) - array.ndim):
            if length is not shape[axis]:
                shape[axis] = b.select(_is_one(code, shape[axis]), length, shape[axis])
                _require_broadcast(code, length, shape[axis])
    with code.unreached():
        kinds = [blank(code, Number(x.dtype, x.lanes, True, at_times=_at_times(x))) for x in arrays]
        given = [kinds.pop(0) if isinstance(x, Array) else x for x in operands]
        kind = numbers.number(code, operation(*given))
    reads = [view for array in arrays for view in _reads(array)]
    return Formula(kind.dtype, len(shape), kind.lanes, shape, apply, reads, kind.at_times)


def element(code: Code, value: Number | Array, index: Sequence[Emitted]) -> Number:
    """With the last axes of `index`. Nothing is checked, and an axis of length 1 is repeated."""
    if isinstance(value, Number):
        return value
    index = index[len(index) - value.ndim :]
    if isinstance(value, Formula):
        return numbers.flavoured(value.element(index), True)
    word = code.builder.load(_pointer(code, value, index), align=memory.item_size(value.dtype))
    if value.dtype is bool:
        word = code.builder.icmp_unsigned("!=", word, word.type(None))
    return Number(value.dtype, value.lanes, True, word)


def store(code: Code, target: View, index: Sequence[Emitted], value: Number) -> None:
    for origin in target.origins:
        code.note_written(origin)
    if value.lanes and not target.lanes:
        code.put_in_lanes(target)
        code.settled = False
        return
    word = lanes.repeated(code, numbers.converted(code, value, target.dtype).word, target.lanes)
    if word.type == lanes.like(word, FLAG):
        word = code.builder.zext(word, lanes.like(word, BYTE))
    code.builder.store(word, _pointer(code, target, index), align=memory.item_size(target.dtype))


def assign(code: Code, target: View, value: Value) -> None:
    """`target[...] = value`."""
    source = fitted(code, value, target.shape, target)
    with indices(code, target.shape) as index:
        store(code, target, index, element(code, source, index))


def fitted(
    code: Code, value: Value, shape: Sequence[Emitted], target: View, in_step: bool = True
) -> Number | Array:
    """A value that broadcasts to `shape`, and that writing to `target` leaves as it is.

    With `in_step`, each element is written just after the same one is read.
    """
    source = operand(code, value)
    if isinstance(source, Number):
        return source
    if source.ndim > len(shape):
        raise code.refusal(f"an array of {source.ndim} axes does not fit a place of {len(shape)}")
    for length, room in zip(reversed(source.shape), reversed(shape), strict=False):
        _require_broadcast(code, length, room)
    shared = [view for view in _reads(source) if view.origins & target.origins]
    if all(in_step and words_of(view) == words_of(target) for view in shared):
        return source
    return copied(code, source, source.dtype)


def copied(code: Code, array: Array, dtype: type | None = None) -> View:
    copy = memory.new_array(code, dtype or dtype_of(code, array), array.shape, array.lanes)
    with indices(code, copy.shape) as index:
        store(code, copy, index, element(code, array, index))
    return copy


def dtype_of(code: Code, *values: Number | Array) -> type:
    """That of an array made from these values, which decides what a later store truncates."""
    dtype = widest(*(each.dtype for each in values))
    if dtype is not widest(*(_at_times(each) or each.dtype for each in values)):
        raise code.refusal(
            "the type of this array rests on a number that is a float only at some times, "
            "or a flag at some; write 0.0 for 0, or put float() round that number"
        )
    return dtype


def computed(code: Code, value: Value) -> Value:
    """The value, made safe to keep: a formula would show later changes to its arrays."""
    if isinstance(value, Method):
        return Method(value.function, computed(code, value.owner))
    return copied(code, value) if isinstance(value, Formula) else value


@contextlib.contextmanager
def indices(code: Code, shape: Sequence[Emitted]) -> Iterator[list[Emitted]]:
    with contextlib.ExitStack() as loops:
        yield [loops.enter_context(code.each(length)) for length in shape]


def _at_times(value: Number | Array) -> type | None:
    return None if isinstance(value, View) else value.at_times


def _reads(array: Array) -> Sequence[View]:
    return [array] if isinstance(array, View) else array.reads


def _is_one(code: Code, length: Emitted) -> Emitted:
    return code.builder.icmp_signed("==", length, INT(1))


def _require_broadcast(code: Code, length: Emitted, room: Emitted) -> None:
    if length is not room:
        fits = code.builder.or_(_is_one(code, length), code.builder.icmp_signed("==", length, room))
        code.require(fits, *MISMATCH, length, room)


def _pointer(code: Code, view: View, index: Sequence[Emitted]) -> Emitted:
    b, single = (
        code.builder,
        BYTE if view.dtype is bool else lanes.word_type(code, view.dtype, False),
    )
    pointer = b.inttoptr(view.address, single.as_pointer())
    for i, length, stride in zip(index, view.shape, view.strides, strict=True):
        step = b.select(_is_one(code, length), INT(0), stride)
        pointer = b.gep(pointer, [b.mul(i, step, flags=["nsw"])], inbounds=True)
    whole = lanes.word_type(code, view.dtype, view.lanes)
    return b.bitcast(pointer, lanes.like(whole(None), single).as_pointer())
