"""Pickles a plan for a worker, with the user's own modules as they stand in this process."""

import contextlib
import functools
import io
import pickle
import types
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

from rlsim.experiment import fingerprint, own_code
from rlsim.kernels import is_kernel, kernel
from rlsim.loop import Plan

_LRU_CACHE = type(functools.cache(print))
_LOCATION = ("__file__", "__package__", "__path__")

# A class that came back by value would overwrite the caller's, so it comes back as a number.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


class Packed(NamedTuple):
    payload: bytes
    generators: list[Any]
    """The random generators in it, of which each worker gets an identical copy."""


class Unpacked(NamedTuple):
    plan: Plan
    modules: dict[str, types.ModuleType]
    """Those that the plan's functions import when they are called."""
    classes: dict[type, int]


def pack(plan: Plan, by_value: Mapping[str, types.ModuleType]) -> Packed:
    """A worker imports for itself whatever modules are not in `by_value`."""
    file = io.BytesIO()
    pickler = _Outbound(file, by_value)
    with _registered(by_value):
        pickler.dump(plan)
        sent: dict[str, types.ModuleType] = {}
        while wanted := {name: by_value[name] for name in pickler.imported - sent.keys()}:
            pickler.dump(wanted)
            sent |= wanted
        pickler.dump([(cls, id(cls)) for cls in pickler.classes])
    _sent_classes.update({id(cls): cls for cls in pickler.classes})
    return Packed(file.getvalue(), pickler.generators)


def unpack(payload: bytes) -> Unpacked:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    plan = unpickler.load()
    modules: dict[str, types.ModuleType] = {}
    while isinstance(item := unpickler.load(), dict):
        modules |= item
    return Unpacked(plan, modules, dict(item))


def pack_reply(reply: object, classes: Mapping[type, int]) -> bytes:
    class Inbound(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, value: Any) -> Any:
            if isinstance(value, type) and value in classes:
                return _sent_class, (classes[value],)
            return super().reducer_override(value)

    file = io.BytesIO()
    Inbound(file).dump(reply)
    return file.getvalue()


class _Outbound(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, by_value: Mapping[str, types.ModuleType]) -> None:
        super().__init__(file)
        self.imported: set[str] = set()
        self.classes: list[type] = []
        self.generators: list[Any] = []
        self._by_value = by_value
        self._shells: dict[int, _Call] = {}
        for name, module in by_value.items():
            # Left alone, cloudpickle would give a module's functions globals that are not its own.
            place = {key: vars(module)[key] for key in _LOCATION if key in vars(module)}
            shell = self._shells[id(module)] = _Call(_empty_module, name, place)
            self.globals_ref[id(vars(module))] = _Call(vars, shell)

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._shells:
            contents = {k: v for k, v in vars(value).items() if k[:2] != "__" or k == "__all__"}
            return _same, (self._shells[id(value)],), contents
        if isinstance(value, np.memmap) and self._by_value:
            raise pickle.PicklingError("a mapped file is better opened by the worker")
        if is_kernel(value):  # numba's own copy would have no disk cache
            return kernel, (value.py_func,)
        if isinstance(value, functools.cached_property):  # it holds a lock
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, _LRU_CACHE) and value.__module__ in ("__main__", *self._by_value):
            return _lru_cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, fingerprint.GENERATORS):
            self.generators.append(value)
        elif isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        elif isinstance(value, types.FunctionType) and reduced is not NotImplemented:
            packages = own_code.imported_inside(value)
            self.imported.update(n for n in self._by_value if n.partition(".")[0] in packages)
        return reduced


class _Call:
    """Is unpickled as the result of a call."""

    def __init__(self, function: Callable[..., Any], *arguments: Any) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


@contextlib.contextmanager
def _registered(modules: Mapping[str, types.ModuleType]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name, module in modules.items():
            if name == module.__name__ and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(module)
                stack.callback(cloudpickle.unregister_pickle_by_value, module)
        yield


def _empty_module(name: str, place: dict[str, Any]) -> types.ModuleType:
    module = types.ModuleType(name)
    vars(module).update(place)
    return module


def _same(value: Any) -> Any:
    return value


def _lru_cached(function: Callable[..., Any], options: dict[str, Any]) -> Any:
    return functools.lru_cache(**options)(function)


def _sent_class(number: int) -> type:
    return _sent_classes[number]
