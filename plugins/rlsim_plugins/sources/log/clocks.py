"""How a column moves within episodes, if it could tell the time."""

import functools
from collections.abc import Iterator

import attrs
import numpy as np

from rlsim import Array, Floats, Ints, Mask
from rlsim_plugins.sheets import cells, times
from rlsim_plugins.sources.log.view import Column, once_for_a_column

_ERRORS = 4
"""In standard errors, beyond which falls outnumber rises by no accident."""
_MOSTLY = 0.85


@attrs.frozen(slots=False, eq=False)
class Clock:
    """One reading of a column as numbers, with NaN for its blanks."""

    name: str
    key: Floats
    last: Mask
    holds_dates: bool = False
    can_order: bool = True
    """It could be given as `order`."""

    @functools.cached_property
    def _filled(self) -> tuple[Floats, Ints]:
        """The numbers that are there, and the episode of each."""
        filled = np.isfinite(self.key)
        return self.key[filled], (self.last.cumsum() - self.last)[filled]

    @functools.cached_property
    def moves(self) -> Floats:
        """From each row to the next of its episode."""
        key, episode = self._filled
        return np.asarray(np.diff(key)[np.diff(episode) == 0])

    @property
    def falls(self) -> int:
        return int(np.count_nonzero(self.moves < 0))

    @property
    def never_falls(self) -> bool:
        return bool(not self.falls and self.moves.any())

    @property
    def is_total(self) -> bool:
        """Whether it tells all the rows of an episode apart."""
        return bool(self.moves.all() and np.isfinite(self.key).all())

    @functools.cached_property
    def wraps(self) -> Mask:
        """The moves that may go round a cycle, as from December to January."""
        span = np.ptp(self._filled[0]) + 1 if len(self.moves) else 0
        is_cycle = span > 3 and not (self.holds_dates or (self.moves % 1).any())
        return (np.abs(self.moves) > span / 2) & is_cycle

    @functools.cached_property
    def runs_backwards(self) -> bool:
        if not self.falls or (self._is_flag and not self.moves.all()):
            return False
        for moves in (self.moves, np.where(self.wraps, -self.moves, self.moves)):
            falls, rises = np.count_nonzero(moves < 0), np.count_nonzero(moves > 0)
            if falls - rises > _ERRORS * np.sqrt(falls + rises) or not rises:
                return True
        return False

    @functools.cached_property
    def counts_steps(self) -> bool:
        """Whether each episode's numbers, once sorted, rise one at a time."""
        key, episode = self._filled
        if not self.moves.any() or self._is_flag:
            return False
        gaps = self.moves
        if self.falls:
            gaps = np.diff(key[np.lexsort((key, episode))])[np.diff(episode) == 0]
        moving = gaps[gaps != 0]
        return bool(2 * len(moving) > len(gaps) and np.mean(moving == 1) >= _MOSTLY)

    @property
    def tells_time(self) -> bool:
        return self.holds_dates or self.counts_steps

    @property
    def is_time_with_ties(self) -> bool:
        rises_by_one = np.isin(self.moves, (0, 1)).all() and self.moves.any() and not self._is_flag
        return bool((self.holds_dates or rises_by_one) and not self.moves.all())

    @property
    def _is_flag(self) -> bool:
        key = self._filled[0]
        return bool(((key == key.min()) | (key == key.max())).all())


@once_for_a_column
def clock_of(column: Column) -> Clock | None:
    """Of several readings of its dates, one that runs backwards, or else the one that fits."""
    readings = [Clock(column.name, key, column.last, *how) for key, *how in _readings(column)]
    return min(readings, key=lambda x: (not x.runs_backwards, x.falls), default=None)


def _readings(column: Column) -> Iterator[tuple[Array, bool, bool]]:
    """Each with whether it is of dates, and whether `order` could sort by it."""
    if column.cells.dtype.kind in "mM":
        yield column.cells.rank(method="dense").to_numpy(), column.cells.dtype.kind == "M", True
        return
    number = column.numbers
    if len(known := number[np.isfinite(number)]):
        since_1970 = any(((known > s) & (known < 2.2 * s)).all() for s in (1e9, 1e12, 1e15, 1e18))
        yield number, since_1970, True
        if not times.packed_formats(f"{known[0]:.12g}") and column.cells.dtype.kind != "O":
            return
    codes, texts = column.coded
    has_digits = texts.str.contains(r"\d")  # beside such texts, a word stands for a blank
    if (filled := texts[has_digits if has_digits.any() else ~cells.blank(texts)]).empty:
        return
    for form, moments in times.moments(filled).items():
        if moments.notna().all():
            key = moments.rank(method="dense") if moments.dtype.kind in "mM" else moments
            by_row = key.reindex(texts.index).to_numpy(float)[codes]
            is_dated = times.is_dated(form, filled.iloc[0])
            yield by_row, is_dated, is_dated or form not in ("%b", "period")
