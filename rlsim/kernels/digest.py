"""A digest of a value that is the same in every process. A function's covers what it reads."""

import dis
import enum
import functools
import hashlib
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import attrs
import numpy as np
from numba.extending import is_jitted

_PLAIN = frozenset({bool, int, float, complex, str, bytes, range, type(None), type(...)})
_LONG = 100
"""A longer sequence of plain values is taken in one piece, for speed."""
_DEEPEST = 200
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")


class Opaque(Exception):
    """A value has contents that cannot be seen."""


class Digest:
    """Subclasses say whose code is followed, and may take some values apart in their own way."""

    def __init__(self) -> None:
        self._entered: list[int] = []
        self._known: dict[int, tuple[object, bytes]] = {}

    def follows(self, module: str) -> bool:
        """Whether this module's functions and classes count by content, rather than by name."""
        return False

    def of(self, value: Any) -> bytes:
        if id(value) in self._entered:  # a cycle
            return repr(self._entered[::-1].index(id(value))).encode()
        if id(value) in self._known:
            return self._known[id(value)][1]
        if len(self._entered) > _DEEPEST:
            raise Opaque("it is nested too deeply")
        digest = hashlib.sha256()
        self._entered.append(id(value))
        try:
            for part in self.parts(value):
                digest.update(part if isinstance(part, memoryview) else self.of(part))
        except Exception as error:  # taking an object apart runs its own code
            raise Opaque from error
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
        if isinstance(value, types.CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            body = value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            return [arguments, *body]
        if isinstance(value, types.ModuleType):
            if self.follows(value.__name__):
                raise Opaque(f"the module {value.__name__} is used as a whole")
            return [value.__name__]
        if isinstance(value, type | types.FunctionType):
            if not self.follows(value.__module__ or ""):
                return [value.__module__, value.__qualname__]
            return _class_parts(value) if isinstance(value, type) else _function_parts(value)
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


def _function_parts(function: types.FunctionType) -> list[Any]:
    code, cells = function.__code__, {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            cells[name] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    read = []
    for name, *attributes in _dotted_names(code):
        for scope in (cells, function.__globals__):
            if name in scope:
                value = scope[name]
                while attributes and isinstance(value, types.ModuleType):
                    value = getattr(value, attributes.pop(0), None)
                read.append((name, value))
    return [code, function.__defaults__, function.__kwdefaults__, read]


@functools.lru_cache(maxsize=1024)
def _dotted_names(code: types.CodeType) -> list[tuple[str, ...]]:
    """Each outside name that the code loads, with the attributes then taken: (config, ALPHA)."""
    names: list[list[str]] = []
    extending = False
    for instruction in dis.get_instructions(code):
        if instruction.opname in _LOADS:
            names.append([instruction.argval])
            extending = True
        elif extending and instruction.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            names[-1].append(instruction.argval)
        elif instruction.opname != "EXTENDED_ARG":
            extending = False
    inner = [each for each in code.co_consts if isinstance(each, types.CodeType)]
    nested = [name for each in inner for name in _dotted_names(each)]
    return list(dict.fromkeys([*map(tuple, names), *nested]))


def _class_parts(cls: type) -> Iterator[Any]:
    yield cls.__bases__
    if issubclass(cls, enum.Enum):
        yield {member.name: member.value for member in cls}
        return
    if attrs.has(cls):
        yield [(field.name, field.default, field.converter) for field in attrs.fields(cls)]
    for name, member in sorted(vars(cls).items()):
        if not name.startswith(("__", "_abc_")) or isinstance(member, types.FunctionType):
            yield name, member


def _object_parts(value: Any) -> Iterable[Any]:
    if is_jitted(value):
        return [value.py_func, sorted(value.targetoptions.items()), value.locals]
    if isinstance(value, property):
        return [value.fget, value.fset]
    if isinstance(value, functools.cached_property):
        return [value.func]
    if isinstance(value, types.MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, types.BuiltinFunctionType | np.ufunc):
        return [getattr(value, "__module__", None), value.__name__]
    if (callable(value) or isinstance(value, classmethod)) and hasattr(value, "__wrapped__"):
        return [type(value), value.__wrapped__]
    if attrs.has(type(value)):
        fields = attrs.fields(type(value))
        return [type(value), *(getattr(value, field.name) for field in fields if field.init)]
    if isinstance(value, Mapping):
        return [dict(value)]
    reduced = value.__reduce_ex__(4)
    if isinstance(reduced, str):
        return [reduced]
    return [list(part) if isinstance(part, Iterator) else part for part in reduced]
