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
    name: str
    with_default: str
    """Such as `lam=0.8`."""
    choices: str
    """Such as `'first' or 'every'`, if it is one of a few words."""
    text: str
    owner: type
    """The class that declares it."""


def parameters_of(plugin: type) -> list[Parameter]:
    """A class's own parameters, and then those that it inherits. The framework's come last."""
    options = parameters.annotations(plugin)
    described = [
        _described(plugin, field, options[field.alias])
        for field in attrs.fields(plugin)
        if field.init
    ]

    def remoteness(parameter: Parameter) -> int:
        if parameter.owner.__module__.startswith("rlsim."):
            return 2 + plugin.__mro__.index(parameter.owner)
        return 0 if parameter.owner is plugin else 1

    return sorted(described, key=remoteness)


def text_of(plugin: type) -> str:
    """The class's own docstring. An inherited one would describe another plugin."""
    return inspect.cleandoc(plugin.__doc__ or "")


def _with_default(field: "attrs.Attribute[Any]") -> str:
    if field.default is attrs.NOTHING:
        return str(field.alias)
    is_made = isinstance(field.default, attrs.Factory)  # type: ignore[arg-type]
    return f"{field.alias}={'...' if is_made else repr(field.default)}"


def _described(plugin: type, field: "attrs.Attribute[Any]", options: tuple[Any, ...]) -> Parameter:
    owners = [base for base in plugin.__mro__ if field.name in inspect.get_annotations(base)]
    strings = (_strings_beneath_fields(owner).get(field.name) for owner in owners)
    texts = field.metadata.get("help"), next(filter(None, strings), None)
    choices = [
        repr(choice)
        for option in options
        if typing.get_origin(option) is typing.Literal
        for choice in typing.get_args(option)
    ]
    return Parameter(
        name=str(field.alias),
        with_default=_with_default(field),
        choices=" or ".join(choices) if len(choices) > 1 else "",
        text="\n".join(filter(None, texts)),
        owner=owners[0] if owners else plugin,
    )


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
