"""Primitives for arrays: making one, and asking for or changing its shape."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.compiler.translation import fusion, memory, numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.paths import DTYPES
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    Array,
    Constant,
    Emitted,
    Items,
    Number,
    Series,
    Value,
    View,
    described,
    parts,
)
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
    return Constant(isinstance(numbers.present(code, value), Items))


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
    held = [fusion.operand(code, part) for value in values for part in parts(value)]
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


@replaces(np.transpose, np.ndarray.transpose, np.ndarray.T)
@Primitive
def _transposed(code: Code, a: Value) -> Value:
    view = view_of(code, a)
    return attrs.evolve(view, shape=view.shape[::-1], strides=view.strides[::-1])
