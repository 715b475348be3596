"""A digest of a value that is the same in every process."""

import hashlib
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np

_PLAIN = frozenset({bool, int, float, complex, str, bytes, range, type(None), type(...)})
_LONG = 100
"""A longer sequence of plain values is taken in one piece, for speed."""
_DEEPEST = 200


class Opaque(Exception):
    """A value has contents that cannot be seen."""


class Digest:
    """Functions and classes count by name. Subclasses may take values apart in their own way."""

    def __init__(self) -> None:
        self.complete = True
        """False once something could not be seen into."""
        self._entered: list[int] = []
        self._known: dict[int, tuple[object, bytes]] = {}

    def of(self, value: Any) -> bytes:
        if id(value) in self._entered:  # a cycle
            return repr(self._entered[::-1].index(id(value))).encode()
        if id(value) in self._known:
            return self._known[id(value)][1]
        digest = hashlib.sha256()
        self._entered.append(id(value))
        try:
            if len(self._entered) > _DEEPEST:
                raise Opaque("it is nested too deeply")
            for part in self.parts(value):
                digest.update(part if isinstance(part, memoryview) else self.of(part))
        except Exception:  # taking an object apart runs its own code
            self.complete = False
        finally:
            self._entered.pop()
        self._known[id(value)] = value, digest.digest()  # held, so that its id is not reused
        return digest.digest()

    def parts(self, value: Any) -> Iterable[Any]:
        """What a value is made of: other values, and memory views to take as they are."""
        if type(value) in _PLAIN:
            return [memoryview(repr(value).encode())]
        if isinstance(value, np.ndarray | np.generic):
            return _array_parts(np.asarray(value))
        if isinstance(value, list | tuple):
            if len(value) > _LONG and _is_plain(value):
                return [type(value), memoryview(repr(value).encode())]
            return [type(value), *value]
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value))
        if isinstance(value, dict | types.MappingProxyType):
            return [list(value), list(value.values())]
        if isinstance(value, type | types.FunctionType | types.BuiltinFunctionType | np.ufunc):
            return [getattr(value, "__module__", None), value.__name__]
        return _object_parts(value)


def _is_plain(items: Iterable[Any]) -> bool:
    return all(type(each) in _PLAIN or (type(each) is tuple and _is_plain(each)) for each in items)


def _array_parts(array: Any) -> list[Any]:
    form = array.shape, str(array.dtype)
    if array.dtype.names:  # field by field, as the padding between them is arbitrary
        return [form, *(array[name] for name in array.dtype.names)]
    if array.dtype.hasobject:
        return [form, array.ravel().tolist()]
    return [form, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data]


def _object_parts(value: Any) -> Iterable[Any]:
    if attrs.has(type(value)):
        fields = attrs.fields(type(value))
        return [type(value), *(getattr(value, field.name) for field in fields if field.init)]
    if isinstance(value, Mapping):
        return [dict(value)]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
