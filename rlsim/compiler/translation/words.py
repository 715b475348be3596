"""Takes values apart into machine words, puts them together, and widens them to another kind."""

from collections.abc import Callable
from typing import cast

import attrs
import numpy as np
from llvmlite import ir

from rlsim.compiler.translation import lanes
from rlsim.compiler.translation.code import FLAG, INT, Code, NotInLanes
from rlsim.compiler.translation.values import (
    ABSENT,
    NONE,
    Buffer,
    Choice,
    Constant,
    Emitted,
    Items,
    Maybe,
    Method,
    Number,
    Sparse,
    Value,
    View,
    kind_of_scalar,
    word_for,
)


def words_of(value: Value) -> list[Emitted]:
    match value:
        case Number():
            return [value.word, value.flag] if value.numpy is None else [value.word]
        case View():
            return [value.block, value.address, *value.shape, *value.strides]
        case Buffer():
            return [value.block]
        case Choice():
            return [value.tag]
        case Items():
            return [word for item in value.items for word in words_of(item)]
        case Maybe():
            return [value.tag, *words_of(value.inner)]
        case Method():
            return words_of(value.owner)
        case Sparse():
            return words_of(value.terms)
    return []


def assembled(code: Code, kind: Value, take: Callable[[ir.Type], Emitted]) -> Value:
    """A value of this kind. `take` gives each word, in the order of `words_of`."""
    match kind:
        case Number():
            word = take(lanes.word_type(code, kind.dtype, kind.lanes))
            flag = take(lanes.like(word, FLAG)) if kind.numpy is None else None
            return attrs.evolve(kind, word=word, flag=flag)
        case View():
            block, address, *sizes = (take(INT) for _ in range(2 + 2 * kind.ndim))
            shape, strides = sizes[: kind.ndim], sizes[kind.ndim :]
            return attrs.evolve(kind, block=block, address=address, shape=shape, strides=strides)
        case Choice():
            return Choice(kind.options, take(INT))
        case Buffer():
            return Buffer(kind.cls, kind.origins, take(INT))
        case Items():
            return attrs.evolve(kind, items=tuple(assembled(code, x, take) for x in kind.items))
        case Maybe():
            tag = take(INT)
            return attrs.evolve(kind, inner=assembled(code, kind.inner, take), tag=tag)
        case Method():
            return Method(kind.function, assembled(code, kind.owner, take))
        case Sparse():
            return Sparse(cast(Items, assembled(code, kind.terms, take)))
    return kind


def loaded(builder: ir.IRBuilder, pointer: Emitted, word_type: ir.Type) -> Emitted:
    return builder.trunc(builder.load(pointer, align=8), word_type)


def put(builder: ir.IRBuilder, word: Emitted, pointer: Emitted) -> None:
    builder.store(builder.zext(word, pointer.type.pointee), pointer, align=8)


def as_kept(word_type: ir.Type) -> ir.Type:
    """In memory every word has 64 bits, even a flag."""
    is_flag = word_type == lanes.like(word_type(None), FLAG)
    return lanes.like(word_type(None), INT) if is_flag else word_type


def blank(code: Code, kind: Value) -> Value:
    return assembled(code, kind, lambda word_type: word_type(None))


def widened(code: Code, value: Value, kind: Value) -> Value:
    """The same value, as one of a kind that `join` has given."""
    match value, kind:
        case Maybe(), Maybe():
            inner = blank(code, kind.inner) if value.inner == NONE else value.inner
            return attrs.evolve(kind, inner=widened(code, inner, kind.inner), tag=value.tag)
        case _, Maybe():
            inner = blank(code, kind.inner) if value in ABSENT else widened(code, value, kind.inner)
            return attrs.evolve(kind, inner=inner, tag=INT(ABSENT.get(value, 0)))
        case Constant(), Number():
            return widened(code, literal(code, value.value), kind)
        case Number(), Number():
            if kind.dtype is np.random.Generator and kind.lanes and not value.lanes:
                raise NotInLanes  # each lane would draw in turn from the one that serves them all
            word = lanes.repeated(code, word_as(code, value, kind.dtype), kind.lanes)
            flag = lanes.repeated(code, flag_of(value), kind.lanes) if kind.numpy is None else None
            return attrs.evolve(kind, word=word, flag=flag)
        case View(), View():
            return attrs.evolve(value, lanes=kind.lanes, origins=kind.origins)
        case _, Choice():
            tag = value.tag if isinstance(value, Choice) else INT(code.tag_of(value))
            return Choice(kind.options, tag)
        case Buffer(), Buffer():
            return attrs.evolve(value, origins=kind.origins)
        case _, Buffer():  # which the next pass will find to be a buffer from the start
            return blank(code, kind)
        case Items(), Items():
            pairs = zip(value.items, kind.items, strict=True)
            return attrs.evolve(kind, items=tuple(widened(code, *pair) for pair in pairs))
        case Sparse(), Sparse():
            return Sparse(cast(Items, widened(code, value.terms, kind.terms)))
        case Method(), Method():
            return value
    return kind


def literal(code: Code, scalar: int | float | str) -> Number:
    kind = kind_of_scalar(scalar)
    assert kind is not None
    plain = word_for(scalar) if isinstance(scalar, str) else kind.dtype(scalar)
    if kind.dtype is int and not -(2**63) <= plain < 2**63:
        raise code.refusal("whole numbers have 64 bits here; write this one as a float")
    return attrs.evolve(kind, word=lanes.word_type(code, kind.dtype, False)(plain))


def word_as(code: Code, number: Number, dtype: type) -> Emitted:
    """From a flag to a whole number, or from either to a float."""
    if number.dtype is dtype:
        return number.word
    b = code.builder
    convert = b.zext if dtype is int else b.uitofp if number.dtype is bool else b.sitofp
    return convert(number.word, lanes.word_type(code, dtype, number.lanes))


def flag_of(number: Number) -> Emitted:
    """Whether the number is one of NumPy's scalars."""
    return number.flag if number.numpy is None else FLAG(number.numpy)
