"""What a plugin's class says of its parameters, for `rlsim list` and the manual's reference."""

import ast
import functools
import inspect
import itertools
import textwrap
import typing
from typing import Any

import attrs

from rlsim.specs import parameters


@attrs.frozen
class Parameter:
    plugin: type
    field: "attrs.Attribute[Any]"

    @property
    def name(self) -> str:
        return str(self.field.alias)

    @property
    def with_default(self) -> str:
        """Such as `lam=0.8`."""
        default = self.field.default
        if default is attrs.NOTHING:
            return self.name
        is_made = isinstance(default, attrs.Factory)  # type: ignore[arg-type]
        return f"{self.name}={'...' if is_made else repr(default)}"

    @property
    def choices(self) -> str:
        """Such as `'first' or 'every'`, if it is one of a few words."""
        choices = [
            repr(choice)
            for option in parameters.annotations(self.plugin)[self.name]
            if typing.get_origin(option) is typing.Literal
            for choice in typing.get_args(option)
        ]
        return " or ".join(choices) if len(choices) > 1 else ""

    @property
    def text(self) -> str:
        """Its flag's help, and the nearest string that stands beneath it."""
        strings = (_strings_beneath_fields(each).get(self.field.name) for each in self._owners)
        texts = self.field.metadata.get("help"), next(filter(None, strings), None)
        return "\n".join(filter(None, texts))

    @property
    def owner(self) -> type:
        """The nearest class that declares it."""
        return next(iter(self._owners), self.plugin)

    @property
    def _owners(self) -> list[type]:
        bases = self.plugin.__mro__
        return [base for base in bases if self.field.name in inspect.get_annotations(base)]


def parameters_of(plugin: type) -> list[Parameter]:
    """A class's own parameters, and then those that it inherits. The framework's come last."""

    def remoteness(parameter: Parameter) -> int:
        if parameter.owner.__module__.startswith("rlsim."):
            return 2 + plugin.__mro__.index(parameter.owner)
        return 0 if parameter.owner is plugin else 1

    taken = [Parameter(plugin, field) for field in attrs.fields(plugin) if field.init]
    return sorted(taken, key=remoteness)


def text_of(plugin: type) -> str:
    """The class's own docstring. An inherited one would describe another plugin."""
    return inspect.cleandoc(plugin.__doc__ or "")


@functools.cache
def _strings_beneath_fields(owner: type) -> dict[str, str]:
    """Python does not keep these, so they are read from the source."""
    try:
        source = inspect.getsource(owner)
    except (OSError, TypeError):
        return {}
    # A class that is nested is indented, and its strings may not be.
    tree = ast.parse(f"if True:\n{textwrap.indent(source, ' ')}")
    definition = next(node for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    strings = {}
    for pair in itertools.pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                strings[name] = inspect.cleandoc(text)
    return strings
