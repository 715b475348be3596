"""Puts numbers that carry labels, such as a Series or a DataFrame, in the order of a model."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Floats, Ints
from rlsim.core.errors import InputError, unknown
from rlsim.core.states import States, as_labels

Axes: TypeAlias = Mapping[str, States]
"""The labels along each axis, under its name: `state`, `action` or `next_state`."""

_MOST_CELLS = 100_000_000
_AXES = ("state", "action", "next_state")


def aligned(given: Any, axes: Axes, what: str) -> Floats:
    """Return a user's numbers as an array in a model's order, with NaN for missing entries.

    Args:
        given: A pandas object or a mapping, read by label, or an array or list, read by position.
        axes: The `rlsim.States` along each axis, under the name `state`, `action` or `next_state`.
        what: What to call `given` in errors.
    """
    shape = tuple(map(len, axes.values()))
    if not (axes and has_labels(given)):
        table = as_numbers(given, what)
        if table.ndim and not axes:
            raise InputError(f"{what} has a list where one number belongs")
        if table.shape != shape:
            raise InputError(
                f"{what} must be shaped [{', '.join(axes)}] = {list(shape)}, "
                f"not {list(table.shape)}"
            )
        return table
    if math.prod(shape) > _MOST_CELLS:
        raise InputError(f"{what} spans {math.prod(shape):,} cells; the limit is {_MOST_CELLS:,}")
    table = np.full(shape, np.nan)
    named = list(axes.items())
    inner = dict(named[1:])
    if isinstance(given, pd.Series):
        table.flat[places(given.index, axes, what)] = as_numbers(given, what)
    elif isinstance(given, pd.DataFrame):
        if not inner:
            raise InputError(f"{what} must be a Series, not a DataFrame")
        frame = given.T if _is_transposed(given, axes) else given
        rows = places(frame.index, dict(named[:-1]), what)
        columns = places(frame.columns, dict(named[-1:]), what)
        table.reshape(-1, shape[-1])[np.ix_(rows, columns)] = as_numbers(frame, what)
    elif isinstance(given, Mapping):
        at = _found(list(given), *named[0], what)
        _refuse_repeats(at, list(given), what)
        for place, item in zip(at, given.values(), strict=True):
            plain = isinstance(item, float) and not inner  # for speed
            table[place] = item if plain else aligned(item, inner, what)
    elif _are_named_rows(given, named[0][1]):
        return aligned({row.name: row for row in given}, axes, what)
    elif len(given) == shape[0]:
        table[:] = [aligned(item, inner, what) for item in given]
    else:
        raise InputError(f"{what} needs {shape[0]} items, one for each {named[0][0]}")
    return table


def by_state(given: Any, states: States, what: str, absent: float = 0.0) -> Array:
    """An array as it is, or a Series or mapping by its labels, with `absent` where it has none."""
    if isinstance(given, Mapping):
        given = pd.Series(list(given.values()), pd.Index(as_labels(given), tupleize_cols=False))
    if not isinstance(given, pd.Series):
        table = np.asarray(given)
        return as_numbers(given, what) if table.dtype.kind in "mMc" or _is_masked(given) else table
    flags = given.dtype.kind == "b" and not given.hasnans
    cells = given.to_numpy(bool) if flags else as_numbers(given, what)
    table = np.full(len(states), absent, np.result_type(cells, absent))
    table[places(given.index, {"state": states}, what)] = cells
    return table


def has_labels(given: Any) -> bool:
    """Whether `given` is a pandas object or a mapping, or a list that holds one."""
    if isinstance(given, list | tuple):
        return bool(given) and not np.isscalar(given[0]) and any(map(has_labels, given))
    return isinstance(given, pd.Series | pd.DataFrame | Mapping)


def places(index: "pd.Index[Any]", axes: Axes, what: str, *, strict: bool = True) -> Ints:
    """Where each label of a pandas index lies in a flattened array over `axes`.

    A state that is a tuple may fill one level, or a level for each of its parts. An unknown label
    is an error if `strict`, and otherwise lies at -1.
    """
    levels = ordered_levels(index, axes)
    at = np.zeros(len(index), np.int64)
    misfit = InputError(f"{what} must be labelled by {' and '.join(axes)}")
    for name, labels in axes.items():
        width = _width(levels, labels)
        own, levels = levels[:width], levels[width:]
        if len(own) < width:
            raise misfit
        (called,) = names_of(own[0])
        if called in _AXES and (called == "action") != (name == "action"):
            raise misfit
        keys = own[0].tolist() if width == 1 else list(zip(*own, strict=True))
        numbered = index.nlevels == 1 and _are_only_row_numbers(keys, labels)
        found = np.array(keys) if numbered else _found(keys, name, labels, what, strict)
        at = np.where((at < 0) | (found < 0), -1, at * len(labels) + found)
    if levels:
        raise misfit
    _refuse_repeats(at[at >= 0], index[at >= 0], what)
    return at


def keys_along(given: Any, axes: Axes) -> tuple[list[Any], list[Any]]:
    """The labels along two axes, of a DataFrame or of a Series with levels for both."""
    if isinstance(given, pd.DataFrame):
        frame = given.T if _is_transposed(given, axes) else given
        levels, last = ordered_levels(frame.index, dict([*axes.items()][:1])), frame.columns
    else:
        *levels, last = ordered_levels(given.index, axes)
    first = levels[0].tolist() if len(levels) == 1 else list(zip(*levels, strict=True))
    return first, last.tolist()


def strangers(keys: Iterable[Any], labels: States) -> list[Any]:
    """The distinct keys that stand for none of the labels."""
    distinct = list(dict.fromkeys(keys))
    if _are_only_row_numbers(distinct, labels):
        return []
    return [key for key in distinct if labels.find(key) is None]


def names_of(index: "pd.Index[Any]") -> list[str]:
    """Those of its levels, in lower case."""
    return [str(name).lower() for name in index.names]


def is_named_sideways(frame: pd.DataFrame, rows: str, columns: str) -> bool:
    """Whether the names of its axes show that it has those `rows` and `columns` swapped."""
    return names_of(frame.index) == [columns] or (
        columns == "action" and names_of(frame.columns) == [rows]
    )


def ordered_levels(index: "pd.Index[Any]", axes: Axes) -> list["pd.Index[Any]"]:
    """The index's levels, put in order by their names if it has the expected ones."""
    by_part = [part for name, labels in axes.items() for part in labels.parts or [name]]
    for names in (list(axes), by_part):
        if sorted(map(str, index.names)) == sorted(set(names)) and len(names) > 1:
            return [index.get_level_values(name) for name in names]
    return [index.get_level_values(level) for level in range(index.nlevels)]


