"""Pickles a plan for a worker, with the user's own modules as they stand in this process."""

import contextlib
import functools
import io
import pickle
import sys
import types
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import cloudpickle
import numpy as np
from numba.extending import is_jitted

from rlsim.compiler import kernels, source
from rlsim.core import predicting
from rlsim.engine.playing import Plan
from rlsim.plugin import Plugin
from rlsim.specs.copying import set_state, state_of
from rlsim.workers import own_code

_LRU_CACHE = type(functools.cache(print))
_LOCATION = ("__file__", "__package__", "__path__")
_KEPT = ("__all__", "__getattr__")
_LARGEST_MAPPED_BYTES = 1 << 28

# A class that came back by value would overwrite the caller's, so it comes back as a number.
_sent_classes: weakref.WeakValueDictionary[int, type] = weakref.WeakValueDictionary()


class Unpacked(NamedTuple):
    plan: Plan
    modules: dict[str, types.ModuleType]
    classes: dict[type, int]


def pack(plan: Plan, own: Mapping[str, types.ModuleType], imported: Collection[str]) -> bytes:
    """With what the plan uses of the `own` modules, and the whole of those `imported` in runs."""
    file = io.BytesIO()
    pickler = _Outbound(file, own)
    with _registered(own):
        pickler.dump((plan, {name: own[name] for name in imported}))
        pickler.dump([(cls, id(cls)) for cls in pickler.classes])
        pickler.dump(source.remember(pickler.functions))  # which a compiled class is made from
    _sent_classes.update({id(cls): cls for cls in pickler.classes})
    return file.getvalue()


def unpack(payload: bytes) -> Unpacked:
    unpickler = pickle.Unpickler(io.BytesIO(payload))
    plan, modules = unpickler.load()
    classes = dict(unpickler.load())
    source.texts.update(dict.fromkeys(unpickler.load()))
    return Unpacked(plan, modules, classes)


class ImportGuard:
    """Keeps a worker from importing the caller's modules, whose files may say something else."""

    def __init__(self, own: Collection[str]) -> None:
        self.wanted: set[str] = set()
        self._own = own
        for name in (*own, *own_code.own_modules()):  # left by earlier work
            sys.modules.pop(name, None)

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name in self._own:
            self.wanted.add(name)
            raise ImportError(f"{name} was not sent")

    def __enter__(self) -> None:
        sys.meta_path.insert(0, self)

    def __exit__(self, *_: object) -> None:
        sys.meta_path.remove(self)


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
        self.classes: list[type] = []
        self.functions: list[types.FunctionType] = []
        self._by_value = by_value
        self._shells: dict[int, _Call] = {}
        for name, module in by_value.items():
            # Left alone, cloudpickle would give a module's functions globals that are not its own.
            place = {key: vars(module)[key] for key in _LOCATION if key in vars(module)}
            shell = self._shells[id(module)] = _Call(_empty_module, name, place)
            self.globals_ref[id(vars(module))] = _Call(vars, shell)

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._shells:
            contents = {k: v for k, v in vars(value).items() if k[:2] != "__" or k in _KEPT}
            return _same, (self._shells[id(value)],), contents
        if isinstance(value, np.memmap) and value.nbytes > _LARGEST_MAPPED_BYTES:
            raise pickle.PicklingError("a mapped file is too large; open it in on_run_start")
        if isinstance(value, Plugin) and hasattr(value, "__slots__"):
            state = state_of(value)
            return object.__new__, (type(value),), state, None, None, set_state
        if value is predicting.VALUES:  # a learner that has predict is known by this very object
            return getattr, (predicting, "VALUES")
        if is_jitted(value):
            return kernels.reduced(value)
        if isinstance(value, functools.cached_property):  # it holds a lock
            return type(value), (value.func,), {"attrname": value.attrname}
        if isinstance(value, _LRU_CACHE) and value.__module__ in ("__main__", *self._by_value):
            if value.cache_info().currsize:
                raise pickle.PicklingError(f"what {value.__name__} has cached cannot be copied")
            return _lru_cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        if isinstance(value, types.FunctionType) and reduced is not NotImplemented:
            self.functions.append(value)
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
