"""Puts a log's rows in order, episode by episode."""

import functools
import re
from collections.abc import Callable

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Array, Ints, Mask
from rlsim_plugins.sheets import cells, labels, times
from rlsim_plugins.sheets.sheet import Sheet, plain_name
from rlsim_plugins.sources.log import disorder, flagged, words
from rlsim_plugins.sources.log.roles import Roles

_MANY = 20
"""So many falls in `order`, with no rise, are no accident."""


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
class ByEpisode(_Sorted):
    rank: Ints
    """For each row, its episode's place among the sorted labels."""
    tied: Mask
    """The rows whose `order` is that of the row before."""
    order: Array | None
    """Each row's sort key, if there is an `order`."""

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


def episodes_of(sheet: Sheet, roles: Roles) -> ByEpisode:
    named = roles.all("episode")
    rank = labels.keys(sheet, named) if named else flagged.episodes(sheet, roles)
    view, tied, order = _in_order(sheet, roles, rank)
    return ByEpisode(sheet, view.rows, view(rank), tied, order)


def _in_order(sheet: Sheet, roles: Roles, rank: Ints) -> tuple[_Sorted, Mask, Array | None]:
    """Episodes in order of first appearance; their rows by `order`, and then as they stand."""
    together = np.count_nonzero(rank[1:] != rank[:-1]) == rank.max()
    episode = rank if together and (rank[1:] >= rank[:-1]).all() else pd.factorize(rank)[0]
    grouped = _Sorted(sheet, None if together else _stable_order(episode))
    same = np.append(False, np.diff(grouped(episode)) == 0)

    def falls(key: Array) -> Mask:
        return np.append(False, same[1:] & (key[1:] < key[:-1]))

    if not (positions := roles.all("order")):
        if roles.given["order"] is not False:
            disorder.refuse(sheet, roles, grouped(np.arange(len(rank))), same)
            _refuse_scattered(grouped, same)
        return grouped, np.zeros_like(same), None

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
        problem = (
            "it could be read two ways, as where day and month could be either way round; write "
            "dates as 2024-01-31, and months as 2024-01"
        )
        view.refuse(view(everything) != views[1](everything), position, problem)
    if view is not grouped:
        _refuse_falling_years(view, roles, falls)
    if not roles.all("episode"):
        problem = "it is lower than in row {before}, and no end flag lies between them"
        grouped.refuse(falls(keys[-1]) & falls(keys[0]), position, problem)
    tied = same & np.append(False, key[1:] == key[:-1])
    _refuse_scattered(view, tied)
    fallen = np.count_nonzero(falls(grouped(keys[0])))
    if fallen >= _MANY and fallen + np.count_nonzero(tied) == np.count_nonzero(same):
        problem = (
            "it ties with row {before}, and the rows run newest first, so either may be the "
            "earlier; put the rows oldest first, or add a column to order that tells them apart"
        )
        view.refuse(tied, position, problem)
    return view, tied, key


def _refuse_falling_years(view: _Sorted, roles: Roles, falls: Callable[[Array], Mask]) -> None:
    """Months alone would put January before the December that it follows."""
    sheet, order = view.sheet, roles.all("order")
    for position in (*roles.spare, *order[1:]):
        if not re.fullmatch(words.YEAR, plain_name(sheet.names[position])):
            continue
        codes, texts = cells.distinct(sheet.peek([position])[position])
        names = [sheet.names[at] for at in dict.fromkeys((position, *order))]
        problem = "it is lower than in row {before}, which order puts first; give order="
        listed = repr(names).replace("{", "{{").replace("}", "}}")
        view.refuse(falls(view(cells.levels(texts)[codes])), position, problem + listed)


def _refuse_scattered(view: _Sorted, unordered: Mask) -> None:
    """Rows in different partitions have no order of their own, unless those are by time."""
    sheet, has_year = view.sheet, False
    for position in sheet.partitions:
        codes, texts = cells.distinct(sheet.peek([position])[position])
        name = plain_name(sheet.names[position])
        is_timed = bool(re.fullmatch(words.TIMES + "|dt|ds|hour", name))
        has_year |= is_timed and bool(texts.str.match(r"(19|20)\d\d").all())
        may_wrap = not has_year and words.mentions(name, words.WRAPPING)
        if may_wrap or not (is_timed and texts.str.match(r"\d{4}|\d+$").all()):
            problem = "row {before} of the same episode is in another partition; give order"
            codes = view(codes)
            apart = unordered & np.append(False, codes[1:] != codes[:-1])
            view.refuse(apart, position, f"{problem}, as a column that tells them apart")


def _keys(sheet: Sheet, positions: list[int]) -> list[Array]:
    """A sort key for each reading of the columns, of which the first counts most."""
    readings = [times.orders(sheet, at, within=at != positions[0]) for at in positions]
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
