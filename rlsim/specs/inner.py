"""A plugin inside a learner, such as a child or its features, has columns like `inner.alpha`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rlsim.core.errors import InputError
from rlsim.plugin import Learner, Plugin
from rlsim.specs import parameters
from rlsim.specs.identity import describe
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs


def described(spec: Spec[Any]) -> dict[str, Any]:
    """Each plugin among its parameters, in full, however it was given."""
    held = {name: _as_spec(spec, name, value) for name, value in spec.parameters.items()}
    return {name: _in_full(inner) for name, inner in held.items() if inner}


def with_columns(row: Mapping[str, Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """A learner's row of cells, with more after each parameter that is described as a plugin."""
    cells = {}
    for name, cell in row.items():
        cells[name] = cell
        if _is_a_plugin(inner := settings.get(name)):
            cells |= dict(_cells(name, inner))
            if name == "features":  # which are told apart by their cell, if they are given as data
                cells["features.name"] = str(cell).partition("(")[0]
    return cells


def _cells(prefix: str, settings: Any) -> Iterator[tuple[str, Any]]:
    """What is None, or no single value, gets none. `describe` puts such a type in brackets."""
    for name, value in settings.items():
        if _is_a_plugin(value):
            yield from _cells(f"{prefix}.{name}", value)
        elif isinstance(value, int | float) or (isinstance(value, str) and value[:1] != "<"):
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


def _as_spec(owner: Spec[Any], name: str, value: Any) -> Spec[Any] | None:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], Spec):
        value = value[0]  # as rlsim.learner gives it, for a default
    if isinstance(value, Spec):
        return value
    if isinstance(value, str) and not parameters.takes_a_plugin(owner.plugin, name):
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
