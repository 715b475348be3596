"""Attributes and global names, looked up as Python looks them up."""

import enum
import functools
import inspect
import math
import types
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.marking import is_compiled
from rlsim.compiler.translation import buffers, choices, fusion, numbers
from rlsim.compiler.translation.code import Code, is_library
from rlsim.compiler.translation.messages import for_attribute, for_function
from rlsim.compiler.translation.paths import Path, from_object
from rlsim.compiler.translation.replacements import REPLACEMENTS
from rlsim.compiler.translation.slots import Slots
from rlsim.compiler.translation.values import (
    NONE,
    NOT_SET,
    UNSET,
    Array,
    Buffer,
    Choice,
    Conflict,
    Constant,
    Items,
    Method,
    Number,
    Outside,
    Value,
    View,
    described,
    parts,
)


@attrs.frozen
class Assigned:
    """Stands for an attribute among what `Code.written` lists."""

    owner: Path
    name: str


def get_global(code: Code, slots: Slots, function: types.FunctionType, name: str) -> Value:
    if is_library(function):
        return Constant(_global(function, name))
    value = slots.read(from_object(function, name).then(_global, name, name))
    return numbers.checked_set(code, value, NameError, f"name {name!r} is not defined")


def get_attribute(
    code: Code, slots: Slots, owner: Value, name: str, after: type | None = None
) -> Value:
    """It may be unset. With `after`, it is that of `super()` in that class."""
    match owner := numbers.present(code, owner):
        case Constant(held) if isinstance(held, types.ModuleType | type | enum.Enum):
            is_a_constant = held in (math, np) and type(vars(held).get(name)) is float  # as np.inf
            if is_library(code.stack[-1].function) or is_a_constant:
                return Constant(getattr(held, name))
            text = f"{described(owner)}.{name}"
            return slots.read(from_object(held, text).then(_looked_up, name, text))
        case Choice():
            return choices.for_each_option(
                code,
                owner,
                lambda x: fusion.computed(code, get_attribute(code, slots, x, name, after)),
            )
        case Constant(np.ufunc() as ufunc) if (ufunc, name) in REPLACEMENTS:
            return Constant(REPLACEMENTS[ufunc, name])
        case Items(cls, items) if name in getattr(cls, "_fields", ()):
            return items[cls._fields.index(name)]  # type: ignore[attr-defined]
        case Items(cls) if name == "_replace":
            return Method(Constant(REPLACEMENTS["_replace"]), owner)
        case Items(cls) | Outside(cls) if not _is_foreign(cls):
            return _of_object(code, slots, owner, name, after)
    owner = buffers.of(code, owner) or owner
    if isinstance(owner, Number) and owner.dtype is np.random.Generator:
        cls = np.random.Generator
    elif isinstance(owner, Array | Buffer):
        cls = owner.cls if isinstance(owner, Buffer) else np.ndarray
    else:
        raise code.refusal(for_attribute(owner, name))
    if (member := getattr(cls, name, name)) not in REPLACEMENTS:
        raise code.refusal(for_function(member))
    return Method(Constant(member), owner) if callable(member) else code.call(member, owner)


def set_attribute(code: Code, slots: Slots, owner: Value, name: str, value: Value) -> None:
    owner = numbers.present(code, owner)
    if isinstance(owner, Choice):

        def assign(option: Value) -> Value:
            set_attribute(code, slots, option, name, value)
            return NONE

        choices.for_each_option(code, owner, assign)
        return
    if not isinstance(owner, Outside) or owner.path.root or _is_foreign(owner.cls):
        raise code.refusal(
            "only self, and objects of your own classes that it holds, can have their attributes "
            "assigned; keep this on self"
        )
    member, in_class = _member(slots, owner.cls, name)
    if isinstance(member, property):
        code.call(slots.read(in_class.then(getattr, "fset", name)), owner, value)
        return
    if not _is_plain(owner.cls, member, name):
        raise code.refusal(f"assigning {name} runs other code; keep the value under another name")
    path = attribute_path(owner.path, name)
    slots.write(path, value)
    code.written.setdefault(Assigned(owner.path, name), code.places[-1])
    for part in parts(code.inferred.kinds[path]):
        if isinstance(part, Conflict):
            raise code.refusal(
                f"{path} would hold both {part.between}; keep to numbers, flags, strings, "
                "lists, or arrays of one type, and None"
            )
        is_data = isinstance(part, Number) and part.dtype is not np.random.Generator
        if not (is_data or isinstance(part, View | Buffer | Constant)):
            raise code.refusal(f"{described(part)} can be assigned only in on_run_start")


def attribute_path(owner: Path, name: str) -> Path:
    return owner.then(_stored, name, f"{owner}.{name}")


