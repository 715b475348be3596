"""Lays out the rows of the tables `metrics` and `values`: by run, and then by learner."""

from collections.abc import Callable

import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, n_rows
from rlsim.core.columns import OF_PROBE, refuse_taken
from rlsim.core.entries import Entries


def of_runs(runs: Ints, table: Columns) -> Columns:
    """With a first column `run`, where each run has as many rows."""
    return {"run": runs.repeat(n_rows(table) // len(runs)), **table}


def metrics_table(runs: Ints, n_learners: int, columns: Columns) -> Columns:
    """From columns shaped [checkpoint, learner] or [checkpoint, 1]. Each run has as many."""
    shape = len(runs), n_learners, n_rows(columns) // len(runs)
    table = {"learner": _spread(np.arange(n_learners)[:, None], shape)}
    for name, column in columns.items():
        table[name] = _spread(column.reshape(len(runs), shape[2], -1).transpose(0, 2, 1), shape)
    return of_runs(runs, table)


def values_table(
    runs: Ints,
    entries: Entries,
    values: Floats,
    visits: Ints,
    scored: Mask,
    informed: Callable[[], Mask],
    reported: Columns,
) -> Columns:
    """The final tables, with the learners' `reported` columns.

    `values` is shaped [run, learner, entry], and `visits` is [run, entry].
    The other arrays are [learner, entry].
    """
    are_probes = entries.states.box is not None
    shown = (~entries.terminal).nonzero()[0]
    shape = len(runs), len(scored), len(shown)

    def column(by_entry: Array) -> Array:
        return _spread(by_entry.take(shown, axis=-1), shape)

    table = {
        "learner": _spread(np.arange(len(scored))[:, None], shape),
        **{name: _spread(labels, shape) for name, labels in entries.columns(shown).items()},
        "value": column(values),
        **({} if are_probes else {"visits": column(visits[:, None])}),
        "_scored": column(scored),
    }
    if entries.lacks_truth.any() and not are_probes:
        # With nothing to compare it with, an untouched initial value would pass for a result.
        unknown = (visits == 0)[:, None] | ~informed()
        if entries.unsupported is not None:
            unknown |= entries.unsupported
        table["value"][column(unknown & entries.lacks_truth[:, None])] = np.nan
    known = entries.true_values, entries.true_value_errors, entries.returns
    for name, numbers in zip(("true_value", *OF_PROBE), known, strict=True):
        if numbers is not None:
            table[name] = column(numbers)
    for name, by_entry in reported.items():
        refuse_taken(name, table, "a learner returns")
        table[name] = column(by_entry)
    return of_runs(runs, table)


def _spread(array: Array, shape: tuple[int, int, int]) -> Array:
    """A flat column from a new array, which is repeated along the axes that it lacks."""
    spread = array.reshape((1,) * (len(shape) - array.ndim) + array.shape)
    for axis in reversed(range(len(shape))):  # several times faster than broadcasting short rows
        if spread.shape[axis] != shape[axis]:
            spread = spread.repeat(shape[axis], axis)
    return spread.ravel()
