"""Lays out the rows of the tables `metrics` and `values`: by run, and then by learner."""

from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, n_rows
from rlsim.core.columns import refuse_taken
from rlsim.core.problem import Problem

Piece: TypeAlias = tuple[int, Array]
"""The number of a checkpoint, and a column from there on: [checkpoint] or [checkpoint, learner]."""


def of_runs(runs: Ints, table: Columns) -> Columns:
    """With a first column `run`, where each run has as many rows."""
    return {"run": runs.repeat(n_rows(table) // len(runs)), **table}


def metrics_table(
    runs: Ints, n_learners: int, marks: Array, metrics: Mapping[str, Sequence[Piece]]
) -> Columns:
    """The runs have as many checkpoints each. A metric is blank where no piece has it."""
    shape = len(runs), n_learners, len(marks) // len(runs)

    def by_learner(column: Array) -> Array:
        return _spread(column.reshape(shape[0], shape[2], -1).transpose(0, 2, 1), shape)

    table = {
        "learner": _spread(np.arange(n_learners)[:, None], shape),
        "episode": by_learner(marks["episode"]),
        "step": by_learner(marks["step"]),
    }
    table |= {name: by_learner(_joined(pieces, len(marks))) for name, pieces in metrics.items()}
    return of_runs(runs, table)


def values_table(
    runs: Ints,
    problem: Problem,
    values: Sequence[Floats],
    visits: Ints,
    scored: Mask,
    informed: Callable[[], Mask],
    reported: Columns,
) -> Columns:
    """The final tables, with the learners' `reported` columns.

    `values` is in pieces that are shaped [run, learner, entry], and `visits` is [run, entry].
    The other arrays are [learner, entry].
    """
    shown = (~problem.terminal).nonzero()[0]
    shape = len(runs), len(scored), len(shown)

    def column(by_entry: Array) -> Array:
        return _spread(by_entry.take(shown, axis=-1), shape)

    names = problem.states.columns(shown)
    if problem.seen_as is not None:
        looks = attrs.evolve(problem.states, labels=problem.seen_as)
        names["seen_as"] = looks.columns(shown)["state"]
    table = {
        "learner": _spread(np.arange(len(scored))[:, None], shape),
        **{name: _spread(labels, shape) for name, labels in names.items()},
        "value": column(np.concatenate(values)),
        "visits": column(visits[:, None]),
        "_scored": column(scored),
    }
    if problem.true_values is None:
        # With nothing to compare it with, an untouched initial value would pass for a result.
        table["value"][table["visits"] == 0] = np.nan
        if problem.off_policy:
            table["value"][~column(informed())] = np.nan
        if problem.unsupported is not None:
            table["value"][column(problem.unsupported)] = np.nan
    else:
        table["true_value"] = column(problem.true_values)
    for name, by_entry in reported.items():
        refuse_taken(name, table, "a learner returns")
        table[name] = column(by_entry)
    return of_runs(runs, table)


def _spread(array: Array, shape: tuple[int, int, int]) -> Array:
    """A flat column from a new array, which is repeated along the axes that it lacks."""
    if array.shape == shape:
        return array.ravel()
    spread = np.empty(shape, array.dtype)
    spread[...] = array
    return spread.ravel()


def _joined(pieces: Sequence[Piece], count: int) -> Array:
    """Shaped [checkpoint, learner], or [checkpoint, 1] if the learners all have the same."""
    columns = [column if column.ndim == 2 else column[:, None] for _, column in pieces]
    widths = {column.shape[1] for column in columns}
    has_blanks = sum(map(len, columns)) < count
    if len(widths) == 1 and not has_blanks:
        return np.concatenate(columns)
    dtypes = {column.dtype for column in columns} | ({np.dtype(float)} if has_blanks else set())
    whole = np.full((count, max(widths)), np.nan if has_blanks else 0, np.result_type(*dtypes))
    for (first, _), column in zip(pieces, columns, strict=True):
        whole[first : first + len(column)] = column
    return whole
