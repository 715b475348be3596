"""A plugin inside a learner, such as a child or its features, has columns like `inner.alpha`."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlsim.core.errors import InputError
from rlsim.plugin import Learner, Plugin
from rlsim.specs import parameters, registry
from rlsim.specs.identity import describe
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs


def described(spec: Spec[Any]) -> dict[str, Any]:
    """Each plugin among its parameters, in full, however it was given."""
    held = {name: _as_spec(spec.plugin, name, value) for name, value in spec.parameters.items()}
    return {name: _in_full(inner) for name, inner in held.items() if inner}


def of_saved(settings: Mapping[str, Any], row: Mapping[str, Any]) -> dict[str, Any]:
    """As near to `described` as can be had from a folder that was saved without these columns."""
    held = {
        name: _without_initial(value) if "initial" not in str(row.get(name)) else value
        for name, value in settings.items()
    }
    with contextlib.suppress(InputError):  # its class is not installed
        owner = registry.find(settings["name"], Learner)
        for name, value in settings.items():
            is_a_name = isinstance(value, str) and not registry.split_file_name(value)
            if is_a_name and (inner := _as_spec(owner, name, value)):
                held[name] = _in_full(inner)
    return held


def _without_initial(described: Any) -> Any:
    if not _is_a_plugin(described):
        return described
    return {name: _without_initial(each) for name, each in described.items() if name != "initial"}


def with_columns(row: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A learner's row of cells, with more after each parameter that is described as a plugin."""
    cells = {}
    for name, cell in row.items():
        cells[name] = cell
        inner: Any = settings.get(name)
        if _is_a_plugin(inner):
            cells |= dict(_cells(name, inner))
            if name == "features" and not str(cell).startswith(f"{inner['name']}("):
                cells["features.name"] = cell  # which tells apart those that are given as data
    return cells


def _cells(prefix: str, settings: Any) -> Iterator[tuple[str, Any]]:
    """What is no single value gets none. `describe` puts such a type in brackets."""
    for name, value in settings.items():
        if _is_a_plugin(value):
            yield from _cells(f"{prefix}.{name}", value)
        elif isinstance(value, int | float | None) or (isinstance(value, str) and value[:1] != "<"):
            yield f"{prefix}.{name}", value


def independent(names: Iterable[str], used: Iterable[str | None] = ()) -> list[str]:
    """Of these columns, a plugin's own or its parameters', and never both.

    Its own says all that the others do, so they stand in its place only if one of them is `used`.
    """
    opened = {name.partition(".")[0] for name in used if name and "." in name}
    return [name for name in names if (name.partition(".")[0] in opened) == ("." in name)]


def _in_full(spec: Spec[Any]) -> dict[str, Any]:
    settings: dict[str, Any] = describe(spec) | {"name": spec.group}
    if "initial" not in spec.given:  # a child then takes its parent's
        settings.pop("initial", None)
    return settings | described(spec)


def _as_spec(owner: type, name: str, value: Any) -> Spec[Any] | None:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Spec):
        value = value[0]  # as rlsim.learner gives it, for a default
    if isinstance(value, Spec):
        return value
    if isinstance(value, str) and not parameters.takes_a_plugin(owner, name):
        return None
    if not (_is_a_plugin(value) or isinstance(value, str | type | Plugin)):
        return None
    try:
        specs = as_specs(value, Learner)
    except InputError:  # it is no learner, or else its parent will say what is wrong with it
        return None
    return specs[0] if len(specs) == 1 else None


def _is_a_plugin(described: Any) -> bool:
    return isinstance(described, Mapping) and "name" in described
