"""Translates a call, by putting the function's body in its place."""

import contextlib
import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import attrs
from numba.extending import is_jitted

from rlsim.compiler import source
from rlsim.compiler.reads import is_followed
from rlsim.compiler.translation import choices, fusion, numbers, sparse
from rlsim.compiler.translation.code import AlreadyRefused, Code, Place, is_library
from rlsim.compiler.translation.messages import for_arguments, for_function, remedy
from rlsim.compiler.translation.paths import Path, from_object
from rlsim.compiler.translation.replacements import REPLACEMENTS, Primitive
from rlsim.compiler.translation.slots import Slots
from rlsim.compiler.translation.statements import Statements
from rlsim.compiler.translation.values import (
    REFUSED,
    Choice,
    Constant,
    Items,
    Method,
    Sparse,
    Value,
    described,
)

_DEEPEST = 8
"""Calls of one function inside itself."""


def call(code: Code, slots: Slots, callee: Any, /, *given: Value, **named: Value) -> Value:
    """`callee` is a value, or a function itself."""
    if isinstance(callee, Value):
        callee = numbers.present(code, callee)
        if isinstance(callee, Choice):
            return choices.call(code, callee, *given, **named)
        if isinstance(callee, Method):
            return call(code, slots, callee.function, callee.owner, *given, **named)
        if not isinstance(callee, Constant):
            raise code.refusal(remedy(callee) or f"{described(callee)} cannot be called")
        callee = callee.value
    function = REPLACEMENTS.get(callee, callee.py_func if is_jitted(callee) else callee)
    is_a_tuple = isinstance(function, type) and hasattr(function, "_fields")
    rests_on_a_refusal = any(each is REFUSED for each in (*given, *named.values()))
    if rests_on_a_refusal and (callee in REPLACEMENTS or is_a_tuple):
        raise AlreadyRefused
    if callee in REPLACEMENTS and any(isinstance(each, Sparse) for each in given):
        if not named and (value := sparse.applied(code, callee, *given)):
            return value
        given = tuple(sparse.whole(code, each) for each in given)
    if isinstance(function, Primitive):
        _bound(code, function.emit, (code, *given), named)
        return function.emit(code, *given, **named)
    if is_a_tuple:
        defaults = {k: Constant(v) for k, v in getattr(function, "_field_defaults", {}).items()}
        fields = {**defaults, **_bound(code, function, given, named)}
        return Items(function, tuple(fusion.computed(code, fields[k]) for k in function._fields))
    if not (isinstance(function, types.FunctionType) and _is_translated(function)):
        raise code.refusal(for_function(function))
    return _inlined(code, slots, function, _bound(code, function, given, named))


def _inlined(code: Code, slots: Slots, function: types.FunctionType, given: Any) -> Value:
    path, names = from_object(function, function.__name__), dict[str, Value]()
    calls = sum(place.function is function and place.node is None for place in code.stack)
    if calls > _DEEPEST:
        raise code.refusal(f"{function.__name__} calls itself; write a loop")
    code.stack.append(Place(function, None))
    if (tree := _tree(function)) is None:
        raise code.refusal(
            "its source text is not at hand, or has changed since Python read it; define it in "
            "a file or in a notebook's cell without %%time, or importlib.reload its module"
        )
    if function.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_VARKEYWORDS):
        raise code.refusal("write a plain function, with no yield and no ** among its parameters")
    if not is_library(function):
        slots.read(path.then(getattr, "__code__", path.name))  # a reloader may replace it
    for name, parameter in _signature(function).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            names[name] = Items(tuple, tuple(fusion.computed(code, x) for x in given.get(name, ())))
        elif name in given:
            names[name] = (
                given[name] if is_library(function) else fusion.computed(code, given[name])
            )
        elif is_library(function):
            names[name] = Constant(parameter.default)
        else:
            names[name] = slots.read(_default(function, name))
    value = Statements(code, slots, function, names).returned(tree)
    place = code.stack.pop()
    code.latest = code.latest if is_library(function) else place
    return value


def _bound(code: Code, function: Any, given: Any, named: dict[str, Value]) -> dict[str, Any]:
    try:
        return dict(_signature(function).bind(*given, **named).arguments)
    except TypeError as error:
        raise code.refusal(for_arguments(error)) from None


def _is_translated(function: types.FunctionType) -> bool:
    package = (function.__module__ or "").partition(".")[0]
    return is_followed(function.__module__) and package not in ("scipy", "pandas")


def _cached_for_library(compute: Callable[[Any], Any]) -> Callable[[Any], Any]:
    cached = functools.cache(compute)

    def get(function: Any) -> Any:
        with contextlib.suppress(AttributeError):
            if is_library(function):
                return cached(function)
        return compute(function)

    return get


_tree = _cached_for_library(source.tree_of)
_signature = _cached_for_library(functools.partial(inspect.signature, follow_wrapped=False))


def _default(function: types.FunctionType, name: str) -> Path:
    path, code = from_object(function, name), function.__code__
    position = code.co_varnames.index(name) - code.co_argcount
    holder, key = ("__defaults__", position) if position < 0 else ("__kwdefaults__", name)
    return attrs.evolve(path.then(getattr, holder, name).item(key), name=name)
