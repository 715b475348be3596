"""Digests of plugins. They tell one from another and notice edits; only a replay judges code."""

import dis
import functools
import hashlib
import os
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import attrs
import numpy as np
import pandas as pd
from numba.extending import is_jitted
from scipy import sparse

from rlsim.compiler import reads
from rlsim.compiler.digest import Digest
from rlsim.core.states import States
from rlsim.experiment import descriptions
from rlsim.experiment.definition import Experiment
from rlsim.plugin import Plugin
from rlsim.specs import registry
from rlsim.specs.copying import SCALARS
from rlsim.specs.identity import LARGEST_SPELT_OUT, settings_of
from rlsim.specs.spec import Spec
from rlsim.storage.manifest import Identity
from rlsim.workers import own_code

NOTHING = ""
"""In place of a digest, for a plugin that holds nothing beside its plain settings."""
_ASSIGNING = ("STORE_GLOBAL", "STORE_ATTR", "STORE_DEREF")
_RUN_BY_PYTHON = ("__attrs_post_init__", "__call__", "__getitem__")


def identities(experiment: Experiment) -> dict[str, list[Identity]]:
    """Those of the experiment's plugins by kind, with their places for ids."""
    data, held = _Data(), _Held()
    classes = {spec.plugin for spec in experiment.specs}
    code = {cls: _of_class(cls) for cls in classes}

    def identity(place: int, spec: Spec[Any], source_data: Iterable[Any] = ()) -> Identity:
        given = {k: v for k, v in spec.parameters.items() if not _is_plain(v, k)}
        arrays = list(source_data) or list(_arrays(given))
        named = [*_named(given, files=not source_data), *spec.attributes.items()]
        digests = _of_data(data, arrays), code[spec.plugin], _text(held, named)
        return Identity(place, spec.group, *digests)

    problems = [plan.run.problem for plan in experiment.plans]
    sources = [
        attrs.evolve(identity(0, spec, problem.data), resampled=problem.resampled)
        for spec, problem in zip(experiment.sources, problems, strict=True)
    ]

    def of_question(plan: int, number: int) -> str | None:
        asked = experiment.plans[plan].questions
        return _of_data(held, [asked[number].data]) if asked else None

    return {
        "sources": [
            attrs.evolve(sources[plan], id=row, question=of_question(plan, number))
            for row, (plan, number) in enumerate(experiment.places)
        ],
        "learners": [identity(*each) for each in enumerate(experiment.learners)],
        "recorders": [
            attrs.evolve(
                identity(i, spec),
                compares_learners=spec.prototype.compares_learners,
                metrics=descriptions.of([spec], experiment.plans[0].runs[0]),
            )
            for i, spec in enumerate(experiment.recorders)
        ],
    }


def of_policies(experiment: Experiment) -> str:
    options = experiment.options
    return _of_data(_Data(), list(_arrays([options.policy, options.behaviour])))


def differ(now: str | None, saved: str | None) -> bool:
    """Whether two digests of data are sure to be of other data. Another version's cannot tell."""
    versions = {each.rpartition(" ")[0] for each in (now, saved) if each}
    return bool(now and saved) and len(versions) == 1 and now != saved


def _of_class(cls: type) -> str:
    scout = _Code(cls.__module__, set())
    scout.of(cls)
    return _text(_Code(cls.__module__, scout.assigned), [registry.version_of("rlsim"), cls])


def _of_data(digest: Digest, arrays: list[Any]) -> str:
    return f"{registry.version_of('rlsim')} {_text(digest, arrays)}" if arrays else NOTHING


def _text(digest: Digest, values: list[Any]) -> str:
    return digest.of(values).hex()[:16] if values else NOTHING


def _is_plain(value: Any, key: object) -> bool:
    return isinstance(value, SCALARS) and not (
        isinstance(value, str) and (key == "path" or registry.split_file_name(value))
    )


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return len(value) > LARGEST_SPELT_OUT
    return isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value)


