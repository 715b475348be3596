"""Subscripts of arrays and tuples, and what a `for` loop finds in them. Every index is checked."""

from collections.abc import Sequence

import attrs
import numpy as np

from rlsim.compiler.marking import is_trusted
from rlsim.compiler.translation import buffers, flow, fusion, memory, numbers
from rlsim.compiler.translation.code import INT, Code, NotInLanes
from rlsim.compiler.translation.messages import remedy
from rlsim.compiler.translation.values import (
    NONE,
    Array,
    Buffer,
    Constant,
    Emitted,
    Formula,
    Items,
    Maybe,
    Number,
    Outside,
    Series,
    Value,
    View,
    described,
)

_WHOLE_AXIS = Items(slice, (NONE, NONE, NONE))


def get_item(code: Code, owner: Value, index: Value) -> Value:
    owner = fusion.computed(code, numbers.present(code, owner))
    if isinstance(owner, Items):
        return _tuple_item(code, owner, index)
    if isinstance(owner, Buffer):
        return code.call(list.__getitem__, owner, index)
    given = _by_axis(index)
    if len(given) == _array(code, owner).ndim > 1 and all(isinstance(x, View) for x in given):
        picked = fusion.elementwise(
            code, lambda *at: get_item(code, owner, Items(tuple, at)), *given
        )
        return fusion.computed(code, picked)
    view, chosen = _narrowed(code, _array(code, owner), index)
    if not view.ndim and Constant(...) in given:
        raise code.refusal("NumPy would give an array with no axes; leave out the ...")
    if chosen is None:
        return view if view.ndim else fusion.element(code, view, [])
    if chosen.dtype is bool and chosen.ndim == view.ndim > 1:
        _require_mask(code, view, chosen)
        return get_item(code, *(code.call(np.ndarray.flatten, each) for each in (view, chosen)))
    rows = _row_numbers(code, view, chosen)
    shape = [*rows.shape, *view.shape[1:]]

    def element(at: Sequence[Emitted]) -> Number:
        return fusion.element(code, view, _within(code, view, rows, at))

    return fusion.copied(code, Formula(view.dtype, len(shape), view.lanes, shape, element, []))


def set_item(code: Code, owner: Value, index: Value, value: Value) -> None:
    if buffer := buffers.of(code, owner := numbers.present(code, owner)):
        code.call(list.__setitem__, buffer, index, value)
        return
    view, chosen = _narrowed(code, _array(code, owner), index)
    value = fusion.operand(code, value)
    if chosen is None:
        fusion.assign(code, view, value)
    elif chosen.dtype is bool and chosen.ndim == view.ndim and isinstance(value, Number):
        _require_mask(code, view, chosen)
        fill = numbers.converted(code, value, view.dtype)
        fusion.assign(code, view, code.call(np.where, chosen, fill, view))
    else:
        rows = _row_numbers(code, view, chosen)
        rows = fusion.copied(code, rows) if rows.origins & view.origins else rows
        shape = [*rows.shape, *view.shape[1:]]
        source = fusion.fitted(code, value, shape, view, in_step=False)
        with fusion.indices(code, shape) as at:
            fusion.store(
                code, view, _within(code, view, rows, at), fusion.element(code, source, at)
            )


def keeps_its_array(owner: Value, index: Value) -> bool:
    """Whether an array at `owner[index]`, once changed in place, need not be put back."""
    if isinstance(owner, Items | Outside):
        return not issubclass(owner.cls, tuple)
    given = [x.inner if isinstance(x, Maybe) else x for x in _by_axis(index)]
    return not any(
        isinstance(x, View | Buffer | Outside) or (isinstance(x, Items) and x.cls is not slice)
        for x in given
    )


def series(code: Code, value: Value) -> Series:
    value = fusion.computed(code, numbers.present(code, value))
    if isinstance(value, Series):
        return value
    if isinstance(value, Buffer):
        return buffers.series(code, value)
    if isinstance(value, Items):
        return Series(INT(len(value.items)), lambda i: _nth(code, value.items, i))
    view = _array(code, value)

    def row(i: Emitted) -> Value:
        inner = _at(code, view, 0, i)
        return inner if inner.ndim else fusion.element(code, inner, [])

    return Series(view.shape[0], row)


def has_item(code: Code, given: Series, i: Emitted) -> Emitted:
    return given.has(i) if given.has else code.builder.icmp_signed("<", i, given.length)


def _array(code: Code, value: Value) -> View:
    if not isinstance(value, View):
        raise code.refusal(remedy(value) or f"an array is needed here, not {described(value)}")
    return value


def _tuple_item(code: Code, owner: Items, index: Value) -> Value:
    if isinstance(index, Items) and index.cls is slice:
        bounds = [each.value for each in index.items if isinstance(each, Constant)]
        if len(bounds) < 3 or not all(isinstance(each, int | None) for each in bounds):
            if buffer := buffers.of(code, owner):
                return get_item(code, buffer, index)
            raise code.refusal("slice a tuple with numbers that are written out, or use an array")
        items = owner.items[slice(*bounds)]
        return buffers.written_out(code, items) if owner.cls is list else Items(tuple, items)
    size = len(owner.items)
    if isinstance(index, Constant) and isinstance(index.value, int) and -size <= index.value < size:
        return owner.items[index.value]
    index = numbers.number(code, index)
    index = numbers.converted(code, index, int) if index.dtype is bool else index
    return _nth(code, owner.items, _checked(code, numbers.whole(code, index), INT(size), 0))


