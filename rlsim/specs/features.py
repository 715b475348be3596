"""Whatever users give as features, as specs of `Features` plugins with short names."""

import hashlib
import pickle
from collections.abc import Hashable, Mapping
from typing import Any

import attrs
import numpy as np
import pandas as pd
from scipy import sparse

from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.states import States
from rlsim.plugin import Features, Plugin
from rlsim.specs import parameters
from rlsim.specs.copying import own_copy
from rlsim.specs.spec import Spec


@attrs.define(slots=False, kw_only=True)
class Given(Features):
    """An array, a DataFrame or a function of the label, in the form of a plugin."""

    data: Any

    def matrix(self, states: States) -> Any:
        return self.data


def is_data(given: Any) -> bool:
    """Whether it is one set of features in itself, and not a plugin or a sweep."""
    if isinstance(given, list | tuple):
        return bool(given) and all(map(_is_row, given))
    if isinstance(given, Mapping):
        return not isinstance(given.get("name"), str | type) and all(map(_is_row, given.values()))
    is_function = callable(given) and not isinstance(given, type | Plugin)
    return is_function or isinstance(given, np.ndarray | pd.DataFrame) or sparse.issparse(given)


def spec_of_data(given: Any, label: str | None = None) -> Spec[Features]:
    """An array is named by its shape and a digest, so that two of one shape stay apart."""
    if callable(given):
        label = label or getattr(getattr(given, "func", given), "__name__", type(given).__name__)
    else:
        given = _as_table(given)
        kind = "frame" if isinstance(given, pd.DataFrame) else "array"
        label = label or f"{kind} {'×'.join(map(str, given.shape))} {_digest(given)[:4]}"
    return Spec(Given(data=given), {"data": given}, label, label)


def sameness(features: Spec[Features] | None) -> Hashable:
    """Equal for specs that are sure to give the same features."""
    if features is None:
        return None
    held = parameters.values_of(features.prototype) | features.attributes
    return features.plugin, *[(name, _comparable(value)) for name, value in held.items()]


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
    if isinstance(given, np.ndarray | pd.DataFrame):
        return own_copy(given)
    rows = list(given.values()) if isinstance(given, Mapping) else given
    if len(set(map(len, rows))) > 1:
        raise InputError("the rows of features differ in length; give each state as many")
    if isinstance(given, Mapping):
        return pd.DataFrame(rows).set_axis(pd.Index(list(given), tupleize_cols=False))
    return pd.DataFrame(rows) if isinstance(rows[0], pd.Series) else np.array(rows)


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
