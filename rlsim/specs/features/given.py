"""Whatever users give as features, as specs of `Features` plugins with short names."""

import functools
import hashlib
import pickle
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from rlsim.core.arrays import Floats, read_only
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.states import States
from rlsim.plugin import Features, Plugin
from rlsim.specs.copying import own_copy, state_of
from rlsim.specs.identity import short_text
from rlsim.specs.spec import Spec

_TABLES = np.ndarray, pd.DataFrame, pd.Series


@attrs.define(slots=False, kw_only=True)
class Given(Features):
    """An array, a DataFrame or a function of the label, in the form of a plugin."""

    data: Any

    def matrix(self, states: States) -> Any:
        return self.data

    def prepare(self, states: States) -> None:
        first = self.data(read_only(states.vectors)[0])
        self.names = list(first.keys()) if isinstance(first, Mapping | pd.Series) else None

    def encode(self, observation: Floats) -> Any:
        given = self.data(observation)
        if self.names is None:
            return given
        if not (hasattr(given, "keys") and set(given.keys()) == set(self.names)):
            raise InputError("among continuous states, every observation must get the same names")
        return [given[name] for name in self.names]

    def feature_names(self) -> list[Any] | None:
        return self.names


def is_data(given: Any) -> bool:
    """Whether it is one set of features in itself, and not a plugin or a sweep."""
    if isinstance(given, list | tuple):
        return bool(given) and all(map(_is_row, given))
    if isinstance(given, Mapping):
        if isinstance(given.get("name"), str | type):
            return False
        has_rows = all(_is_row(row) or isinstance(row, Mapping) for row in given.values())
        return has_rows or not all(isinstance(key, str) for key in given)
    is_function = callable(given) and not isinstance(given, type | Plugin)
    return is_function or isinstance(given, _TABLES) or sparse.issparse(given)


def spec_of_data(given: Any, label: str | None = None) -> Spec[Features]:
    """An array is named by its shape and a digest, so that two of one shape stay apart."""
    if callable(given):
        label = label or _name_of_function(given)
    else:
        given = _as_table(given)
        kind = "frame" if isinstance(given, pd.DataFrame) else "array"
        label = label or f"{kind} {'×'.join(map(str, given.shape))} {_digest(given)[:4]}"
    return Spec(Given(data=given), {"data": given}, label, label)


def sameness(features: Spec[Features] | None) -> Hashable:
    """Equal for specs that are sure to give the same features."""
    if features is None:
        return None
    held = state_of(features.prototype)
    return features.plugin, *[(name, _comparable(value)) for name, value in held.items()]


def frame_of_rows(rows: Sequence[Any]) -> pd.DataFrame:
    """From each state's {name: number}. A name that a state lacks is 0 there."""
    names = dict.fromkeys(name for row in rows for name, _ in row.items())
    Basis.refuse_oversize(len(rows), len(names))
    cells = [[row.get(name, 0.0) for name in names] for row in rows]
    return pd.DataFrame(cells, columns=pd.Index(list(names), tupleize_cols=False))


def _is_row(given: Any) -> bool:
    if isinstance(given, np.ndarray | pd.Series):
        return given.ndim == 1
    return isinstance(given, list | tuple) and all(
        isinstance(cell, int | float | np.number | np.bool) for cell in given
    )


def _as_table(given: Any) -> Any:
    if hasattr(given, "toarray"):
        Basis.refuse_oversize(given.shape[0], given.shape[-1])
        return given.toarray()
    if isinstance(given, _TABLES):
        return own_copy(given.to_frame() if isinstance(given, pd.Series) else given)
    rows = list(given.values()) if isinstance(given, Mapping) else given
    named = all(isinstance(row, Mapping | pd.Series) for row in rows)
    if not named and len(set(map(np.size, rows))) > 1:
        raise InputError("the rows of features differ in length; give each state as many")
    if isinstance(given, Mapping):
        frame = frame_of_rows(rows) if named else pd.DataFrame(map(np.ravel, rows))
        return frame.set_axis(pd.Index(list(given), name="state", tupleize_cols=False))
    return pd.DataFrame(rows) if named else np.array(rows)


def _name_of_function(given: Any) -> str:
    if not isinstance(given, functools.partial):
        return str(getattr(given, "__name__", type(given).__name__))
    held = [
        *map(short_text, given.args),
        *(f"{k}={short_text(v)}" for k, v in given.keywords.items()),
    ]
    return f"{_name_of_function(given.func)}({', '.join(held)})"


def _digest(table: Any) -> str:
    digest = hashlib.sha256()
    if isinstance(table, pd.DataFrame):
        digest.update(repr([table.index.tolist(), table.index.names, list(table)]).encode())
    cells = np.asarray(table)
    plain = cells.dtype.kind in "biuf"
    digest.update(cells.astype(float).tobytes() if plain else repr(cells.tolist()).encode())
    return digest.hexdigest()


def _comparable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray | pd.DataFrame):
        return value.shape, _digest(value)
    try:
        return id(value) if callable(value) else pickle.dumps(value)
    except (pickle.PicklingError, TypeError, AttributeError):
        return id(value)
