"""Primitives for arrays: making one, and asking for or changing its shape."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.compiler.translation import buffers, fusion, lanes, memory, numbers
from rlsim.compiler.translation.code import FLOAT, INT, Code
from rlsim.compiler.translation.kinds import DTYPES
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    NOT_SET,
    Array,
    Buffer,
    Constant,
    Emitted,
    Items,
    Maybe,
    Number,
    Series,
    Value,
    View,
    described,
    parts,
)
from rlsim.compiler.translation.words import blank
from rlsim.core.arrays import read_only


def _array(code: Code, value: Value) -> Array:
    if not isinstance(value := fusion.operand(code, value), Array):
        raise code.refusal(f"an array is needed here, not {described(value)}")
    return value


def view_of(code: Code, value: Value) -> View:
    view = fusion.computed(code, _array(code, value))
    assert isinstance(view, View)
    return view


def lengths_in(code: Code, shape: Value) -> list[Emitted]:
    shape = numbers.present(code, shape)
    if isinstance(shape, Items) and not shape.items:
        raise code.refusal("an array needs at least one axis here; use a number")
    return [numbers.whole(code, x) for x in (shape.items if isinstance(shape, Items) else [shape])]


def product_of(code: Code, lengths: Sequence[Emitted]) -> Emitted:
    return functools.reduce(code.builder.mul, lengths)


@Primitive
def uninitialised(code: Code, shape: Value, dtype: Value) -> Value:
    chosen = dtype.value if isinstance(dtype, Constant) else object
    if chosen not in (None, *DTYPES):
        raise code.refusal("arrays hold float, int or bool here; write one of those as the dtype")
    return memory.new_array(code, DTYPES[np.dtype(chosen)], lengths_in(code, shape))


@Primitive
def elements(code: Code, value: Value) -> Value:
    """Every number of an array, in order. A formula is computed as the loop goes."""
    b, array = code.builder, fusion.operand(code, value)
    shape = array.shape if isinstance(array, Array) else [INT(1)]

    def item(position: Emitted) -> Value:
        index: list[Emitted] = []
        for length in reversed(shape[1:]):
            index, position = [b.urem(position, length), *index], b.udiv(position, length)
        return numbers.flavoured(fusion.element(code, array, [position, *index]), True)

    return Series(product_of(code, shape), item)


@Primitive
def is_sequence(code: Code, value: Value) -> Value:
    return Constant(isinstance(numbers.present(code, value), Items | Buffer))


@Primitive
def like_an_item(code: Code, sequence: Value) -> Value:
    """A tuple's first item, or a value of the kind that a buffer holds. For none, a float."""
    if isinstance(sequence := numbers.present(code, sequence), Items):
        return sequence.items[0] if sequence.items else _guessed_item(code)
    assert isinstance(sequence, Buffer)
    kind = buffers.item_kind(code, sequence)
    if any(isinstance(each, Maybe) for each in (kind, *getattr(kind, "items", ()))):
        raise code.refusal("this may hold None, and an array cannot; write np.nan in its place")
    return _guessed_item(code) if kind == NOT_SET else blank(code, kind)


def _guessed_item(code: Code) -> Value:
    code.note_unknown_items()
    return Constant(0.0)  # NumPy takes an empty list for one of floats


@Primitive
def computed(code: Code, value: Value) -> Value:
    """As `np.asarray` gives it."""
    value = fusion.computed(code, fusion.operand(code, value))
    return attrs.evolve(value, mutable=True) if isinstance(value, Number) else value


@replaces(read_only)
@Primitive
def _read_only(code: Code, array: Value) -> Value:
    view = view_of(code, array)
    code.read_only |= view.origins
    return view


@replaces(np.result_type, np.ndarray.dtype)
@Primitive
def _dtype(code: Code, *values: Value) -> Value:
    given = [part for value in values for part in parts(value)]
    given = [like_an_item.emit(code, x) if isinstance(x, Buffer) else x for x in given]
    held = [fusion.operand(code, part) for value in given for part in parts(value)]
    return Constant(np.dtype(fusion.dtype_of(code, *held) if held else float))


@replaces(np.ndim, np.ndarray.ndim)
@Primitive
def _ndim(code: Code, a: Value) -> Value:
    return Constant(getattr(fusion.operand(code, a), "ndim", 0))


@replaces(np.shape, np.ndarray.shape)
@Primitive
def _shape(code: Code, a: Value) -> Value:
    lengths = getattr(fusion.operand(code, a), "shape", ())
    return Items(tuple, tuple(Number(int, word=length) for length in lengths))


@Primitive
def diagonal(code: Code, matrix: Value) -> Value:
    b, view = code.builder, view_of(code, matrix)
    length = b.select(b.icmp_signed("<", *view.shape), *view.shape)
    return attrs.evolve(view, ndim=1, shape=[length], strides=[b.add(*view.strides)])


@Primitive
def gathered(code: Code, vector: View, index: Value) -> Value:
    """`vector[index]`, unchecked, where each lane may have its own index."""
    b, index = code.builder, numbers.number(code, index)
    if not index.lanes:
        return fusion.element(code, vector, [index.word])
    one_lane = attrs.evolve(vector, lanes=False, dtype=float)

    def load(i: Emitted, lane: Emitted) -> Emitted:
        address = b.add(vector.address, b.mul(lane, INT(8 * vector.lanes)))
        return fusion.element(code, attrs.evolve(one_lane, address=address), [i]).word

    assert vector.dtype is float
    each = index.word.type(list(range(code.width)))
    return Number(float, True, True, lanes.lane_by_lane(code, load, FLOAT, [index.word, each]))


@replaces(np.transpose, np.ndarray.transpose, np.ndarray.T)
@Primitive
def _transposed(code: Code, a: Value) -> Value:
    view = view_of(code, a)
    return attrs.evolve(view, shape=view.shape[::-1], strides=view.strides[::-1])
