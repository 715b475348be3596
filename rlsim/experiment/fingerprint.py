"""Digests of an experiment's parts, saved beside its runs.

A digest of data is complete, so it settles whether the data changed. One of code never can be. It
decides how many runs are replayed, and stands in for a replay only where nothing repeats.
"""

import contextlib
import hashlib
import importlib.util
import os
import random
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from rlsim import parameters, registry
from rlsim.errors import InputError
from rlsim.experiment import own_code
from rlsim.experiment.definition import Experiment
from rlsim.kernels.digest import Digest, Opaque
from rlsim.loop import Plan
from rlsim.plugin import Plugin
from rlsim.specs import LARGEST_SPELT_OUT, Spec

GENERATORS = (np.random.Generator, np.random.RandomState, random.Random)

_LARGEST_FILE_READ = 1 << 24


def plugins(experiment: Experiment) -> dict[str, Spec[Any]]:
    """Each plugin by its place in the experiment, such as "learner 0"."""
    groups: list[Any] = [experiment.sources, experiment.learners, experiment.recorders]
    return {f"{spec.plugin.kind} {i}": spec for group in groups for i, spec in enumerate(group)}


def of_data(experiment: Experiment) -> dict[str, str]:
    """For each plugin that has any, and for the policies: what the settings do not spell out."""
    options = experiment.options
    data = {place: list(_arrays(spec)) for place, spec in plugins(experiment).items()}
    for i, plan in enumerate(experiment.plans):
        if plan.run.problem.data:
            data[f"source {i}"] = list(plan.run.problem.data)
    data["policies"] = list(_arrays([options.policy, options.behaviour]))
    digest = _Data()
    return {f"data of {place}": digest.text(held) for place, held in data.items() if held}


def of_code(experiment: Experiment) -> dict[str, str]:
    """For each plugin: its class, its parameters, and the user's code and values behind them."""
    digest, options = _Code(experiment.specs), experiment.options
    twins = {seat.spec.plugin: seat.twin for seat in experiment.plans[0].lineup.seats}
    digests = {}
    for place, spec in plugins(experiment).items():
        given = {name: value for name, value in spec.parameters.items() if not _is_array(value)}
        acting = (options.policy, options.behaviour) if spec.plugin.kind == "source" else ()
        digests[f"code of {place}"] = digest.text(
            [spec.plugin, twins.get(spec.plugin), given, acting]
        )
    return digests


def of_classes(experiment: Experiment) -> str:
    classes = list(dict.fromkeys(spec.plugin for spec in experiment.specs))
    return _Code(experiment.specs).text(classes)


def of_plan(plan: Plan) -> str:
    """The code that a run calls, to compare with a worker's."""
    problem = plan.run.problem
    specs: list[Spec[Any]] = [*plan.lineup.specs, *plan.recorders]
    stream = None if problem.releases_gil or problem.size else problem.stream
    return _Code(specs).text([stream, specs, [seat.twin for seat in plan.lineup.seats]])


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return len(value) > LARGEST_SPELT_OUT
    return isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value)


def _arrays(value: Any) -> Iterator[Any]:
    if isinstance(value, Spec):
        value = value.prototype
    if isinstance(value, Plugin):
        value = parameters.values_of(value)
    if _is_array(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(item)


class _Contents(Digest):
    """Takes tables by their cells, however they are stored, and passes over what is opaque."""

    def text(self, value: Any) -> str:
        return self.of(value).hex()[:16]

    def of(self, value: Any) -> bytes:
        try:
            return super().of(value)
        except Opaque:
            return b"opaque"

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, pd.Series):
            return [value.index.to_numpy(), value.to_numpy()]
        if isinstance(value, pd.DataFrame):
            return [value.index.to_numpy(), [(name, c.to_numpy()) for name, c in value.items()]]
        if sparse.issparse(value):
            matrix = cast(Any, value).tocoo(copy=True)
            matrix.sum_duplicates()
            return [matrix.shape, np.array(matrix.coords, np.int64), matrix.data]
        return super().parts(value)


class _Data(_Contents):
    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, type | types.FunctionType):  # the replay judges code
            return []
        if isinstance(value, Path) and value.is_file():
            return [_file_digest(value)]
        return super().parts(value)


class _Code(_Contents):
    def __init__(self, specs: Iterable[Spec[Any]]) -> None:
        super().__init__()
        homes = {spec.plugin.__module__.partition(".")[0] for spec in specs}
        self._packages = {home for home in homes if not own_code.is_built_in(home)}

    def follows(self, module: str) -> bool:
        return module.partition(".")[0] in self._packages or own_code.is_own(module)

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, Spec):
            return [value.prototype]
        if isinstance(value, GENERATORS):  # their state moves on with every draw
            return [type(value)]
        if isinstance(value, np.memmap):  # it may be far too large to read
            return [value.shape, value.filename]
        if isinstance(value, str | Path) and (named := _named_by(str(value))) is not None:
            return [named]
        if isinstance(value, types.ModuleType) and self.follows(value.__name__):
            return [(name, each) for name, each in sorted(vars(value).items()) if name[:2] != "__"]
        if isinstance(value, types.FunctionType) and self.follows(value.__module__ or ""):
            return [*super().parts(value), *map(_imported, own_code.imported_inside(value))]
        return super().parts(value)


def _named_by(text: str) -> Any:
    """The file, plugin or environment variable that some text names, if any."""
    with contextlib.suppress(OSError, ValueError, InputError):
        if registry.split_file_name(text):
            return registry.find(text, Plugin)
        if (path := Path(text)).is_file():
            size = path.stat().st_size
            return size if size > _LARGEST_FILE_READ else _file_digest(path)
        if len(text) > 1 and text in os.environ:
            return f"{text}={os.environ[text]}".encode()
    return None


def _imported(package: str) -> Any:
    if package in sys.modules:
        return sys.modules[package] if own_code.is_own(package) else None
    spec = importlib.util.find_spec(package)
    if spec and spec.has_location and spec.origin and not own_code.is_installed(spec.origin):
        return Path(spec.origin)
    return None


def _file_digest(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
