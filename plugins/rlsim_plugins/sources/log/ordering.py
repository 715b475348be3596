"""Puts a log's rows in order, episode by episode."""

import functools

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Array, Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.sheet import Sheet
from rlsim_plugins.sources.log import disorder
from rlsim_plugins.sources.log.roles import Roles


@attrs.frozen
class _Sorted:
    """A sheet whose rows are seen episode by episode."""

    sheet: Sheet
    rows: Ints | None
    """None where they already stand so."""

    def __call__(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]

    def unsorted(self, column: Array) -> Array:
        restored = column.copy()
        if self.rows is not None:
            restored[self.rows] = column
        return restored

    def refuse(self, faulty: Mask, position: int, problem: str) -> None:
        """`problem` may hold `{before}` and `{after}`, the neighbouring rows of the episode."""
        if faulty.any():
            at = int(faulty.argmax())
            near = self(np.arange(len(faulty)))[[at - 1, at, (at + 1) % len(faulty)]]
            before, after = self.sheet.row_number(near[0]), self.sheet.row_number(near[2])
            raise self.sheet.fault(near[1], position, problem.format(before=before, after=after))


@attrs.frozen(slots=False)
class Episodes(_Sorted):
    rank: Ints
    """For each row, its episode's place among the sorted labels."""

    @functools.cached_property
    def last(self) -> Mask:
        return np.append(self.rank[1:] != self.rank[:-1], True)

    @property
    def first(self) -> Mask:
        return np.roll(self.last, 1)

    @property
    def lengths(self) -> Ints:
        return np.diff(np.flatnonzero(self.last), prepend=-1)

    def changes(self, column: Array) -> Mask:
        """The rows that differ from the one before them in their episode."""
        return np.append(False, (column[1:] != column[:-1]) & ~self.last[:-1])


def episodes_of(sheet: Sheet, roles: Roles) -> Episodes:
    rank = labels.keys(sheet, roles.all("episode"))
    view = _in_order(sheet, roles, rank)
    return Episodes(sheet, view.rows, view(rank))


def _in_order(sheet: Sheet, roles: Roles, rank: Ints) -> _Sorted:
    """Episodes in order of first appearance; their rows by `order`, or else as they stand."""
    together = np.count_nonzero(rank[1:] != rank[:-1]) == rank.max()
    episode = rank if together and (rank[1:] >= rank[:-1]).all() else pd.factorize(rank)[0]
    grouped = _Sorted(sheet, None if together else _stable_order(episode))
    same = np.append(False, np.diff(grouped(episode)) == 0)

    def falls(key: Array) -> Mask:
        return np.append(False, same[1:] & (key[1:] < key[:-1]))

    if not (positions := roles.all("order")):
        if roles.given["order"] is not False:
            disorder.refuse(sheet, roles, grouped(np.arange(len(rank))), same)
        return grouped

    keys, position = _keys(sheet, positions), positions[-1]
    views = [
        _Sorted(sheet, _sorted_within(grouped(np.arange(len(key))), same, key))
        if falls(grouped(key)).any()
        else grouped
        for key in keys
    ]
    view, key = views[0], views[0](keys[0])
    if len(views) > 1:
        everything = np.arange(len(key))
        problem = "day and month could be either way round; write dates as 2024-01-31"
        view.refuse(view(everything) != views[1](everything), position, problem)
    repeated = same & np.append(False, key[1:] == key[:-1])
    view.refuse(repeated, position, "row {before} of the same episode has the same order")
    return view


def _keys(sheet: Sheet, positions: list[int]) -> list[Array]:
    """A sort key for each reading of the columns, of which the first counts most."""
    readings = [cells.orders(sheet, position) for position in positions]
    if len(readings) == 1:
        return readings[0]
    ranks = [[pd.factorize(key, sort=True)[0] for key in keys] for keys in readings]
    ways = (0, -1)[: max(map(len, ranks))]
    return [labels.combined([each[way] for each in ranks]) for way in ways]


@rlsim.kernel
def _stable_order(codes: Ints) -> Ints:
    """A counting sort, whose time is linear in the rows."""
    places = np.zeros(codes.max() + 2, np.int64)
    for code in codes:
        places[code + 1] += 1
    for code in range(1, len(places)):
        places[code] += places[code - 1]
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1
    return order


def _sorted_within(rows: Ints, same: Mask, key: Array) -> Ints:
    ranks = pd.factorize(key, sort=True)[0]
    return rows[np.argsort((~same).cumsum() * (ranks.max() + 1) + ranks[rows], kind="stable")]
