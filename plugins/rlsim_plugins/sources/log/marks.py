"""The tests by which a column would set some episodes apart from the others."""

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from rlsim import Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sources.log.clocks import clock_of
from rlsim_plugins.sources.log.view import FEW, Column, once_for_a_column

_LISTED = 4
"""A column with no more values than this gets a test for each."""
_UNLIKELY = 0.01


class Mark(NamedTuple):
    test: str
    """As `terminated` and `truncated` take it."""
    episodes: Mask
    evidence: float = 0.0
    """Minus the logarithm of the chance that it would fall on last rows alone."""

    @property
    def is_telling(self) -> bool:
        return self.evidence > -math.log(_UNLIKELY)


@once_for_a_column
def may_mark(column: Column) -> bool:
    return column.is_trait or len(np.unique(column.coded[0][~column.last])) <= FEW


@once_for_a_column
def of_flag(column: Column) -> list[Mark]:
    """For a column that has one value on all rows but the last."""
    (codes, texts), going = column.coded, _going(column)
    if column.last.all() or going.sum() > FEW:
        return []
    if (flags := column.flags) is not None and not flags[~column.last].any():
        return [_on_last_rows(column, column.name, flags, 1)]
    usual = _spelt(texts[going].iloc[0])
    odd = ~cells.passing(texts, usual)
    if odd[going].any():
        return []
    # Amounts name no ending, and two rows may share a value by chance.
    is_amount = (np.modf(column.numbers[odd[codes]])[0] > 0).any()
    is_listed = odd.sum() <= _LISTED and not (is_amount or (usual and (~column.last).sum() < 3))
    tests = [("=", _spelt(text)) for text in texts[odd]] if is_listed else [("=", "0")]
    return list(_tested(column, [*tests, ("!=", usual)], 1))


def of_closing_values(column: Column) -> list[Mark]:
    """For a column with some values that only last rows have."""
    closing = [_spelt(text) for text in column.coded[1][~_going(column)].head(FEW + 1)]
    if not 0 < len(closing) <= FEW:
        return []
    values = ["|".join(closing), *(closing if len(closing) <= _LISTED else ())]
    return list(_tested(column, [("=", value) for value in values], len(column.coded[1])))


@once_for_a_column
def of_last_rows(column: Column) -> list[Mark]:
    """For a flag, or for a status that has several values on the way."""
    if (marks := of_flag(column)) or _going(column).sum() > FEW:
        return marks
    marks = [mark for mark in of_closing_values(column) if mark.is_telling]
    clock = clock_of(column) if marks else None
    if clock and (clock.tells_time or clock.is_time_with_ties):
        return []  # its latest value is only on last rows, whatever became of their episodes
    return [] if clock and clock.is_total and (clock.runs_backwards or clock.never_falls) else marks


@once_for_a_column
def of_lasting_values(column: Column) -> list[Mark]:
    """For a flag or a state that, once it is reached, stands on all the rows that follow."""
    codes, texts = column.coded
    now, then = codes[:-1][~column.last[:-1]], codes[1:][~column.last[:-1]]
    lasting = np.setdiff1d(np.intersect1d(now[now == then], then[now != then]), now[now != then])
    return [
        Mark(f"{column.name}={_spelt(texts[code])}", codes[column.last] == code)
        for code in (lasting if len(lasting) <= _LISTED and len(texts) <= FEW else ())
    ]


@once_for_a_column
def of_whole_episodes(column: Column) -> list[Mark]:
    """Survival data says how episodes end in this way, though a country would look the same."""
    codes, texts = column.coded
    if len(texts) < 2 or not column.is_trait:
        return []
    listed = texts
    if len(texts) > _LISTED:  # such as a date, with a blank or a 0 for those that have none
        uses = np.bincount(codes[column.last])
        listed = texts[cells.blank(texts) | (uses > max(3 * np.sort(uses)[-2], uses.sum() / FEW))]
    return [
        Mark(f"{column.name}={value}", cells.passing(texts, value)[codes[column.last]])
        for value in map(_spelt, listed)
    ]


def _tested(column: Column, tests: Iterable[tuple[str, str]], tries: int) -> Iterator[Mark]:
    codes, texts = column.coded
    for sign, value in tests:
        rows = cells.passing(texts, value, sign == "=")[codes]
        if "=" not in value and not rows[~column.last].any():
            yield _on_last_rows(column, f"{column.name}{sign}{value}", rows, tries)


def _on_last_rows(column: Column, test: str, rows: Mask, tries: int) -> Mark:
    evidence = -np.count_nonzero(rows) * math.log(column.last.mean()) - math.log(tries)
    return Mark(test, rows[column.last], float(evidence))


def _going(column: Column) -> Mask:
    """The values that stand on a row before some episode's last."""
    codes, texts = column.coded
    return np.bincount(codes[~column.last], minlength=len(texts)) > 0


def _spelt(text: str) -> str:
    return "" if text.casefold() in cells.BLANKS else text