def _nth(code: Code, items: Sequence[Value], i: Emitted) -> Value:
    if not items:
        code.fail(IndexError, "tuple index out of range")
    if len(items) == 1:
        return items[0]
    half = len(items) // 2
    return flow.choose(
        code,
        Number(bool, word=code.builder.icmp_signed("<", i, INT(half))),
        lambda: _nth(code, items[:half], i),
        lambda: _nth(code, items[half:], code.builder.sub(i, INT(half))),
    )


def _by_axis(index: Value) -> list[Value]:
    index = index.inner if isinstance(index, Maybe) else index
    return (
        list(index.items) if isinstance(index, Items) and issubclass(index.cls, tuple) else [index]
    )


def _narrowed(code: Code, view: View, index: Value) -> tuple[View, View | None]:
    """Apply numbers and slices. An array among them is returned, to choose from the first axis."""
    # A lone None that is not written out is far likelier a state that is not set yet than an axis.
    given = _by_axis(numbers.present(code, index))
    spare = view.ndim - sum(each not in (NONE, Constant(...)) for each in given)
    if spare < 0:
        raise code.refusal(f"there are too many indices for {described(view)}")
    if Constant(...) in given:
        dots = given.index(Constant(...))
        given[dots : dots + 1] = [_WHOLE_AXIS] * spare
    axis, chosen = 0, None
    for position, part in enumerate(given):
        if part == NONE:
            view = _with_axis(view, axis, axis, [INT(1)], [INT(0)])
        elif isinstance(part, Items) and part.cls is slice:
            view = view if part == _WHOLE_AXIS else _sliced(code, view, axis, part)
        elif isinstance(part := fusion.operand(code, part), Array):
            if axis or (part.dtype is bool and part.ndim > 1 and len(given) > 1):
                raise code.refusal("one array may be an index, before any slice; write a for loop")
            chosen = _array(code, fusion.computed(code, part))
        else:
            i = _checked(code, numbers.whole(code, part), view.shape[axis], position)
            view = _at(code, view, axis, i)
            continue
        axis += 1
    return view, chosen


def _checked(code: Code, i: Emitted, length: Emitted, axis: int) -> Emitted:
    if is_trusted(code.stack[-1].function):
        return i
    b = code.builder
    wrapped = b.select(b.icmp_signed("<", i, INT(0)), b.add(i, length), i)
    message = f"index {{}} is out of bounds for axis {axis} with size {{}}"
    code.require(b.icmp_unsigned("<", wrapped, length), IndexError, message, i, length)
    return wrapped


def _at(code: Code, view: View, axis: int, i: Emitted) -> View:
    return _with_axis(_moved(code, view, axis, i), axis, axis + 1, [], [])


def _sliced(code: Code, view: View, axis: int, part: Items) -> View:
    found = code.call(slice.indices, *part.items, Number(int, word=view.shape[axis]))
    assert isinstance(found, Items)
    start, step, length = (numbers.whole(code, each) for each in found.items)
    stride = code.builder.mul(view.strides[axis], step)
    return _with_axis(_moved(code, view, axis, start), axis, axis + 1, [length], [stride])


def _moved(code: Code, view: View, axis: int, i: Emitted) -> View:
    b = code.builder
    offset = b.mul(i, b.mul(view.strides[axis], INT(memory.item_size(view.dtype))))
    return attrs.evolve(view, address=b.add(view.address, offset))


def _with_axis(
    view: View, begin: int, end: int, shape: list[Emitted], strides: list[Emitted]
) -> View:
    shape = [*view.shape[:begin], *shape, *view.shape[end:]]
    strides = [*view.strides[:begin], *strides, *view.strides[end:]]
    return attrs.evolve(view, ndim=len(shape), shape=shape, strides=strides)


def _require_mask(code: Code, view: View, mask: View) -> None:
    message = "a mask of length {} does not match an axis of length {}"
    for lengths in zip(mask.shape, view.shape, strict=False):
        code.require(code.builder.icmp_signed("==", *lengths), IndexError, message, *lengths)


def _row_numbers(code: Code, view: View, chosen: View) -> View:
    if chosen.dtype is float or (chosen.dtype is bool and chosen.ndim > 1):
        raise code.refusal(f"{described(chosen)} is no index here; use np.where, or whole numbers")
    if chosen.lanes:
        raise NotInLanes
    if chosen.dtype is int:
        return chosen
    _require_mask(code, view, chosen)
    return _array(code, code.call(np.flatnonzero, chosen))


def _within(code: Code, view: View, rows: View, at: Sequence[Emitted]) -> list[Emitted]:
    row = fusion.element(code, rows, at[: rows.ndim]).word
    return [_checked(code, row, view.shape[0], 0), *at[rows.ndim :]]
