"""The tables of some finished runs, in which learners and sources are still row numbers."""

from collections.abc import Sequence
from typing import Self, TypeAlias

import attrs
import numpy as np

from rlsim.core.arrays import Array, Columns

Job: TypeAlias = tuple[int, int]
"""A source's number and a run's."""


@attrs.frozen(eq=False)
class Part:
    jobs: Sequence[Job]
    tables: dict[str, Columns]

    @classmethod
    def of(cls, source: int, run: int, tables: dict[str, Columns]) -> Self:
        sources, runs = np.array(source, np.int32), np.array(run)
        stamped = {
            name: {"source": sources.repeat(rows(t)), "run": runs.repeat(rows(t)), **t}
            for name, t in tables.items()
        }
        return cls([(source, run)], stamped)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """One part, in order of source and run, however the runs were divided."""
        if len(parts) == 1:
            return parts[0]
        ordered = sorted(parts, key=lambda part: part.jobs[0])
        jobs = [job for part in ordered for job in part.jobs]
        names = dict.fromkeys(name for part in ordered for name in part.tables)
        tables = {
            n: _stack([part.tables[n] for part in ordered if n in part.tables]) for n in names
        }
        if jobs != sorted(jobs):
            tables = {n: _take(t, np.lexsort((t["run"], t["source"]))) for n, t in tables.items()}
        return cls(sorted(jobs), tables)

    def only(self, job: Job) -> Self:
        tables = {
            name: _take(table, (table["source"] == job[0]) & (table["run"] == job[1]))
            for name, table in self.tables.items()
        }
        return type(self)([job], tables)

    def first_runs(self, count: int) -> Self:
        if all(run < count for _, run in self.jobs):
            return self
        tables = {name: _take(table, table["run"] < count) for name, table in self.tables.items()}
        return type(self)([job for job in self.jobs if job[1] < count], tables)


def rows(table: Columns) -> int:
    return len(next(iter(table.values())))


def _take(table: Columns, chosen: Array) -> Columns:
    return {name: column[chosen] for name, column in table.items()}


def _stack(tables: Sequence[Columns]) -> Columns:
    names = dict.fromkeys(name for table in tables for name in table)
    return {
        name: np.concatenate([t[name] if name in t else np.full(rows(t), np.nan) for t in tables])
        for name in names
    }
