"""What numba builds into a kernel: every value and function that it reads, as they are now."""

import contextlib
import dis
import enum
import functools
import sys
import types
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

import numba
import numpy as np
from numba.extending import is_jitted

from rlsim.compiler.digest import Digest, Opaque

_KNOWN_BY_VERSION = ("numba", "llvmlite", "numpy")
_LOADS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_DEREF")

# Compiled code keeps the values that it read then. None stands for values that cannot be seen.
_compiled_from: weakref.WeakKeyDictionary[Any, set[bytes | None]] = weakref.WeakKeyDictionary()


class Reads(Digest):
    def __init__(self, value: Any) -> None:
        super().__init__()
        self.dispatchers: list[Any] = []
        self.overloaded: dict[types.FunctionType, list[Any]] = {}
        """With numba's templates for each."""
        digest = self.of(value)
        self.key = digest if self.complete else None

    def parts(self, value: Any) -> Iterable[Any]:
        if is_jitted(value):
            if is_followed(value.py_func.__module__):
                self.dispatchers.append(value)
            options = sorted(value.targetoptions.items())
            return [value.py_func, options, value.locals, list(map(str, declared(value)))]
        if type(value).__module__.startswith("numba."):
            return _numba_parts(value)
        if isinstance(value, np.ndarray):
            return [value.flags.c_contiguous, value.flags.f_contiguous, *super().parts(value)]
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            return [value.__name__, value._fields, value.__new__.__defaults__]
        if isinstance(value, enum.EnumType):
            members: Any = value.__members__
            return [issubclass(value, int), {name: each.value for name, each in members.items()}]
        if isinstance(value, types.ModuleType):
            if is_followed(value.__name__):
                raise Opaque(f"the module {value.__name__} is used as a whole")
            return [value.__name__]
        if isinstance(value, types.CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            body = value.co_code, value.co_consts, value.co_names, value.co_exceptiontable
            return [arguments, *body]
        if isinstance(value, types.FunctionType) and is_followed(value.__module__):
            return [*function_parts(value), *self._overloads(value)]
        return super().parts(value)

    def _overloads(self, function: types.FunctionType) -> Iterator[Any]:
        """What `overload` or `register_jitable` has put in place of it, or of a method it calls."""
        registry = numba.core.typing.templates.builtin_registry
        for overloaded, kind in registry.globals:
            if overloaded is function:
                self.overloaded.setdefault(function, []).extend(kind.templates)
                yield [(each._overload_func, each._jit_options) for each in kind.templates]
        for template in registry.attributes:
            if getattr(template, "_attr", None) in function.__code__.co_names:
                overload = template._overload_func
                if is_followed(overload.__module__):
                    yield overload

    def are_as_compiled(self) -> bool:
        """False if some of it was compiled from other values, or from values that nobody noted."""
        for each in self.dispatchers:
            by_numbas_cache = each.stats.cache_path and each.stats.cache_hits
            if by_numbas_cache or (each not in _compiled_from and _holds_code(each)):
                return False
        return not any(map(has_changed, [*self.dispatchers, *self.overloaded]))


def declared(dispatcher: Any) -> list[Any]:
    """The signatures to which a jitted function is limited, if any."""
    return [] if getattr(dispatcher, "_can_compile", False) else dispatcher.nopython_signatures


def note_compiled(dispatcher: Any) -> None:
    if is_followed(dispatcher.py_func.__module__):
        for each in (dispatcher, *Reads(dispatcher).overloaded):
            _compiled_from.setdefault(each, set()).add(_key(each))


def has_changed(compiled: Any) -> bool:
    """Whether a function may hold other values than it would if it were compiled now."""
    keys = _compiled_from.get(compiled, set())
    return None in keys or any(key != _key(compiled) for key in keys)


def discard_stale(kernels: Iterable[Any]) -> None:
    """Have each of these, and its helpers, compiled again on its next call if it is out of date."""
    stale = [reads for reads in map(Reads, kernels) if not reads.are_as_compiled()]
    for reads in stale:
        for function, templates in reads.overloaded.items():
            _compiled_from.pop(function, None)
            for template in templates:
                getattr(template, "_impl_cache", {}).clear()
    dispatchers = dict.fromkeys(each for reads in stale for each in reversed(reads.dispatchers))
    for each in sorted(dispatchers, key=lambda each: bool(declared(each))):
        _compiled_from.pop(each, None)
        each.stats.cache_hits.clear()
        if not declared(each):
            each.overloads.clear()  # so that `recompile` only forgets
        with contextlib.suppress(numba.core.errors.NumbaError):  # it may no longer be in use
            each.recompile()


def _key(compiled: Any) -> bytes | None:
    return Reads(getattr(compiled, "py_func", compiled)).key


def _holds_code(dispatcher: Any) -> bool:
    """In memory, or in numba's own cache, which misses edits to other files."""
    return bool(dispatcher.signatures or dispatcher.stats.cache_path)


def is_followed(module: str | None) -> bool:
    """A file of the user's may share its name with a module of the standard library."""
    package = (module or "").partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in _KNOWN_BY_VERSION
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is not None and not file.startswith((sys.base_prefix, sys.base_exec_prefix))


def _numba_parts(value: Any) -> list[Any]:
    if isinstance(value, numba.types.Omitted):
        return [value.value]
    if type(value).__name__ == "_Intrinsic":
        return [value.__wrapped__]
    holds_code = numba.types.Dispatcher, numba.types.ClassInstanceType
    if isinstance(value, numba.types.Type) and not isinstance(value, holds_code):
        held = getattr(value, "instance_class", None), getattr(value, "types", None)
        return [value.name, *held]
    raise Opaque(f"it uses a {type(value).__name__}")


def function_parts(function: types.FunctionType) -> list[Any]:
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
