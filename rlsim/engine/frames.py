"""Lays out one run's rows of the tables `metrics` and `values`, by learners' numbers."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask
from rlsim.core.columns import refuse_taken
from rlsim.core.problem import Problem


def metrics_table(episodes: list[int], steps: list[int], blocks: Sequence[Columns]) -> Columns:
    """From each block's columns, shaped [checkpoint, learner]. One that a block lacks is blank."""
    n_learners = blocks[0]["diverged"].shape[1]
    episode, step = np.array([[episodes], [steps]]).repeat(n_learners, axis=1).reshape(2, -1)
    table = {"learner": np.arange(n_learners).repeat(len(steps)), "episode": episode, "step": step}
    for name in dict.fromkeys(name for block in blocks for name in block):
        parts = [b[name] if name in b else np.full(b["diverged"].shape, np.nan) for b in blocks]
        table[name] = np.concatenate(parts).T.ravel()
    return table


def values_table(
    problem: Problem,
    values: Floats,
    visits: Ints,
    scored: Mask,
    informed: Callable[[], Mask],
    reported: Columns,
) -> Columns:
    """The final tables, with the learners' `reported` columns. Arrays are [learner, state]."""
    shown = (~problem.terminal).nonzero()[0]

    def for_all(column: Array) -> Array:
        return column[None].repeat(len(values), axis=0).ravel()

    def for_each(rows: Array) -> Array:
        return rows.take(shown, axis=1).ravel()

    names = problem.states.columns(shown)
    if problem.seen_as is not None:
        looks = attrs.evolve(problem.states, labels=problem.seen_as)
        names["seen_as"] = looks.columns(shown)["state"]
    table = {
        "learner": np.arange(len(values)).repeat(len(shown)),
        **{name: for_all(column) for name, column in names.items()},
        "value": for_each(values),
        "visits": for_all(visits[shown]),
        "_scored": for_each(scored),
    }
    if problem.true_values is None:
        # With nothing to compare it with, an untouched initial value would pass for a result.
        table["value"][table["visits"] == 0] = np.nan
        if problem.off_policy:
            table["value"][~for_each(informed())] = np.nan
        if problem.unsupported is not None:
            table["value"][for_all(problem.unsupported[shown])] = np.nan
    else:
        table["true_value"] = for_all(problem.true_values[shown])
    for name, column in reported.items():
        refuse_taken(name, table, "a learner returns")
        table[name] = for_each(column)
    return table
