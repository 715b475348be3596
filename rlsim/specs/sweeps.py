"""Makes specs from what users give: names, classes, instances and lists of values."""

import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

import attrs

from rlsim.core.errors import InputError
from rlsim.plugin import Learner, Plugin, Recorder, Source
from rlsim.specs import parameters, registry
from rlsim.specs.copying import SCALARS, own_copy, set_state
from rlsim.specs.identity import label_for
from rlsim.specs.spec import Spec

_P = TypeVar("_P", bound=Plugin)
_SET_BY_THE_LOOP = ("values", "gamma", "rng")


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
        clean = {parameter: own_copy(value) for parameter, value in clean.items()}
    prototype = parameters.construct(cls, clean, name)
    group = label or name
    return Spec(prototype, clean, label_for(group, {key: clean[key] for key in shown}), group)


def _spec_of_instance(instance: Any, cls: type[_P]) -> Spec[_P]:
    given = parameters.values_of(instance)
    defaults = {field.alias: field.default for field in attrs.fields(cls)}
    changed = {
        name: value
        for name, value in given.items()
        if not (value is defaults[name] or (isinstance(value, SCALARS) and value == defaults[name]))
    }
    name = registry.name_of(cls)
    clean = parameters.checked(cls, given, name)
    if isinstance(instance, Source):  # it is only read, and may hold a model that was slow to build
        return Spec(cast(_P, instance), given, label_for(name, changed), name)
    prototype = own_copy(instance)
    plain = {field.name: field.alias for field in attrs.fields(cls) if field.alias in changed}
    set_state(
        prototype, {k: own_copy(clean[v]) for k, v in plain.items() if clean[v] is not given[v]}
    )
    shown = {key: value for key, value in parameters.values_of(prototype).items() if key in changed}
    return Spec(prototype, shown, label_for(name, shown), name, copied=True)