def keeps_its_array(slots: Slots, owner: Value, name: str) -> bool:
    """Whether an array in this attribute, once changed in place, need not be put back."""
    if isinstance(owner, Choice):
        return all(keeps_its_array(slots, option, name) for option in owner.options)
    if not isinstance(owner, Outside):
        return False
    slot = slots.slots.get(attribute_path(owner.path, name))
    return slot is not None and not slot.assigned


def _of_object(
    code: Code, slots: Slots, owner: Items | Outside, name: str, after: type | None
) -> Value:
    if isinstance(owner.cls.__getattribute__, types.FunctionType):
        raise code.refusal(f"{owner.cls.__name__} has a __getattribute__; write properties")
    member, in_class = _member(slots, owner.cls, name, after)
    if isinstance(member, property):
        return code.call(slots.read(in_class.then(getattr, "fget", name)), owner)
    path = owner.path if isinstance(owner, Outside) and not after else None
    text = f"{path}.{name}"
    if path and (stand_in := _stand_in(code, slots, owner.cls, path, name)):
        return stand_in
    is_ours = (
        isinstance(member, functools.cached_property) and member.func.__module__[:6] == "rlsim."
    )
    if path and (is_ours or _is_data(member)):
        value = slots.read(path.then(_stored, name, text))
        if value == NOT_SET and hasattr(owner.cls, "__getattr__"):
            raise code.refusal(f"{text} is computed on demand; assign it in on_run_start")
        return value
    if path and (own := slots.read(path.then(_own, name, text))) != NOT_SET:
        return own
    if isinstance(member, staticmethod | classmethod):
        function = slots.read(in_class.then(getattr, "__func__", name))
        is_static = isinstance(member, staticmethod)
        return function if is_static else Method(function, Constant(owner.cls))
    if isinstance(member, types.FunctionType):
        return Method(slots.read(in_class), owner)
    if not _is_data(member):
        kind = type(member).__name__
        raise code.refusal(
            f"{name} is a {kind}; write a plain method, or assign it in on_run_start"
        )
    return slots.read(in_class)


def _stand_in(code: Code, slots: Slots, cls: type, owner: Path, name: str) -> Value | None:
    """An object with the sparse rows of the matrix in this attribute, if the class names one."""
    find = getattr(cls, "_sparse_forms", {}).get(name)
    is_assigned = attribute_path(owner, name) in code.inferred.kinds
    if find is None or is_assigned or not code.inferred.keeps_rows_sparse:
        return None
    found = slots.read(owner.then(find, name, f"{owner}.{name}"))
    code.has_sparse_rows |= found != NONE
    return None if found == NONE else found


def _member(slots: Slots, cls: type, name: str, after: type | None = None) -> tuple[Any, Path]:
    text = f"{cls.__name__}.{name}"
    path = from_object(cls, text).then(_in_class, (name, after), text)
    slots.read(path.then(_type_of, None, text))  # so that a change of it is noticed
    return slots.subjects.at(path)[0], path


def _is_foreign(cls: type) -> bool:
    """Containers and library objects, whose methods are not rules."""
    package = cls.__module__.partition(".")[0]
    is_a_library = package in ("builtins", "collections", "numpy", "pandas", "random", "scipy")
    return is_a_library and not is_compiled(cls)


def _is_data(member: object) -> bool:
    return isinstance(member, types.MemberDescriptorType) or not hasattr(type(member), "__get__")


def _is_plain(cls: type, member: object, name: str) -> bool:
    """Whether assigning the attribute does no more than validate it and store it."""
    if not _is_data(member):
        return False
    if not inspect.isfunction(cls.__setattr__):
        return True
    if (setters := _setters(cls)) is None:
        return False
    field, setter, *_ = setters.get(name, (None, None))
    usual = _setters(_Validated)["field"][1], attrs.setters.validate
    return field is None or (setter in usual and field.converter is None)


@attrs.define
class _Validated:
    """Shows which setter attrs uses by default."""

    field: int = attrs.field(validator=attrs.validators.ge(0))


def _setters(cls: type) -> Any:
    """By name, each field with its `on_setattr`, its class's included. None unless attrs's own."""
    return inspect.getclosurevars(cls.__setattr__).nonlocals.get("sa_attrs")


def _global(function: Any, name: str) -> Any:
    if name in (free := function.__code__.co_freevars):
        try:
            return (function.__closure__ or ())[free.index(name)].cell_contents
        except ValueError:
            return UNSET
    return function.__globals__.get(name, function.__builtins__.get(name, UNSET))


def _in_class(cls: type, key: tuple[str, type | None]) -> Any:
    name, after = key
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :] if after else cls.__mro__
    for base in bases:
        if name in base.__dict__:
            return base.__dict__[name]
    return UNSET


def _looked_up(owner: object, name: str) -> Any:
    return getattr(owner, name, UNSET)


def _stored(owner: object, name: str) -> Any:
    try:
        return object.__getattribute__(owner, name)
    except AttributeError:
        return UNSET


def _own(owner: object, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name, UNSET)


def _type_of(member: object, _: None) -> type:
    return type(member)