def _width(levels: list["pd.Index[Any]"], labels: States) -> int:
    """How many of the levels one label fills."""
    if len(levels) < 2 or not isinstance(labels[0], tuple):
        return 1
    whole = any(labels.find(key) is not None for key in levels[0][:1])
    return 1 if whole else labels.depth


def _is_transposed(frame: pd.DataFrame, axes: Axes) -> bool:
    first, *_, last = axes
    if is_named_sideways(frame, first, last):
        return True
    return all(axes[first].find(key) is None and key in axes[last] for key in frame.index) and all(
        key in axes[first] for key in frame.columns
    )


def _are_named_rows(rows: Any, labels: States) -> bool:
    names = {row.name for row in rows if isinstance(row, pd.Series)}
    return len(names) == len(rows) and all(name in labels for name in names)


def _are_only_row_numbers(keys: list[Any], labels: States) -> bool:
    """pandas numbers what has no labels. Where no such number is a label, they are positions."""
    counting = len(keys) == len(labels) and pd.RangeIndex(len(keys)).equals(pd.Index(keys))
    return counting and all(labels.find(key) is None for key in keys)


def _found(keys: list[Any], axis: str, labels: States, what: str, strict: bool = True) -> Ints:
    at = [labels.find(key) for key in keys]
    if strict and None in at:
        kind, key = axis.replace("_", " "), keys[at.index(None)]
        if isinstance(key, str) and np.array_equal(labels.labels, np.arange(len(labels))):
            raise InputError(
                f"{what} has the {kind} {key!r}, but the source's are numbered from 0 to "
                f"{len(labels) - 1}; give both the same labels"
            )
        raise unknown(kind, key, labels.labels[:1000], where=f"in {what}")
    return np.array([-1 if place is None else place for place in at], np.int64)


def _refuse_repeats(at: Ints, keys: Any, what: str) -> None:
    if len(set(at.tolist())) < len(at):
        repeat = list(keys)[pd.Index(at).duplicated().argmax()]
        raise InputError(f"{repeat!r} appears twice in {what}; keep one")


def as_numbers(given: Any, what: str) -> Floats:
    """An array of floats, unless making one would lose a mask, a unit or an imaginary part."""
    if _is_masked(given):
        raise InputError(f"{what} has masked entries; give a number for each, as .filled(0) does")
    try:
        cells = np.asarray(given)
        if cells.dtype.kind == "O" and isinstance(given, pd.Series | pd.DataFrame):
            cells = np.where(pd.isna(cells), np.nan, cells)
        if cells.dtype.kind not in "mMc":
            return cells.astype(float, copy=False)
    except (TypeError, ValueError):
        raise InputError(f"{what} must be a rectangular array of numbers") from None
    raise InputError(
        f"{what} must hold real numbers, not {cells.dtype}"
        + "; divide times by a unit, such as np.timedelta64(1, 'h')" * (cells.dtype.kind != "c")
    )


def _is_masked(given: Any) -> bool:
    if isinstance(given, list | tuple):
        return bool(given) and not np.isscalar(given[0]) and any(map(_is_masked, given))
    return isinstance(given, np.ma.MaskedArray) and bool(np.ma.is_masked(given))
