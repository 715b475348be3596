"""The disk cache of compiled kernels, keyed by every value and function that a kernel reads.

numba's own cache watches one file, and fails when it is damaged or cannot be written. numba has no
public way to replace it, so this file holds all that rlsim knows of numba's insides.
"""

import contextlib
import hashlib
import itertools
import os
import pickle
import secrets
import sys
import types
import uuid
import weakref
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numba
import numpy as np
import platformdirs
from numba.core import bytecode, caching, compiler, event, extending, serialize, sigutils
from numba.core.typing.templates import builtin_registry
from numba.extending import is_jitted

from rlsim.kernels.digest import Digest, Opaque

_KNOWN_BY_VERSION = ("numba", "llvmlite", "numpy")
_CHECKSUM_BYTES = hashlib.sha256().digest_size

# A helper keeps the values that it read when this process compiled it, whatever they are now.
_compiled_from: weakref.WeakKeyDictionary[Callable[..., Any], set[bytes | None]] = (
    weakref.WeakKeyDictionary()
)


class KernelCache(caching.NullCache):  # type: ignore[misc]
    """One file for each key. A damaged one is compiled again, and a failed write is let go."""

    def __init__(self, dispatcher: Any) -> None:
        self._dispatcher = dispatcher

    @classmethod
    def attach(cls, dispatcher: Any) -> None:
        dispatcher._cache = cls(dispatcher)

    @classmethod
    def serves(cls, value: Any) -> bool:
        return is_jitted(value) and isinstance(value._cache, cls)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        target_context.refresh()
        try:
            stored = self._file(_Reads(), sig, target_context).read_bytes()
            checksum, payload = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
            if hashlib.sha256(payload).digest() != checksum:
                return None
            loaded = compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        except (Opaque, OSError, ImportError, AttributeError):
            return None
        _note_compiled(self._dispatcher.py_func)
        return loaded

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.lifted or cres.library.has_dynamic_globals:  # it holds this process's addresses
            return
        with contextlib.suppress(Opaque, OSError, pickle.PicklingError, TypeError):
            reads = _Reads()
            file = self._file(reads, sig, cres.target_context)
            if reads.are_as_compiled():
                payload = serialize.dumps(cres._reduce())
                _write(file, hashlib.sha256(payload).digest() + payload)

    def _file(self, reads: "_Reads", sig: Any, target_context: Any) -> Path:
        function, config = self._dispatcher.py_func, numba.config
        versions = sys.version, numba.__version__, np.__version__
        build = target_context.codegen().magic_tuple(), config.BOUNDSCHECK, repr(config.OPT)
        name = function.__module__, function.__qualname__
        key = reads.of([self._dispatcher, sigutils.normalize_signature(sig), name, versions, build])
        root = os.environ.get("NUMBA_CACHE_DIR") or platformdirs.user_cache_dir("rlsim")
        return Path(root, "kernels", key.hex()[:32])


class _Reads(Digest):
    """All that numba builds into a kernel."""

    def __init__(self) -> None:
        super().__init__()
        self._functions: list[types.FunctionType] = []
        self._dispatchers: list[Any] = []

    def follows(self, module: str) -> bool:
        return _is_followed(module)

    def parts(self, value: Any) -> Iterable[Any]:
        if is_jitted(value):
            self._dispatchers.append(value)
            declared = None if value._can_compile else list(map(str, value.nopython_signatures))
            return [declared, *super().parts(value)]
        if type(value).__module__.startswith("numba."):
            return _numba_parts(value)
        if isinstance(value, np.ndarray):
            return [value.flags.c_contiguous, value.flags.f_contiguous, *super().parts(value)]
        if isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            return [value.__name__, value._fields, value.__new__.__defaults__]
        if isinstance(value, types.FunctionType) and self.follows(value.__module__ or ""):
            self._functions.append(value)
            return [*super().parts(value), *_overloads(value)]
        return super().parts(value)

    def are_as_compiled(self) -> bool:
        """False if a helper was compiled from other values, or from values that nobody noted."""
        for each in self._dispatchers:
            unseen = each.signatures and each.py_func not in _compiled_from
            from_numbas_cache = each.stats.cache_hits and not KernelCache.serves(each)
            if each.py_func in self._functions and (unseen or from_numbas_cache):
                return False
        return all(_compiled_from.get(f, set()) <= {_digest(f)} for f in self._functions)


def _numba_parts(value: Any) -> list[Any]:
    if isinstance(value, numba.types.Omitted):
        return [value.value]
    if isinstance(value, extending._Intrinsic):
        return [value.__wrapped__]
    holds_code = numba.types.Dispatcher, numba.types.ClassInstanceType
    if isinstance(value, numba.types.Type) and not isinstance(value, holds_code):
        held = getattr(value, "instance_class", None), getattr(value, "types", None)
        return [value.name, *held]
    raise Opaque(f"it uses a {type(value).__name__}")


def _is_followed(module: str) -> bool:
    """A file of the user's may share its name with a module of the standard library."""
    package = module.partition(".")[0]
    if package not in sys.stdlib_module_names:
        return package not in _KNOWN_BY_VERSION
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is not None and not file.startswith((sys.base_prefix, sys.base_exec_prefix))


def _overloads(function: types.FunctionType) -> Iterator[Any]:
    """What `overload` or `register_jitable` has put in place of it, or of a method it calls."""
    for overloaded, kind in builtin_registry.globals:
        if overloaded is function:
            for template in kind.templates:
                if not hasattr(template, "_overload_func"):
                    raise Opaque(f"{function.__name__} is lowered by hand")
                yield template._overload_func, template._jit_options
    for template in builtin_registry.attributes:
        if getattr(template, "_attr", None) in function.__code__.co_names:
            overload = template._overload_func
            if _is_followed(overload.__module__):
                yield overload


def _digest(function: Callable[..., Any]) -> bytes | None:
    try:
        return _Reads().of(function)
    except Opaque:
        return None


def _note_compiled(function: Callable[..., Any]) -> None:
    if _is_followed(function.__module__ or ""):
        _compiled_from.setdefault(function, set()).add(_digest(function))


def _write(file: Path, contents: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_suffix(f".{uuid.uuid4().hex}")
    try:
        draft.write_bytes(contents)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


class _CompileListener(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        _note_compiled(started.data["dispatcher"].py_func)

    def on_end(self, ended: Any) -> None:
        pass


def _number_symbols_apart() -> None:
    """numba tells functions of one name apart by a count, which starts at 1 in every process.

    Two that were cached by different processes would then be linked as one.
    """
    bytecode.FunctionIdentity._unique_ids = itertools.count(secrets.randbits(60))


event.register("numba:compile", _CompileListener())
_number_symbols_apart()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_number_symbols_apart)
