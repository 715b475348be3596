"""Joins parts that hold different learners of the same runs, or different columns of one lesson."""

from collections.abc import Collection, Sequence

import numpy as np

from rlsim.core.arrays import Array, Columns, Ints, first_rows, n_rows, taken
from rlsim.storage.parts import Part

_Move = tuple[int, slice | Ints, slice | Ints]
"""Both columns are folded into so many rows, and in each these places are copied to those."""
_LONG_STRETCH = 200


def overlay(parts: Sequence[Part], n_learners: int, undivided: Collection[str]) -> Part:
    """One part, in order of source, run and learner. Where parts overlap, the first counts.

    The `undivided` tables take all of a run's rows from one part, in the order that they have.
    """
    jobs = sorted({job for part in parts for job in part.jobs})
    n_runs = max(run for _, run in jobs) + 1
    by_job = sorted(parts, key=lambda part: min(part.jobs))
    tables = {}
    for name in dict.fromkeys(name for part in by_job for name in part.tables):
        own = [part.tables[name] for part in parts if name in part.tables]
        columns = dict.fromkeys(c for part in by_job for c in part.tables.get(name, ()))
        of_recorder = any(
            o.table == name and o.kind == "recorder" for p in parts for o in p.origins
        )
        lessons = [_lessons(table, n_runs, 0 if name in undivided else n_learners) for table in own]
        table = _overlaid(own, lessons, list(columns))
        clock = _clock(table) if of_recorder and name not in ("metrics", *undivided) else None
        if clock and all(_goes_by(each, clock) for each in own):
            table = taken(table, np.lexsort((table[clock], table["run"], table["source"])))
        tables[name] = table
    origins = dict.fromkeys(origin for part in by_job for origin in part.origins)
    return Part(jobs, tables, list(origins))


def keeps_its_order(table: Columns) -> bool:
    """Whether `overlay` can rebuild one run's table: it goes by learner, or by time and learner."""
    if "learner" not in table or _rises(table["learner"]):
        return True
    clock = _clock(table)
    return clock is not None and _rises(np.lexsort((table["learner"], table[clock])))


def _clock(table: Columns) -> str | None:
    clocks = [c for c in ("step", "episode") if c in table and table[c].dtype.kind in "iuf"]
    return clocks[0] if clocks and "learner" in table else None


def _goes_by(table: Columns, clock: str) -> bool:
    same_run = (np.diff(table["run"]) == 0) & (np.diff(table["source"]) == 0)
    return clock in table and not (same_run & (np.diff(table[clock]) < 0)).any()


def _rises(numbers: Array) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())


def _lessons(table: Columns, n_runs: int, n_learners: int) -> Ints:
    """A number for each row's lesson, which rises with source, run and learner."""
    lessons: Ints = table["source"] * np.int64(n_runs)
    lessons += table["run"]
    if n_learners and "learner" in table and len(lessons):
        lessons *= n_learners
        lessons += table["learner"]
    return lessons


def _overlaid(tables: Sequence[Columns], lessons: Sequence[Ints], names: Sequence[str]) -> Columns:
    """Each lesson has as many rows as the first table that holds it gives it."""
    sizes = np.zeros(max(each.max(initial=0) for each in lessons) + 1, np.int64)
    sorted_tables = []
    for table, own in zip(tables, lessons, strict=True):
        if not _rises(own):
            order = np.argsort(own, kind="stable")
            table, own = taken(table, order), own[order]
        firsts = first_rows(own)
        held, counts = own[firsts], np.diff(firsts, append=len(own))
        sizes[held] = np.where(sizes[held], sizes[held], counts)
        sorted_tables.append((table, held, firsts, counts))

    starts, total = np.cumsum(sizes) - sizes, int(sizes.sum())
    placed = []
    for table, held, firsts, counts in sorted_tables:
        fits = sizes[held] == counts  # all but a table that never repeats
        placed.append(
            (table, _moves(firsts[fits], starts[held[fits]], counts[fits], n_rows(table), total))
        )
    return {name: _column(placed, name, total) for name in names}


def _moves(firsts: Ints, starts: Ints, counts: Ints, length: int, total: int) -> list[_Move]:
    """For stretches of rows, from where to where. Long ones are copied fastest as slices."""
    breaks = (np.diff(firsts) != counts[:-1]) | (np.diff(starts) != counts[:-1])
    heads = np.flatnonzero(np.r_[True, breaks])[: len(counts)]
    firsts, starts, sizes = firsts[heads], starts[heads], np.add.reduceat(counts, heads)
    if len(heads) and total % len(heads) == 0 and (sizes * len(heads) == length).all():
        begins = starts - np.arange(0, total, total // len(heads))
        if (begins == begins[0]).all():  # as where each run has the same learners from this table
            return [(len(heads), slice(None), slice(begins[0], begins[0] + sizes[0]))]
    if len(heads) * _LONG_STRETCH < sizes.sum():
        stretches = zip(firsts, starts, sizes, strict=True)
        return [(1, slice(a, a + size), slice(b, b + size)) for a, b, size in stretches]
    within = np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes).repeat(sizes)
    return [(1, firsts.repeat(sizes) + within, starts.repeat(sizes) + within)]


def _column(placed: Sequence[tuple[Columns, list[_Move]]], name: str, total: int) -> Array:
    """NaN where none of the tables has it."""
    holders = [(table[name], moves) for table, moves in placed if name in table]
    blank = np.full(total if len(holders) < len(placed) else 0, True)
    for fold, _, to in (move for _, moves in holders if len(blank) for move in moves):
        blank.reshape(fold, -1)[:, to] = False
    types = {cells.dtype for cells, _ in holders}
    if blank.any():
        column = np.full(total, np.nan, np.result_type(float, *types))
    else:
        column = np.empty(total, np.result_type(*types))
    for cells, moves in reversed(holders):
        for fold, source, to in moves:
            column.reshape(fold, -1)[:, to] = cells.reshape(fold, -1)[:, source]
    return column
