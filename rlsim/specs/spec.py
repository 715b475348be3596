"""Specs: a plugin class and its parameters, from which each run builds a new instance."""

import functools
from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

import attrs

from rlsim.plugin import Plugin
from rlsim.specs import parameters, registry
from rlsim.specs.copying import own_copy, state_of

_P = TypeVar("_P", bound=Plugin)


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

    def build(self) -> _P:
        """A new instance that shares nothing mutable with the caller or with another run."""
        if self.copied:
            return cast(_P, own_copy(self.prototype))
        return self.plugin(**{name: own_copy(value) for name, value in self.given.items()})

    def __deepcopy__(self, memo: object) -> "Spec[_P]":
        return self

    def __repr__(self) -> str:
        return f"<{self.label}>"
