"""Lays out one run's rows of the frames `metrics` and `values`. `learner` is a row number."""

from collections.abc import Callable, Sequence

import attrs
import numpy as np

from rlsim.core.arrays import Columns, Floats, Ints, Mask
from rlsim.core.columns import refuse_taken
from rlsim.core.problem import Problem


def metrics_table(checkpoints: Sequence[Columns]) -> Columns:
    """From each checkpoint's columns, which have a value for each learner."""
    n_learners = len(checkpoints[0]["diverged"])
    table = {"learner": np.arange(n_learners).repeat(len(checkpoints))}
    missing = np.full(n_learners, np.nan)
    for name in dict.fromkeys(name for row in checkpoints for name in row):
        table[name] = np.array([row.get(name, missing) for row in checkpoints]).T.ravel()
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
    shown = np.flatnonzero(~problem.terminal)
    states = np.tile(shown, len(values))
    table = {
        "learner": np.arange(len(values)).repeat(len(shown)),
        **problem.states.columns(states),
    }
    if problem.seen_as is not None:
        looks = attrs.evolve(problem.states, labels=problem.seen_as)
        table["seen_as"] = looks.columns(states)["state"]
    table |= {
        "value": values.take(shown, axis=1).ravel(),
        "visits": visits[states],
        "_scored": scored.take(shown, axis=1).ravel(),
    }
    if problem.true_values is None:
        # With nothing to compare it with, an untouched initial value would pass for a result.
        table["value"][table["visits"] == 0] = np.nan
        if problem.off_policy:
            table["value"][~informed()[:, shown].ravel()] = np.nan
        if problem.unsupported is not None:
            table["value"][problem.unsupported[states]] = np.nan
    else:
        table["true_value"] = problem.true_values[states]
    for name, column in reported.items():
        refuse_taken(name, table, "a learner returns")
        table[name] = column[:, shown].ravel()
    return table
