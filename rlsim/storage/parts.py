"""The tables of some finished runs, in which learners and sources are still row numbers."""

import functools
from collections.abc import Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Columns, first_rows, n_bytes, n_rows, stacked, taken
from rlsim.core.columns import RUN_TABLES
from rlsim.engine.origins import Origin

Job: TypeAlias = tuple[int, int]
"""A source's number and a run's."""
PIECE_BYTES = 16 * 10**6
"""About the most tables that are played, saved or read at once, unless one run has more."""


@attrs.frozen(eq=False)
class Part:
    jobs: Sequence[Job]
    tables: dict[str, Columns]
    origins: Sequence[Origin] = ()
    """Of the columns that plugins gave. The loop gave the others."""

    @classmethod
    def of(
        cls, source: int, runs: Sequence[int], tables: dict[str, Columns], origins: Sequence[Origin]
    ) -> Self:
        """From tables that have the column `run`."""
        stamped = {
            n: {"source": np.full(n_rows(t), source, np.int32), **t} for n, t in tables.items()
        }
        return cls([(source, run) for run in runs], stamped, origins)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One part, in order of source and run, however the runs were divided."""
        ordered = sorted(parts, key=lambda part: min(part.jobs))
        jobs = [job for part in ordered for job in part.jobs]
        in_order = jobs == sorted(jobs)
        if len(parts) == 1 and in_order:
            return parts[0]
        names = dict.fromkeys(name for part in ordered for name in part.tables)
        tables = {
            n: stacked([part.tables[n] for part in ordered if n in part.tables]) for n in names
        }
        if not in_order:
            tables = {name: in_order_of_jobs(table) for name, table in tables.items()}
        origins = dict.fromkeys(origin for part in ordered for origin in part.origins)
        return cls(sorted(jobs), tables, list(origins))

    @functools.cached_property
    def n_bytes(self) -> int:
        return sum(map(n_bytes, self.tables.values()))

    def only(self, jobs: Sequence[Job]) -> Self:
        """Those of these jobs that it has. They are in order."""
        own = sorted(set(jobs).intersection(self.jobs))
        if len(own) == len(self.jobs):
            return self
        tables = {name: rows_of(table, jobs) for name, table in self.tables.items()}
        return attrs.evolve(self, jobs=own, tables=tables)

    def outline(self) -> Self:
        """With its tables' columns, but none of their rows."""
        none = np.arange(0)  # a slice would keep the rows in memory
        return attrs.evolve(self, tables={n: taken(t, none) for n, t in self.tables.items()})

    def arranged(self) -> Self:
        """With tables and columns in the order of their plugins: the loop, learners, recorders."""
        origins = sorted(self.origins, key=lambda each: (each.kind, each.numbers[:1]))
        own = self.tables.keys() - RUN_TABLES
        given = dict.fromkeys(each.table for each in origins if each.table in own)
        tables = {}
        for name in (*(name for name in self.tables if name not in given), *given):
            table = self.tables[name]
            last = dict.fromkeys(c for each in origins if each.table == name for c in each.names)
            order = *(c for c in table if c not in last), *(c for c in last if c in table)
            tables[name] = {column: table[column] for column in order}
        return attrs.evolve(self, tables=tables)


def in_order_of_jobs(table: Columns) -> Columns:
    """By source and run. The rows of a job stand together, so whole stretches are moved."""
    firsts = first_rows(table["source"], table["run"])
    order = np.lexsort((table["run"][firsts], table["source"][firsts]))
    if (np.diff(order) > 0).all():
        return table
    lengths = np.diff(firsts, append=n_rows(table))
    if (lengths == lengths[0]).all():
        return {n: c.reshape(len(order), -1).take(order, axis=0).ravel() for n, c in table.items()}
    moves = firsts[order] - (lengths[order].cumsum() - lengths[order])
    return taken(table, np.arange(n_rows(table)) + moves.repeat(lengths[order]))


def rows_of(table: Columns, jobs: Sequence[Job]) -> Columns:
    """The rows of these jobs. Both they and the table are in order of source and run."""
    (source, run), wanted = jobs[-1], set(jobs)
    table = taken(table, slice(_first_row(table, *jobs[0]), _first_row(table, source, run + 1)))
    firsts = first_rows(table["source"], table["run"])
    found = zip(table["source"][firsts].tolist(), table["run"][firsts].tolist(), strict=True)
    if all(are_wanted := [job in wanted for job in found]):
        return table
    return taken(table, np.repeat(are_wanted, np.diff(firsts, append=n_rows(table))))


def _first_row(table: Columns, source: int, run: int) -> int:
    sources = table["source"]
    first, last = sources.searchsorted(np.array([source, source + 1], sources.dtype))
    return int(first + table["run"][first:last].searchsorted(run))
