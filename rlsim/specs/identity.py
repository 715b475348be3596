"""A plugin is its class and its parameters. Labels, seeds and saved settings come from those."""

import collections
import hashlib
import json
import os
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from rlsim.plugin import Plugin
from rlsim.specs import parameters, registry
from rlsim.specs.copying import SCALARS
from rlsim.specs.spec import Spec

LARGEST_SPELT_OUT = 1000


def settings_of(value: Any) -> Any:
    """A plugin or a spec as `{"name": ..., parameter: value}`. Anything else stays as it is."""
    if isinstance(value, Spec):
        value = value.prototype
    if isinstance(value, Plugin):
        return {"name": registry.name_of(type(value)), **parameters.values_of(value)}
    return value


def describe(value: Any) -> Any:
    """A parameter as JSON data. What is large or opaque is given by its type alone."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, SCALARS):
        return value
    value = settings_of(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping) or (
        isinstance(value, pd.Series) and len(value) <= LARGEST_SPELT_OUT
    ):
        return {str(key): describe(item) for key, item in value.items()}
    if isinstance(value, np.ndarray) and value.size <= LARGEST_SPELT_OUT:
        return value.tolist() if value.dtype.kind in "biuf" else describe(value.tolist())
    if isinstance(value, list | tuple | range) and len(value) <= LARGEST_SPELT_OUT:
        return [describe(item) for item in value]
    return f"<{getattr(value, '__name__', type(value).__name__)}>"


def flattened(described: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """A described plugin's parameters, and those of the plugins among them, by their paths."""
    for name, item in described.items():
        if isinstance(item, dict) and "name" in item:
            yield from flattened(item, (*path, name))
        else:
            yield (*path, name), item


def seed_key(spec: Spec[Any]) -> int:
    """A number made from the class and the parameters, the same in every process and folder."""
    given = describe(_without_folders(spec.parameters))
    text = json.dumps([spec.plugin.__name__, given], sort_keys=True)
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:16])


def apart_from(spec: Spec[Any], names: Collection[str]) -> Hashable:
    """Equal for specs that are sure to differ in nothing but these parameters."""
    held = spec.parameters | spec.attributes
    return spec.plugin, *[(name, _exactly(held[name])) for name in held if name not in names]


def label_for(name: str, shown: Mapping[str, Any]) -> str:
    settings = ", ".join(f"{parameter}={short_text(value)}" for parameter, value in shown.items())
    return f"{name}({settings})" if settings else name


def unique_labels(labels: Iterable[str]) -> list[str]:
    used: dict[str, None] = {}
    copies: collections.Counter[str] = collections.Counter()
    for label in labels:
        candidate = label
        while candidate in used:
            copies[label] += 1
            candidate = f"{label} #{copies[label] + 1}"
        used[candidate] = None
    return list(used)


def short_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    if isinstance(value, Spec):
        return value.label
    if isinstance(value, list | tuple) and len(value) <= 4:
        return f"[{', '.join(map(short_text, value))}]"
    text = str(describe(value))
    return text if len(text) <= 60 else f"{text[:57]}..."


def _exactly(value: object) -> Hashable:
    if isinstance(value, SCALARS):
        return repr(value)
    if isinstance(value, Mapping) and all(isinstance(v, int | float) for v in value.values()):
        return tuple(value.items())
    return id(value)


def _without_folders(value: Any, key: object = None) -> Any:
    """Parameters with no trace of where their files are kept."""
    value = settings_of(value)
    if isinstance(value, Mapping):
        return {name: _without_folders(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple) and len(value) <= LARGEST_SPELT_OUT:
        return [_without_folders(item, key) for item in value]
    if isinstance(value, os.PathLike) or (isinstance(value, str) and key == "path"):
        return "<file>"
    in_file = isinstance(value, str) and registry.split_file_name(value)
    return in_file[1] if in_file else value
