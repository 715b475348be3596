"""Refuses an experiment that cannot fit in memory, before any of it is allocated."""

import contextlib
import functools
import sys
from collections.abc import Iterator
from pathlib import Path

import attrs
import psutil

from rlsim.core.errors import InputError
from rlsim.experiment.definition import Experiment

_TABLE_COPIES = 6
"""A learner's table, its traces, and the copies that a checkpoint makes."""
_FRAME_COPIES = 3
"""The runs' own tables, their join, and the frames."""
_MEMBERSHIP, _CGROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}
"""For versions 2 and 1: the limit, the use, and the entries of memory.stat that can be freed."""


def available() -> int:
    """Bytes that this process can still take: of the machine, its container and its `ulimit`."""
    return max(min([psutil.virtual_memory().available, *_left_by_limits()]), 0)


def _left_by_limits() -> Iterator[int]:
    if sys.platform != "linux":
        return
    process = psutil.Process()
    for kind, taken in ((psutil.RLIMIT_AS, "vms"), (psutil.RLIMIT_DATA, "data")):
        if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
            yield limit - getattr(process.memory_info(), taken)
    for group, controller in _limiting_cgroups(_MEMBERSHIP, _CGROUPS):
        limit_file, use_file, cached = _CGROUP_FILES[controller]
        with contextlib.suppress(OSError, ValueError):
            stats = dict(map(str.split, (group / "memory.stat").read_text().splitlines()))
            used = int((group / use_file).read_text()) - sum(int(stats.get(k, 0)) for k in cached)
            yield int((group / limit_file).read_text()) - used


@functools.cache
def _limiting_cgroups(membership: Path, root: Path) -> list[tuple[Path, str]]:
    """This process's groups and their ancestors, where they limit memory."""
    groups = []
    for line in membership.read_text().splitlines() if membership.exists() else ():
        _, controller, name = line.split(":", 2)
        own = Path(name.lstrip("/"))
        for place in (own, *own.parents) if controller in _CGROUP_FILES else ():
            group = root / controller / place
            with contextlib.suppress(OSError, ValueError):  # hidden in a container, or "max"
                limit = int((group / _CGROUP_FILES[controller][0]).read_text())
                if limit < psutil.virtual_memory().total:
                    groups.append((group, controller))
    return groups


def spare_copies(experiment: Experiment) -> int:
    """How many runs can be under way at once. An error names the largest need if none can."""
    n_learners, n_runs = len(experiment.learners), experiment.options.runs
    n_parameters = len({name for row in experiment.layout.learners for name in row})
    row = 8 * (_FRAME_COPIES * (5 + len(experiment.recorders)) + n_parameters)
    runs = [attrs.evolve(plan.run, learners=plan.labels) for plan in experiment.plans]
    together = len(experiment.plans[0].by_stream[0].labels)
    tables = 8 * _TABLE_COPIES * together * max(run.n_values for run in runs)
    needs = {
        "the learners' tables; run fewer learners at once": tables,
        "the metrics frame; raise every, or lower runs": row
        * n_runs
        * sum(n_learners * run.budget.n_checkpoints for run in runs),
        "the values frame; lower runs, or run fewer learners at once": row
        * n_runs
        * sum(n_learners * run.n_values for run in runs),
    }
    bases = [b for plan in experiment.plans for group in plan.groups for b in group.bases.values()]
    weights = sum(basis.matrix.shape[1] for basis in bases)
    needs["the table of weights; lower runs, or give fewer features"] = row * n_runs * weights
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
