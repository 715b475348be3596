"""Makes specs from what users give: names, classes, instances and lists of values."""

import contextlib
import inspect
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar, cast

import attrs

from rlsim.core.errors import InputError
from rlsim.plugin import Features, Learner, LinearLearner, Plugin, Recorder, Source
from rlsim.specs import large_sweeps, parameters, registry
from rlsim.specs.copying import SCALARS, own_copy, set_state
from rlsim.specs.features.given import is_data, spec_of_data
from rlsim.specs.identity import label_for
from rlsim.specs.spec import Spec

_P = TypeVar("_P", bound=Plugin)
_SET_BY_THE_LOOP = ("values", "gamma", "rng")


def learner(plugin: Any, /, *, label: str | None = None, **given: Any) -> list[Spec[Learner]]:
    """A learner with its parameters, as a list of settings to give to `rlsim.run`.

    Args:
        plugin: The name of an installed learner, a class, or "file.py:Class".
        label: A name for its group of settings, in place of the plugin's.
        **given: Its parameters, which `rlsim list NAME` describes.

    Sweeps:
        A list, tuple, range or array of values sweeps a parameter, and several sweeps make a grid
        of at most 1,000,000 settings. These are six::

            rlsim.learner("td-lambda", lam=[0.5, 0.9], alpha=[0.1, 0.2, 0.4])

        A parameter that is annotated as a sequence is not swept, except that a list of tuples
        sweeps a flat one such as `tuple[float, float]`. A sweep of children or of features sweeps
        the learner that is given them.
    """
    return sweep(plugin, Learner, given, label)


def recorder(plugin: Any, /, **given: Any) -> list[Spec[Recorder]]:
    """A recorder with its parameters, to give to `rlsim.run` among its `recorders`.

    `plugin` is the name of an installed recorder, a class, or "file.py:Class".
    """
    return sweep(plugin, Recorder, given)


def features(given: Any, /, *, label: str | None = None, **parameters: Any) -> Any:
    """Features for linear learners: a plugin, an array, a DataFrame or a function of the label.

    `rlsim.LinearLearner` says how each form is read. `label` is their name in frames, and the other
    keywords are a plugin's parameters. If one of those is swept, this returns a list.
    """
    if not is_data(given):
        made = sweep(given, Features, parameters, label)
        return made if len(made) > 1 else made[0]
    for name in parameters:
        raise InputError(f"features given as numbers or as a function take no {name}")
    return spec_of_data(given, _checked_label(label))


def as_features(given: Any) -> list[Spec[Features] | None]:
    """A spec for each set of features in a sweep. None stands for the default."""
    if given is None:
        return [None]
    if is_data(given):
        return [spec_of_data(given)]
    if isinstance(given, list | tuple) and not any(isinstance(x, int | float) for x in given):
        return [spec for item in given for spec in as_features(item)]
    if not isinstance(given, Spec | Plugin | Mapping | str | type):
        raise InputError(
            "features must be an array shaped [state, feature], a DataFrame, a function of the "
            f"state's label or a plugin, not {given!r:.60}"
        )
    return [*as_specs(given, Features)]


def one_set_of_features(given: Any) -> Spec[Features]:
    specs = as_features(given)
    if len(specs) != 1 or specs[0] is None:
        raise InputError(f"this takes one set of features, not {sum(map(bool, specs))}")
    return specs[0]


def sweep(
    plugin: object, kind: type[_P], given: Mapping[str, Any], label: str | None = None
) -> list[Spec[_P]]:
    cls = _usable(registry.find(plugin, kind))
    label = _checked_label(label)
    if issubclass(cls, LinearLearner) and "features" in given:
        choices = as_features(given["features"])
        given = {**given, "features": choices[0] if len(choices) == 1 else choices}
    if issubclass(cls, Learner):
        given = {name: _swept_child(cls, name, value) for name, value in given.items()}
    settings, swept = parameters.expand(cls, given)
    shown = swept if label else list(given)
    specs: list[Spec[_P]] = large_sweeps.listed(
        len(settings), lambda: [_spec(cls, setting, label, shown) for setting in settings]
    )
    return specs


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
        specs: list[Spec[_P]] = large_sweeps.flattened(given, lambda item: as_specs(item, kind))
        return specs
    return sweep(given, kind, {})


def as_source(given: Any) -> Source:
    """One source, from a name, a class, an instance or a table such as `{"name": "cliff"}`."""
    specs = as_specs(given, Source)
    if len(specs) != 1:
        raise InputError(f"this takes one source, not {len(specs)}")
    return specs[0].prototype


def _swept_child(cls: type, name: str, value: Any) -> Any:
    """A sweep of children sweeps their parent, even as a table, or as one item of a list."""
    if not parameters.takes_a_plugin(cls, name):
        return value
    items = value if type(value) is list else [value]
    swept = [_sweep_in(item) for item in items]
    if all(len(specs) < 2 for specs in swept):
        return value
    return [each for item, specs in zip(items, swept, strict=True) for each in specs or [item]]


def _sweep_in(item: Any) -> list[Spec[Learner]]:
    are_specs = isinstance(item, list) and all(isinstance(each, Spec) for each in item)
    with contextlib.suppress(InputError):  # it is no learner, or its parent will say more
        if are_specs or (isinstance(item, Mapping) and "name" in item):
            return as_specs(item, Learner)
    return []


def _checked_label(label: Any) -> str | None:
    if label is not None and not (isinstance(label, str) and label):
        raise InputError(f"a label must be text, not {label!r}")
    return label


def _with_features_as_spec(prototype: _P) -> _P:
    """An instance, or a class's own default, holds them as they were given."""
    if isinstance(prototype, LinearLearner) and prototype.features is not None:
        set_state(prototype, {"features": one_set_of_features(prototype.features)})
    return prototype


def _usable(cls: type[_P]) -> type[_P]:
    """Refuse a class whose parameters rlsim cannot see, and so could not pass to each run."""
    constructor = next(base for base in cls.__mro__ if "__init__" in vars(base))
    if "__attrs_attrs__" not in vars(constructor):
        raise InputError(
            f"{cls.__name__} has its own __init__; mark the class @attrs.define, declare its "
            "parameters as annotated fields, and set up the rest in on_run_start"
        )
    set_by_the_loop = *_SET_BY_THE_LOOP, *["weights"] * issubclass(cls, LinearLearner)
    for name in set_by_the_loop if issubclass(cls, Learner) else ():
        if name in parameters.annotations(cls):
            raise InputError(f"{cls.__name__} cannot have a parameter {name}: the loop sets that")
    return cls


def _spec(cls: type[_P], given: Mapping[str, Any], label: str | None, shown: list[str]) -> Spec[_P]:
    name = registry.name_of(cls)
    for parameter in given:
        if parameter in parameters.annotations(cls):
            continue
        if parameter in inspect.get_annotations(cls):
            raise InputError(f"to take {parameter}, the class {name} must be marked @attrs.define")
        if type(default := vars(cls).get(parameter)) in (bool, int, float, str):
            raise InputError(
                f"to take {parameter}, the class {name} must be marked @attrs.define and give it "
                f"a type, as in {parameter}: {type(default).__name__} = {default!r}"
            )
    clean = parameters.checked(cls, given, name)
    if not issubclass(cls, Source):
        clean = {parameter: own_copy(value) for parameter, value in clean.items()}
    prototype = _with_features_as_spec(parameters.construct(cls, clean, name))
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
    prototype = _with_features_as_spec(prototype)
    shown = {key: value for key, value in parameters.values_of(prototype).items() if key in changed}
    return Spec(prototype, shown, label_for(name, shown), name, copied=True)
