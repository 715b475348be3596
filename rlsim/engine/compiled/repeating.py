"""Proves that a user's compiled class starts every run alike, and finds what others could change.

Whatever cannot be proved is set up for each run, and keeps in step with the other plugins.
"""

import collections
import enum
import inspect
import numbers
import types
from collections.abc import Iterable, Sequence
from typing import Any

import attrs
import numpy as np

from rlsim.compiler.program import Program, program_for
from rlsim.compiler.reads import is_followed
from rlsim.compiler.translation.attributes import Assigned
from rlsim.compiler.translation.code import NeedsPython, Refusal
from rlsim.compiler.translation.paths import BESIDE, SELF, Path, Subjects
from rlsim.compiler.translation.values import UNSET
from rlsim.engine import hooks
from rlsim.engine.compiled import rules
from rlsim.events import Run
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs import registry
from rlsim.specs.copying import SCALARS, state_of
from rlsim.specs.spec import Spec

_RUN_BY_PYTHON = (
    *("__new__", "__init__", "__attrs_pre_init__", "__attrs_post_init__", "__del__"),
    *("__setattr__", "__getattr__", "scored_states", "new_schedule"),
    *("values", "weights", "features", "q", "available", "gamma", "rng"),
)
"""What a set-up calls beside `on_run_start`, or assigns, and so would call as a property."""
_CHANGEABLE = np.ndarray, list, collections.deque
_READ_BY_THE_LOOP = {field.name for field in attrs.fields(LinearLearner)}


@attrs.frozen
class SetUp:
    """What a class's `on_run_start` reads."""

    reads_features: bool
    shared: list[Any]
    """The things among that which other code can reach."""


def proved_set_up(
    specs: Sequence[Spec[Learner]], instances: Sequence[Any], runs: Sequence[Run]
) -> SetUp | None:
    """None if it may differ between runs or have an effect. The instances have yet to start."""
    cls, held = specs[0].plugin, [_own_parameters(spec) for spec in specs]
    if not (_is_made_plainly(cls) and all(_is_plain_data(each) for each in held)):
        return None
    starting = hooks.subscriptions([cls])["on_run_start"]
    rule = rules.rule_for(rules.start, cls)
    paths: list[Path] = []
    shared = []
    # Floats are never taken as constants, so one translation serves the settings of a sweep.
    unlike = {
        tuple(id(x) for x in (runs[turn], *each) if not isinstance(x, float)): turn
        for turn, each in enumerate(held)
    }
    for turn in unlike.values() if starting else ():
        run = runs[turn]
        run.n_states, run.n_values  # noqa: B018 (the translator reads only what is cached already)
        subjects, prototype = Subjects([instances[turn]], run), specs[turn].prototype
        try:
            program = program_for(rule, subjects, 1, True)
        except (Refusal, NeedsPython):
            return None
        if any(isinstance(each, Assigned) and each.owner != SELF for each in program.written):
            return None
        written = (origin for origin in program.written if isinstance(origin, Path))
        if _shared_among(written, subjects, prototype):
            return None
        paths += program.seen
        shared += shared_by(program, subjects, prototype)
    names = {key for path in paths for _, key in path.steps if isinstance(key, str)}
    return None if names & {"index", "rng"} else SetUp("features" in names, shared)


def shared_by(program: Program, subjects: Subjects, prototype: Learner) -> list[Any]:
    """The globals, helpers, class attributes and shared defaults that a translation reads."""
    return _shared_among(program.seen, subjects, prototype)


def _shared_among(paths: Iterable[Path], subjects: Subjects, prototype: Learner) -> list[Any]:
    shared, own = [], state_of(subjects[0])
    for path in paths:
        found = subjects.at(path)[0]
        if found is UNSET or not path.steps:
            continue
        if path.steps[:1] == BESIDE.steps:  # a run's arrays are its problem's, which all runs share
            is_shared = isinstance(subjects.beside, Run) and isinstance(found, _CHANGEABLE)
        elif path.root is not None:
            is_shared = _may_be_replaced(path, found)
        elif (name := path.steps[0][1]) in own:
            is_shared = (
                isinstance(found, _CHANGEABLE) and found is Subjects([prototype]).at(path)[0]
            )
        else:
            owner = next((base for base in type(prototype).__mro__ if name in vars(base)), None)
            is_shared = owner is not None and not registry.is_built_in(owner.__module__)
        shared += [found] * is_shared
    return shared


def _may_be_replaced(path: Path, found: Any) -> bool:
    """A class's methods are bound once, as its hooks are, and libraries are taken as they stand."""
    assert path.root is not None
    root = path.root.value
    module = root.__name__ if inspect.ismodule(root) else getattr(root, "__module__", None)
    if _is_library(module) or isinstance(found, types.ModuleType | type | types.CodeType):
        return False
    if callable(found):
        is_method = isinstance(root, type) and isinstance(path.steps[0][1], tuple)
        return not (is_method or _is_library(getattr(found, "__module__", "numpy")))
    return found is not None or path.steps[-1][1] not in ("fset", "fget")


def _is_library(module: str | None) -> bool:
    return module is not None and (registry.is_built_in(module) or not is_followed(module))


def _own_parameters(spec: Spec[Learner]) -> list[Any]:
    held = spec.parameters | spec.attributes
    return [value for name, value in held.items() if name not in _READ_BY_THE_LOOP]


def _is_plain_data(value: Any) -> bool:
    """Copying it runs none of the user's code."""
    if type(value) in (list, tuple):
        return all(map(_is_plain_data, value))
    if type(value) is np.ndarray:
        return bool(value.dtype != object)
    return isinstance(value, (*SCALARS, numbers.Number, np.generic, enum.Enum, types.FunctionType))


def _is_made_plainly(cls: type) -> bool:
    own = [vars(base) for base in cls.__mro__[:-1] if not registry.is_built_in(base.__module__)]
    members = [each[name] for each in own for name in _RUN_BY_PYTHON if name in each]
    fields = attrs.fields(cls)
    callbacks = [each for f in fields for each in (f.validator, f.converter, f.on_setattr)]
    factories = [f.default.factory for f in fields if hasattr(f.default, "factory")]
    has_only_slots = all(
        isinstance(each, types.MemberDescriptorType) or _is_pure(each) for each in members
    )
    return has_only_slots and all(map(_is_pure, [*callbacks, *factories]))


def _is_pure(code: Any) -> bool:
    """Whether calling it runs only attrs's code, rlsim's, and Python's own types and operators."""
    if isinstance(code, list | tuple):
        return all(map(_is_pure, code))
    if attrs.has(type(code)) and type(code).__module__.startswith("attr."):  # it may hold others
        return _is_pure(attrs.astuple(code, recurse=False))
    if isinstance(code, types.FunctionType):
        home = code.__globals__.get("__name__", "")
        if home.startswith("attr."):  # which may wrap the user's
            wrapped = [cell.cell_contents for cell in code.__closure__ or ()]
            return _is_pure([each for each in wrapped if not isinstance(each, type)])
        return registry.is_built_in(home) or code.__code__.co_filename.startswith("<attrs ")
    if callable(code) or hasattr(code, "__get__"):
        return getattr(code, "__module__", None) in ("builtins", "_operator") and callable(code)
    return True
