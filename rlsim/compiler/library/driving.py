"""Primitives for the functions that rules are compiled from: steps, tables and templates."""

from collections.abc import Iterator
from typing import Any, TypeVar

import attrs

from rlsim.compiler.library.shapes import view_of
from rlsim.compiler.translation import fusion, memory, numbers, sparse
from rlsim.compiler.translation.code import BYTE, INT, STEP, Code, NotInLanes
from rlsim.compiler.translation.kinds import DTYPES
from rlsim.compiler.translation.lanes import word_type
from rlsim.compiler.translation.paths import from_object
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    NONE,
    Array,
    Constant,
    Emitted,
    Items,
    Number,
    Outside,
    Value,
    View,
)
from rlsim.core.transitions import ROW, Transition

_FIELDS: Any = ROW.fields
_SHARED = frozenset([from_object("shared", "an array that rlsim keeps")])
_T = TypeVar("_T")


@Primitive
def reach(code: Code, step: Value) -> Value:
    """From here on, a failure belongs to this step. It is a place to look for Ctrl-C too."""
    code.builder.store(numbers.whole(code, step), code.register(STEP, INT))
    code.poll_interrupt()
    return NONE


@Primitive
def start_afresh(code: Code) -> Value:
    """Go back to the store's template."""
    memory.restore(code)
    return NONE


@Primitive
def as_whole(code: Code, value: Value) -> Value:
    """Unlike `int`, it refuses what may be a float or a flag."""
    return Number(int, word=numbers.whole(code, value))


@Primitive
def assume_indices(code: Code, *indices: Value) -> Value:
    """They are never negative, which spares each subscript the test of that."""
    for index in indices:
        code.builder.assume(code.builder.icmp_signed(">=", numbers.whole(code, index), INT(0)))
    return NONE


@Primitive
def for_each(code: Code, function: Value, items: Value, *others: Value) -> Value:
    """`tuple(function(item, *others) for item in items)`, where the items are unlike."""
    if not isinstance(items, Items):
        raise code.refusal("the number of these must be known in advance")
    return Items(tuple, tuple(code.call(function, item, *others) for item in items.items))


@Primitive
def step_at(code: Code, rows: View, row: Value) -> Value:
    b, fields = code.builder, []
    for dtype, pointer in _fields(code, rows, row):
        word = b.load(pointer)
        word = b.icmp_unsigned("!=", word, BYTE(0)) if dtype is bool else word
        fields.append(Number(dtype, word=word))
    return Items(Transition, tuple(fields))


@Primitive
def looked_up(code: Code, step: Items, row: Value, names: Constant, *arrays: View) -> Value:
    """The step with these fields in lanes. Each is `table[keys[row]]`, of two arrays in turn."""
    b, fields = code.builder, dict(zip(Transition._fields, step.items, strict=True))

    def load(array: View, index: Emitted, kind: Any) -> Emitted:
        address = b.add(array.address, b.mul(b.mul(index, array.strides[0]), INT(8)))
        return b.load(b.inttoptr(address, kind.as_pointer()), align=8)

    for name, keys, table in zip(names.value, arrays[::2], arrays[1::2], strict=True):
        key = load(keys, numbers.whole(code, row), INT)
        fields[name] = Number(float, True, word=load(table, key, word_type(code, float, True)))
    return Items(Transition, tuple(fields.values()))


@Primitive
def put_step(code: Code, rows: View, row: Value, step: Value) -> Value:
    b, step = code.builder, numbers.present(code, step)
    assert isinstance(step, Items)
    for (_, pointer), field in zip(_fields(code, rows, row), step.items, strict=True):
        b.store(b.zext(numbers.number(code, field).word, pointer.type.pointee), pointer)
    return NONE


def _fields(code: Code, rows: View, row: Value) -> Iterator[tuple[type, Emitted]]:
    """The type and the address of each field of a row, in the order of a `Transition`."""
    b = code.builder
    begin = b.add(rows.address, b.mul(numbers.whole(code, row), INT(ROW.itemsize)))
    for name in Transition._fields:
        dtype, offset = DTYPES[ROW[name]], _FIELDS[name][1]
        kept = BYTE if dtype is bool else word_type(code, dtype, False)
        yield dtype, b.inttoptr(b.add(begin, INT(offset)), kept.as_pointer())


@Primitive
def put_lanes(code: Code, out: View, given: Value) -> Value:
    """Copy a vector to `out`, which is shaped [number, setting], with a column for each lane."""
    vector = fusion.operand(code, given)
    assert isinstance(vector, Array)
    if code.width == 1:
        out = attrs.evolve(out, ndim=1, shape=out.shape[:1], strides=out.strides[:1])
    else:
        vector = view_of(code, vector)
        shape, strides = [*vector.shape, out.shape[1]], [*vector.strides, INT(int(vector.lanes))]
        vector = attrs.evolve(vector, ndim=2, lanes=False, shape=shape, strides=strides)
    fusion.assign(code, out, vector)
    return NONE


@Primitive
def lent(code: Code, view: View) -> Value:
    """Part of an argument, read-only. It is a copy if the rule may keep it beyond the call."""
    if code.may_keep(view.origins):
        view = fusion.copied(code, view)
    code.read_only |= view.origins
    return view


def shared(array: _T) -> _T:
    """For a write to memory that belongs to no setting, such as a cache that all of them use."""
    return array


@replaces(shared)
@Primitive
def _shared(code: Code, view: View) -> Value:
    if view.lanes:
        raise NotInLanes
    return attrs.evolve(view, origins=_SHARED)


@Primitive
def is_array(code: Code, value: Value) -> Value:
    return Constant(isinstance(value, Array))


@Primitive
def sparse_row(code: Code, rows: Outside, state: Value) -> Value:
    return sparse.row(code, rows, state)
