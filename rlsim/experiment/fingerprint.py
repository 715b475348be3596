"""Digests of an experiment's data, saved beside its runs. Its code is judged by replay."""

import hashlib
import types
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import sparse

from rlsim.compiler.digest import Digest
from rlsim.experiment.definition import Experiment
from rlsim.specs.identity import LARGEST_SPELT_OUT, settings_of
from rlsim.specs.spec import Spec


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
    return {f"data of {place}": digest.of(held).hex()[:16] for place, held in data.items() if held}


def _is_array(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return len(value) > LARGEST_SPELT_OUT
    return isinstance(value, np.ndarray | pd.DataFrame | pd.Series) or sparse.issparse(value)


def _arrays(value: Any) -> Iterator[Any]:
    value = settings_of(value)
    if _is_array(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _arrays(item)


class _Data(Digest):
    """Takes tables by their cells and files by their bytes, however and wherever they are kept."""

    def parts(self, value: Any) -> Iterable[Any]:
        if isinstance(value, type | types.FunctionType):  # the replay judges code
            return []
        if isinstance(value, Path) and value.is_file():
            with value.open("rb") as file:
                return [hashlib.file_digest(file, "sha256").digest()]
        if isinstance(value, pd.Series):
            return [value.index.to_numpy(), value.to_numpy()]
        if isinstance(value, pd.DataFrame):
            return [value.index.to_numpy(), [(name, c.to_numpy()) for name, c in value.items()]]
        if sparse.issparse(value):
            matrix = cast(Any, value).tocoo(copy=True)
            matrix.sum_duplicates()
            return [matrix.shape, np.array(matrix.coords, np.int64), matrix.data]
        return super().parts(value)
