"""Refuses an experiment that cannot fit in memory, before any of it is allocated."""

import attrs
import psutil

from rlsim.errors import InputError
from rlsim.experiment.definition import Experiment

_TABLE_COPIES = 6
"""A learner's table, its traces, and the copies that a checkpoint makes."""
_FRAME_COPIES = 3
"""The runs' own tables, their join, and the frames."""


def available() -> int:
    return int(psutil.virtual_memory().available)


def spare_copies(experiment: Experiment) -> int:
    """How many runs can be under way at once. An error names the largest need if none can."""
    n_learners, n_runs = len(experiment.learners), experiment.options.runs
    n_parameters = len({name for row in experiment.layout.learners for name in row})
    row = 8 * (_FRAME_COPIES * (5 + len(experiment.recorders)) + n_parameters)
    runs = [attrs.evolve(plan.run, learners=plan.labels) for plan in experiment.plans]
    tables = 8 * _TABLE_COPIES * n_learners * max(run.n_states for run in runs)
    needs = {
        "the learners' tables; run fewer learners at once": tables,
        "the metrics frame; raise every, or lower runs": row
        * n_runs
        * sum(n_learners * run.budget.n_checkpoints for run in runs),
        "the values frame; lower runs, or run fewer learners at once": row
        * n_runs
        * sum(n_learners * run.n_states for run in runs),
    }
    for spec in experiment.recorders:
        rows = sum(spec.prototype.table_rows(run) for run in runs)
        needs[f"the table of {spec.name}; record less, or lower runs"] = row * n_runs * rows
    needed, free = sum(needs.values()), available()
    if needed > free:
        raise InputError(
            f"the experiment needs about {needed / 1e9:,.1f} GB and {free / 1e9:,.1f} GB is free, "
            f"mostly for {max(needs, key=needs.__getitem__)}"
        )
    return 1 + (free - needed) // max(tables, 1)
