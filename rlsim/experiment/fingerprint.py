"""Digests of an experiment's code and data, so that a folder never mixes two versions of them."""

import contextlib
import functools
import hashlib
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim import parameters
from rlsim.experiment.definition import Experiment
from rlsim.plugin import Plugin, Source
from rlsim.specs import Spec

_SCALARS = (bool, int, float, complex, str, bytes, type(None), np.generic, range)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")})
_DEEPEST_OBJECT = 3

# A plugin may write to a global list or dict as it runs. That is no edit, so each such object
# keeps the digest that it had when this process first saw it.
_first_seen: dict[int, tuple[object, bytes]] = {}


def fingerprint(experiment: Experiment) -> dict[str, str]:
    """A digest for each thing that could change the results and is not plain in the settings."""
    options = experiment.options
    data = [plan.run.problem.data for plan in experiment.plans]
    specs: list[Spec[Any]] = [*experiment.learners, *experiment.recorders]
    return {
        **code_fingerprint(experiment),
        "the input data": _Digest().of(data).hex(),
        "the policies": _Digest().of([options.policy, options.behaviour]).hex(),
        "the plugins' parameters": _Digest().of([spec.parameters for spec in specs]).hex(),
    }


def code_fingerprint(experiment: Experiment) -> dict[str, str]:
    code: dict[str, dict[type, None]] = {}
    for spec in experiment.specs:
        code.setdefault(spec.name, {})[spec.plugin] = None
    for seat in experiment.plans[0].lineup.seats:
        if seat.twin:
            code[seat.spec.name][seat.twin] = None
    digests = {f"the code of {name}": _Digest().of(list(each)).hex() for name, each in code.items()}
    held = [_code_held_by(spec.prototype) for spec in experiment.sources]
    digests["the code given to the source"] = _Digest().of(held).hex()
    return digests


def _code_held_by(source: Source) -> list[Any]:
    values = parameters.values_of(source).values()
    return [value for value in values if callable(value) or isinstance(value, Plugin)]


class _Digest:
    """Follows functions into the user's own helpers. It reads bytecode, so comments are free."""

    def __init__(self) -> None:
        self._seen: dict[int, object] = {}
        self._packages: set[str] = set()

    def of(self, value: Any, depth: int = 0) -> bytes:
        digest = hashlib.sha256()
        for piece in self._pieces(value, depth):
            digest.update(piece if isinstance(piece, bytes | memoryview) else self.of(*piece))
        return digest.digest()[:8]

    def _pieces(self, value: Any, depth: int) -> Iterator[Any]:
        """Bytes, and (value, depth) pairs to digest in turn."""
        value = getattr(value, "py_func", value) if callable(value) else value
        if isinstance(value, _SCALARS):
            yield repr(value).encode()
        elif isinstance(value, np.ndarray):
            yield repr((value.shape, value.dtype.str)).encode()
            if value.dtype.names:  # field by field, as the padding between them is arbitrary
                yield from ((value[name], depth) for name in value.dtype.names)
            elif value.dtype == object:
                yield repr(value.tolist()).encode()
            else:
                yield np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
        elif isinstance(value, pd.Series | pd.DataFrame):
            yield pd.util.hash_pandas_object(value).to_numpy(), depth
        elif isinstance(value, Mapping):
            yield from ((item, depth) for item in value.items())
        elif isinstance(value, list | tuple):
            yield from ((item, depth) for item in value)
        elif isinstance(value, set | frozenset):
            yield from sorted(self.of(item, depth) for item in value)
        elif isinstance(value, types.CodeType):
            yield (value.co_code, value.co_consts, value.co_names), depth
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield from ((part, depth + step) for part, step in self._parts(value, depth))

    def _parts(self, value: Any, depth: int) -> Iterator[tuple[Any, int]]:
        if isinstance(value, Spec):
            yield value.prototype, 0
        elif isinstance(value, functools.partial):
            yield (value.func, value.args, value.keywords), 0
        elif isinstance(value, types.MethodType):
            yield (value.__func__, value.__self__), 0
        elif isinstance(value, type | types.FunctionType):
            if isinstance(value, type) and issubclass(value, Plugin):
                self._packages.add(value.__module__.partition(".")[0])
            yield value.__name__, 0
            if self._is_followed(value.__module__):
                yield (_members(value) if isinstance(value, type) else self._body(value)), 0
        elif hasattr(value, "__wrapped__"):
            yield value.__wrapped__, 0
        elif attrs.has(type(value)):
            yield (type(value), parameters.values_of(value)), 0
        else:
            yield type(value), 0
            if depth < _DEEPEST_OBJECT and self._is_followed(type(value).__module__):
                yield getattr(value, "__dict__", None), 1

    def _body(self, function: types.FunctionType) -> list[Any]:
        names = sorted(set(_names(function.__code__)))
        used = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):  # not assigned yet
                used.append(cell.cell_contents)
        for module in [each for each in used if isinstance(each, types.ModuleType)]:
            if self._is_followed(module.__name__):
                used += [vars(module)[name] for name in names if name in vars(module)]
        settled = [_settled(each) for each in used if not isinstance(each, types.ModuleType)]
        return [function.__code__, function.__defaults__, function.__kwdefaults__, settled]

    def _is_followed(self, module: str | None) -> bool:
        """Plugins' packages and the user's files are; rlsim and other libraries are not."""
        package = (module or "").partition(".")[0]
        if package == "rlsim" or package in sys.stdlib_module_names - {"__main__"}:
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        return package in self._packages or not file.startswith(_INSTALLED)


def _members(cls: type) -> list[Any]:
    members: list[Any] = [cls.__bases__]
    for name, member in sorted(vars(cls).items()):
        code = getattr(member, "fget", None) or getattr(member, "func", member)
        code = getattr(code, "__func__", code)
        generated = isinstance(code, types.FunctionType) and (
            code.__code__.co_filename.startswith(("<attrs", *_INSTALLED)) and name.startswith("__")
        )
        if not generated and (isinstance(code, types.FunctionType) or not name.startswith("__")):
            members.append((name, _settled(code)))
    return members


def _settled(value: Any) -> Any:
    if not isinstance(value, list | dict | set):
        return value
    if id(value) not in _first_seen:
        _first_seen[id(value)] = value, b""  # in case it leads back to itself
        _first_seen[id(value)] = value, _Digest().of(value)
    return _first_seen[id(value)][1]


def _names(code: types.CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _names(constant)
