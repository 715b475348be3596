"""Specs: a plugin class and its parameters, from which each run builds a new instance."""

import contextlib
import copy
import functools
import hashlib
import inspect
import json
import os
import types
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar, cast

import attrs
import numpy as np
import pandas as pd

from rlsim.core.errors import InputError
from rlsim.plugin import Learner, Plugin, Recorder, Source
from rlsim.specs import parameters, registry

_P = TypeVar("_P", bound=Plugin)
_SCALARS = (bool, int, float, str, type(None))
_SET_BY_THE_LOOP = ("values", "gamma", "rng")
LARGEST_SPELT_OUT = 1000


@attrs.frozen(slots=False, eq=False)
class Spec(Generic[_P]):
    """One setting of one plugin."""

    prototype: _P
    """An instance that never runs."""
    given: Mapping[str, Any]
    label: str
    group: str
    copied: bool = False
    """Whether it was given as an instance, whose converters and set-up have run already."""

    @property
    def plugin(self) -> type[_P]:
        return type(self.prototype)

    @property
    def name(self) -> str:
        return registry.name_of(self.plugin)

    @functools.cached_property
    def parameters(self) -> dict[str, Any]:
        """Every parameter, defaults included."""
        return parameters.values_of(self.prototype)

    @property
    def attributes(self) -> dict[str, Any]:
        """What an instance that was given holds beside its parameters."""
        fields = {field.name for field in attrs.fields(self.plugin) if field.init}
        state = state_of(self.prototype) if self.copied else {}
        return {name: value for name, value in state.items() if name not in fields}

    @functools.cached_property
    def key(self) -> int:
        """A number made from the class and the parameters, the same in every process and folder."""
        given = describe(_without_folders(self.parameters))
        text = json.dumps([self.plugin.__name__, given], sort_keys=True)
        return int.from_bytes(hashlib.sha256(text.encode()).digest()[:16])

    def build(self) -> _P:
        """A new instance that shares nothing mutable with the caller or with another run."""
        if self.copied:
            return cast(_P, _own(self.prototype))
        return self.plugin(**{name: _own(value) for name, value in self.given.items()})

    def __deepcopy__(self, memo: object) -> "Spec[_P]":
        return self

    def __repr__(self) -> str:
        return f"<{self.label}>"


def learner(plugin: Any, /, *, label: str | None = None, **given: Any) -> list[Spec[Learner]]:
    """The settings of a learner, by name or class. A list sweeps, and several make a grid."""
    return sweep(plugin, Learner, given, label)


def recorder(plugin: Any, /, **given: Any) -> list[Spec[Recorder]]:
    """A recorder, by name or class."""
    return sweep(plugin, Recorder, given)


def source(plugin: Any, /, **given: Any) -> Any:
    """A source, by name or class. If a parameter is swept, a list of sources."""
    made = [spec.prototype for spec in sweep(plugin, Source, given)]
    return made if parameters.expand(type(made[0]), given)[1] else made[0]


def sweep(
    plugin: object, kind: type[_P], given: Mapping[str, Any], label: str | None = None
) -> list[Spec[_P]]:
    cls = _usable(registry.find(plugin, kind))
    if label is not None and not (isinstance(label, str) and label):
        raise InputError(f"a label must be text, not {label!r}")
    settings, swept = parameters.expand(cls, given)
    return [_spec(cls, setting, label, swept if label else list(given)) for setting in settings]


def as_specs(given: Any, kind: type[_P]) -> list[Spec[_P]]:
    """Specs from a name, class, instance, spec or `{"name": ...}` table, or a list of them."""
    if isinstance(given, Spec):
        registry.find(given.plugin, kind)
        return [given]
    if isinstance(given, Plugin):
        return [_spec_of_instance(given, _usable(registry.find(type(given), kind)))]
    if isinstance(given, Mapping):
        table = dict(given)
        if "name" not in table:
            raise InputError(f'each {kind.kind} needs a name, as in name = "..."')
        name, label = table.pop("name"), table.pop("label", None)
        return sweep(name, kind, table, label)
    if isinstance(given, Iterable) and not isinstance(given, str):
        return [spec for item in given for spec in as_specs(item, kind)]
    return sweep(given, kind, {})


def as_source(given: Any) -> Source:
    """One source, from whatever `as_specs` accepts."""
    specs = as_specs(given, Source)
    if len(specs) != 1:
        raise InputError(f"this takes one source, not {len(specs)}")
    return specs[0].prototype