def _leaves(value: Any, key: object = None) -> Iterator[tuple[object, Any]]:
    """What parameters hold at any depth, by name. The user's plugins add their class."""
    if isinstance(value, Spec | Plugin):
        plugin = value.plugin if isinstance(value, Spec) else type(value)
        if not registry.is_built_in(plugin.__module__):
            yield key, plugin
    value = settings_of(value)
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from _leaves(item, name)
    elif isinstance(value, list | tuple) and not _is_array(value):
        for item in value:
            yield from _leaves(item, key)
    else:
        yield key, value


def _arrays(value: Any) -> Iterator[Any]:
    return (leaf for _, leaf in _leaves(value) if _is_array(leaf))


def _named(value: Any, files: bool) -> Iterator[Any]:
    """All that is not plain, with a file in place of its name."""
    for key, leaf in _leaves(value):
        if _is_plain(leaf, key):
            continue
        if isinstance(leaf, str) and (in_file := registry.split_file_name(leaf)):
            yield in_file[0]
        elif not isinstance(leaf, str | os.PathLike):
            yield leaf
        elif files:
            yield Path(leaf)


class _Data(Digest):
    """Takes tables by their cells and files by their bytes, however and wherever they are kept."""

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, type | types.FunctionType):
            return []
        if isinstance(value, Path) and value.is_file():
            with value.open("rb") as file:
                return [hashlib.file_digest(file, "sha256").digest()]
        if isinstance(value, States) and value.box is None:  # as they were before they had a box
            return [States, value.labels, value.parts, value.actions]
        if isinstance(value, pd.Series):
            return [value.index.to_numpy(), value.to_numpy()]
        if isinstance(value, pd.DataFrame):
            return [value.index.to_numpy(), [(name, c.to_numpy()) for name, c in value.items()]]
        if sparse.issparse(value):
            matrix = cast(Any, value).tocoo(copy=True)
            matrix.sum_duplicates()
            return [matrix.shape, np.array(matrix.coords, np.int64), matrix.data]
        return super().parts(value)


class _Held(_Data):
    """Follows the user's own functions and classes too, whatever they are called."""

    def __init__(self, module: str = "") -> None:
        super().__init__()
        self._package = module.partition(".")[0]

    def parts(self, value: Any) -> Iterable[Any]:
        if is_jitted(value):
            return [value.py_func]
        if isinstance(value, property | functools.cached_property | staticmethod | classmethod):
            return [getattr(value, name, None) for name in ("fget", "fset", "func", "__func__")]
        if isinstance(value, types.CodeType):
            return [value.co_code, value.co_consts, value.co_names]
        if isinstance(value, types.ModuleType):
            return [value.__name__]
        if not isinstance(value, type | types.FunctionType):
            return super().parts(value)
        if not self._is_own(value.__module__):
            return [value.__name__]
        if isinstance(value, types.FunctionType):
            *own, read = reads.function_parts(value)
            return [*own, *(each for name, each in read if self.follows(name, each))]
        members = [(k, v) for k, v in vars(value).items() if k[0] != "_" or _may_matter(k)]
        return [value.__bases__, *(each for each in members if self.follows(*each))]

    def follows(self, name: str, value: Any) -> bool:
        return True

    def _is_own(self, module: str | None) -> bool:
        if module is None or registry.is_built_in(module):
            return False
        return module.partition(".")[0] == self._package or own_code.is_own(sys.modules.get(module))


class _Code(_Held):
    """Leaves out what a plugin may change as it runs: lists and the like, and `assigned` names."""

    def __init__(self, module: str, assigned: set[str]) -> None:
        super().__init__(module)
        self.assigned = assigned

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, types.CodeType):
            steps = dis.get_instructions(value)
            self.assigned.update(each.argval for each in steps if each.opname in _ASSIGNING)
        return super().parts(value)

    def follows(self, name: str, value: Any) -> bool:
        if isinstance(value, tuple):
            return all(self.follows(name, each) for each in value)
        is_method = isinstance(value, property | functools.cached_property | classmethod)
        is_code = isinstance(value, type | types.FunctionType | staticmethod) or is_jitted(value)
        return is_method or is_code or (isinstance(value, SCALARS) and name not in self.assigned)


def _may_matter(name: str) -> bool:
    return not name.startswith(("__", "_abc_", "_rlsim")) or name in _RUN_BY_PYTHON
