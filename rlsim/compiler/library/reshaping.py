"""`reshape` and `ravel`, which give a view or a copy just where NumPy's do."""

import functools
from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.compiler.library.shapes import lengths_in, product_of, view_of
from rlsim.compiler.translation import flow, fusion, numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.paths import Path
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import Constant, Emitted, Items, Number, Value, View


@replaces(np.ravel, np.ndarray.ravel)
@Primitive
def _ravel(code: Code, a: Value) -> Value:
    return _with_shape(code, _packed(code, _as_in_numpy(code, a)), Constant(-1))


@replaces(np.reshape, np.ndarray.reshape)
@Primitive
def _reshape(code: Code, a: Value, shape: Value, /, *others: Value) -> Value:
    view = _as_in_numpy(code, a)
    if not code.is_changed(view):  # so nothing can tell a copy from a view
        view = _packed(code, view)
    return _with_shape(code, view, Items(tuple, (shape, *others)) if others else shape)


def _as_in_numpy(code: Code, a: Value) -> View:
    """NumPy lays a new matrix out by rows or by columns, after its operands. Here it is by rows."""
    view = view_of(code, a)
    is_new = not all(isinstance(each, Path) for each in view.origins)
    if is_new and view.ndim > 1 and code.is_changed(view):
        raise code.refusal(
            "NumPy may or may not copy a matrix that the rule both makes and changes; "
            "use .flatten(), or make the matrix in on_run_start"
        )
    return view


def _with_shape(code: Code, view: View, shape: Value) -> View:
    b, size = code.builder, product_of(code, view.shape)
    given = shape.items if isinstance(shape, Items) else (shape,)
    lengths = lengths_in(code, shape)
    if Constant(-1) in given:
        rest = b.neg(product_of(code, lengths))
        rest = b.select(b.icmp_signed(">", rest, INT(0)), rest, INT(-1))
        lengths[given.index(Constant(-1))] = b.sdiv(size, rest)
    message = "cannot reshape an array of size {} into this shape"
    for length in lengths:
        code.require(b.icmp_unsigned("<", length, INT(2**31)), ValueError, message, size)
    exact = Number(int, word=INT(1))
    for length in lengths:
        exact = numbers.arithmetic(code, exact, Number(int, word=length), "mul")
    code.require(b.icmp_signed("==", exact.word, size), ValueError, message, size)
    message = "the rule changes an array whose rows lie apart, and reshapes it; use .copy() first"
    step = view.strides[-1]
    code.require(_is_even(code, view, step), ValueError, message)
    return attrs.evolve(
        view, ndim=len(lengths), shape=lengths, strides=_strides(code, lengths, step)
    )


def _packed(code: Code, view: View) -> View:
    """The array itself if it is in one piece, row after row, and else a copy."""
    step = INT(code.width if view.lanes else 1)
    strides = _strides(code, view.shape, step)
    arms = lambda: attrs.evolve(view, strides=strides), lambda: fusion.copied(code, view)
    return view_of(code, flow.choose(code, Number(bool, word=_is_even(code, view, step)), *arms))


def _is_even(code: Code, view: View, step: Emitted) -> Emitted:
    b, even = code.builder, _strides(code, view.shape, step)
    axes = (
        b.or_(b.icmp_signed("==", stride, wanted), b.icmp_signed("<", length, INT(2)))
        for length, stride, wanted in zip(view.shape, view.strides, even, strict=True)
    )
    return functools.reduce(b.and_, axes)


def _strides(code: Code, shape: Sequence[Emitted], last: Emitted) -> list[Emitted]:
    return [product_of(code, [last, *shape[axis + 1 :]]) for axis in range(len(shape))]