def describe(value: Any) -> Any:
    """A parameter as JSON data. What is large or opaque is given by its type alone."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Spec):
        value = value.prototype
    if isinstance(value, Plugin):
        return {"name": registry.name_of(type(value)), **describe(parameters.values_of(value))}
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) or (
        isinstance(value, pd.Series) and len(value) <= LARGEST_SPELT_OUT
    ):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.size <= LARGEST_SPELT_OUT:
        return describe(value.tolist())
    if isinstance(value, list | tuple | range) and len(value) <= LARGEST_SPELT_OUT:
        return [describe(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def state_of(instance: Plugin) -> dict[str, Any]:
    """Every attribute. A class that attrs gave slots would copy and pickle only its fields."""
    state = dict(vars(instance))
    for base in type(instance).__mro__:
        for name, member in vars(base).items():
            if isinstance(member, types.MemberDescriptorType):
                with contextlib.suppress(AttributeError):  # not set yet
                    state[name] = object.__getattribute__(instance, name)
    return state


def set_state(instance: Plugin, state: Mapping[str, Any]) -> None:
    """Set attributes without running their converters."""
    for name, value in state.items():
        object.__setattr__(instance, name, value)


def label_for(name: str, shown: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{parameter}={short_text(value)}" for parameter, value in shown.items())
    return f"{name}({settings})" if settings else name


def short_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, Spec):
        return value.label
    if isinstance(value, list | tuple) and len(value) <= 4:
        return f"[{', '.join(map(short_text, value))}]"
    text = str(describe(value))
    return text if len(text) <= 60 else f"{text[:57]}..."


def _without_folders(value: Any, key: object = None) -> Any:
    """Parameters with no trace of where their files are kept."""
    if isinstance(value, Spec):
        value = value.prototype
    if isinstance(value, Plugin):
        value = {"name": registry.name_of(type(value)), **parameters.values_of(value)}
    if isinstance(value, Mapping):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= LARGEST_SPELT_OUT:
        return [_without_folders(item, key) for item in value]
    if isinstance(value, os.PathLike) or (isinstance(value, str) and key == "path"):
        return "<file>"
    in_file = isinstance(value, str) and registry.split_file_name(value)
    return in_file[1] if in_file else value


def _usable(cls: type[_P]) -> type[_P]:
    """Refuse a class whose parameters rlsim cannot see, and so could not pass to each run."""
    constructor = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if "__attrs_attrs__" not in vars(constructor):
        raise InputError(
            f"{cls.__name__} has its own __init__; mark the class @attrs.define, declare its "
            "parameters as annotated fields, and set up the rest in on_run_start"
        )
    for name in _SET_BY_THE_LOOP if issubclass(cls, Learner) else ():
        if name in parameters.annotations(cls):
            raise InputError(f"{cls.__name__} cannot have a parameter {name}: the loop sets that")
    return cls


def _spec(cls: type[_P], given: Mapping[str, Any], label: str | None, shown: list[str]) -> Spec[_P]:
    name = registry.name_of(cls)
    for parameter in given:
        if parameter not in parameters.annotations(cls) and parameter in inspect.get_annotations(
            cls
        ):
            raise InputError(f"to take {parameter}, the class {name} must be marked @attrs.define")
    clean = parameters.checked(cls, given, name)
    if not issubclass(cls, Source):
        clean = {parameter: _own(value) for parameter, value in clean.items()}
    prototype = parameters.construct(cls, clean, name)
    group = label or name
    return Spec(prototype, clean, label_for(group, {key: clean[key] for key in shown}), group)


def _spec_of_instance(instance: Any, cls: type[_P]) -> Spec[_P]:
    given = parameters.values_of(instance)
    defaults = {field.alias: field.default for field in attrs.fields(cls)}
    changed = {
        name: value
        for name, value in given.items()
        if not (
            value is defaults[name] or (isinstance(value, _SCALARS) and value == defaults[name])
        )
    }
    name = registry.name_of(cls)
    clean = parameters.checked(cls, given, name)
    if isinstance(instance, Source):  # it is only read, and may hold a model that was slow to build
        return Spec(cast(_P, instance), given, label_for(name, changed), name)
    prototype = _own(instance)
    plain = {field.name: field.alias for field in attrs.fields(cls) if field.alias in changed}
    set_state(prototype, {k: _own(clean[v]) for k, v in plain.items() if clean[v] is not given[v]})
    shown = {key: value for key, value in parameters.values_of(prototype).items() if key in changed}
    return Spec(prototype, shown, label_for(name, shown), name, copied=True)


def _own(value: Any) -> Any:
    if isinstance(value, _SCALARS):
        return value
    try:
        copies: dict[int, Any] = {}
        _copy_plugins(value, copies)
        return copy.deepcopy(value, copies)
    except TypeError as error:
        raise InputError(
            f"each run copies a plugin's parameters and attributes, and one cannot be: {error}; "
            "make it in on_run_start"
        ) from None


def _copy_plugins(value: Any, copies: dict[int, Any]) -> None:
    """Put a whole copy of each plugin instance among the `copies`, for `deepcopy` to use."""
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if isinstance(item, Plugin | dict | list | tuple):
                _copy_plugins(item, copies)
    elif isinstance(value, Plugin) and id(value) not in copies:
        state = state_of(value)
        for name, held in state.items():
            if _closes_over(held, value):
                raise TypeError(f"the function {name} would still act on the original")
        copies[id(value)] = object.__new__(type(value))
        _copy_plugins(state, copies)
        set_state(copies[id(value)], copy.deepcopy(state, copies))


def _closes_over(function: Any, instance: Plugin) -> bool:
    if not isinstance(function, types.FunctionType):
        return False
    return any(cell.cell_contents is instance for cell in function.__closure__ or ())
