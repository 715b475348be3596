"""Turns columns of Python's numbers and tuples into the words of compiled code, and back."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from rlsim.compiler.translation.buffers import n_words
from rlsim.compiler.translation.code import Refusal
from rlsim.compiler.translation.values import (
    ABSENT,
    NONE,
    TEXTS,
    Constant,
    Items,
    Maybe,
    Number,
    Value,
    word_for,
)
from rlsim.core.arrays import Ints

SCALARS = {bool: np.bool_, int: np.int64, float: np.float64, str: np.str_}


def to_words(dtype: type, given: Sequence[Any], name: object) -> list[int]:
    if dtype is float:
        return np.array(given, float).view(np.int64).tolist()  # type: ignore[no-any-return]
    words = list(map(word_for if dtype is str else int, given))
    if not -(2**63) <= min(words) <= max(words) < 2**63:
        raise Refusal(f"{name} does not fit the 64 bits of compiled code; use a float")
    return words


def from_words(kind: Number, words: list[Any], are_numpys: Sequence[int] | None) -> list[Any]:
    """`are_numpys` is None unless the kind leaves that open."""
    if kind.dtype is float:
        words = np.array(words, np.int64).view(float).tolist()
    elif kind.dtype is str:
        words = [TEXTS.get(word, "") for word in words]
    types = kind.dtype, SCALARS[kind.dtype]
    if are_numpys is None:
        return list(map(types[bool(kind.numpy)], words))
    return [types[bool(flag)](word) for word, flag in zip(words, are_numpys, strict=True)]


def packed(kind: Value, columns: Sequence[Sequence[Any]], name: object) -> Ints:
    """Shaped [word, item], from a column of items for each lane. There is an item at least."""
    out = np.zeros((n_words(kind, len(columns)), len(columns[0])), np.int64)
    match kind:
        case Number():
            lanes = columns if kind.lanes else columns[:1]
            out[: len(lanes)] = [to_words(kind.dtype, column, name) for column in lanes]
            if kind.numpy is None:
                out[len(lanes) :] = [[isinstance(x, np.generic) for x in each] for each in lanes]
        case Items() if kind.items:
            by_field = zip(*(zip(*column, strict=True) for column in columns), strict=True)
            fields = zip(kind.items, by_field, strict=True)
            np.concatenate([packed(item, field, name) for item, field in fields], out=out)
        case Maybe():
            out[0] = [ABSENT[NONE] if each is None else 0 for each in columns[0]]
            if not out[0].all():
                given = [[each for each in column if each is not None] for column in columns]
                out[1:, out[0] == 0] = packed(kind.inner, given, name)
    return out


def unpacked(kind: Value, words: Iterator[Ints], length: int, width: int) -> list[list[Any]]:
    """A column of items for each lane, or one for them all. `words` has each for all the items."""
    match kind:
        case Number():
            count = width if kind.lanes else 1
            lanes = [next(words).tolist() for _ in range(count)]
            flags = [next(words).tolist() if kind.numpy is None else None for _ in range(count)]
            return [from_words(kind, *each) for each in zip(lanes, flags, strict=True)]
        case Items() if kind.items:
            fields = [unpacked(item, words, length, width) for item in kind.items]
            count = max(map(len, fields))
            by_lane = zip(*(each * (count // len(each)) for each in fields), strict=True)
            cls = itertools.repeat(kind.cls)
            return [list(map(tuple.__new__, cls, zip(*each, strict=True))) for each in by_lane]
        case Maybe():
            tags = next(words).tolist()
            return [
                [None if tag else each for tag, each in zip(tags, column, strict=True)]
                for column in unpacked(kind.inner, words, length, width)
            ]
    return [[kind.value if isinstance(kind, Constant) else ()] * length]
