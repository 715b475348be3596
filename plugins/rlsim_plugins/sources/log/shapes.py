"""What a column's values say of how episodes end.

The sign is its shape: values that only last rows have. Words count only where the shape cannot
tell, as when every episode has one row, or the column is the same on all of an episode's rows.
"""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim import Array, Ints, Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.sheet import SCREENED_ROWS
from rlsim_plugins.sources.log import words
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.words import mentioning, mentions

_FEW = 20
"""More than a status has values, or one value has spellings."""
_UNLIKELY = 0.01


class MarkedRows(NamedTuple):
    rows: Mask
    test: str = ""
    """What follows the column's name in `terminated=` or `truncated=`."""


def may_end(name: str, column: "pd.Series[Any]", last: Mask, episode: Ints) -> bool:
    """Whether these first rows of a column leave it worth reading in full."""
    codes, texts = cells.distinct(column)
    going = np.bincount(codes[~last], minlength=len(texts)) > 0
    if going.any() and (_is_discount(name) or _all_alike(texts[going])):
        return True
    if _is_status(name, texts) and (
        mentions(name, "status")
        or mentioning(texts, words.FATES).any()
        or _mostly_last(codes, last).any()
    ):
        return True
    if len(texts) > max(_FEW, 0.9 * len(codes)):  # a value for each row, such as a timestamp
        return False
    whole_episodes = len(np.unique(episode * len(texts) + codes)) == len(np.unique(episode))
    return whole_episodes and (
        mentions(name, f"{words.FATES}|{words.EVENTS}")
        or bool(going.any() and cells.blank(texts).any())
    )


def by_name(view: ByEpisode, column: "pd.Series[Any]", name: str, last: Mask) -> MarkedRows | None:
    """A column named like an ending is passed over only if it holds many values, such as times."""
    if marks := _flagged(column) or by_last_rows(view, column, name, last):
        return marks
    codes, texts = cells.distinct(column)
    if len(texts) > 3:
        return None
    usual = min(texts, key=len) if last.all() else texts[codes[~last][0]]
    return _other_than(column, usual)


def by_last_rows(
    view: ByEpisode, column: "pd.Series[Any]", name: str, last: Mask
) -> MarkedRows | None:
    """The last rows that stand out from the others."""
    codes, texts = cells.distinct(column)
    going, level = np.bincount(codes[~last], minlength=len(texts)) > 0, cells.levels(texts)
    if not going.any():
        return None
    alike, usual = _all_alike(texts[going]), texts[going].iloc[0]
    if ((level[going] > 0) & (level[going] <= 1)).all() and (alike or _is_discount(name)):
        return MarkedRows((level == 0)[codes], "=0")
    if alike:
        if flagged := _flagged(column):
            return flagged
        odd = ~going & (texts.str.casefold() != usual.casefold()).to_numpy()
        if np.isnan(level[going]).all() and np.isin(level[odd], (0, 1)).all():  # NA, then 0 or 1
            return MarkedRows((level == 1)[codes], "=1")
        amount = not np.isnan(level[odd]).all()
        by_chance = usual and np.count_nonzero(~last) < 3 and not mentions(usual, words.STILL_GOING)
        if (amount or by_chance) and not mentions(name, words.CODES):
            return None
    else:
        odd = _closing(name, codes, texts, last)
    trait = (usual or not alike) and not view.changes(view(odd[codes])).any()
    if trait:
        return None
    stated = odd & ~cells.blank(texts)
    closing = stated if stated.any() else odd  # beside a named ending, a blank is a cut
    if closing[codes][last].all():
        # Every episode has an outcome, such as win or loss, which matters only if one names a cut.
        outcomes = texts[odd][:100]
        cuts = outcomes[mentioning(outcomes, words.STILL_GOING)]
        return _one_of(column, cuts) if len(cuts) else None
    return _other_than(column, usual) if alike else _one_of(column, texts[closing])


def _closing(name: str, codes: Ints, texts: "pd.Series[str]", last: Mask) -> Mask:
    """The values that close episodes, in a status that has several others."""
    if not _is_status(name, texts) or re.fullmatch(words.TIMES, name):
        return np.zeros(len(texts), bool)
    odd = _mostly_last(codes, last)
    chance = len(texts) * last.mean() ** np.bincount(codes)
    meant = (chance < _UNLIKELY) | mentioning(texts, words.FATES) | mentions(name, "status")
    return odd if (odd & meant).any() else np.zeros_like(odd)


def by_whole_episodes(
    view: ByEpisode, roles: Roles, column: "pd.Series[Any]", name: str
) -> MarkedRows | None:
    """The last rows of some episodes, by a column that is the same on all of an episode's rows.

    Survival data has that layout, but so has a trait such as a country. It takes a word, or the
    time of the last row, to tell them apart.
    """
    codes, texts = cells.distinct(column)
    if len(texts) < 2 or view.changes(view(codes)).any():
        return None
    # Where all are equally long, as in a log of single choices, an event is seldom an ending.
    uneven, last = np.ptp(view.lengths) > 0, view.unsorted(view.last)
    named = mentions(name, words.FATES) or (uneven and mentions(name, words.EVENTS))
    marks = (_flagged(column) if named else None) or _by_values(column, texts)
    if marks is None and named:
        marks = _by_usual_value(column, name, codes[last], texts)
    if marks is None and uneven:
        marks = _by_last_time(view, roles, column)
    if marks is None or marks.rows.all():
        return None
    return marks._replace(rows=marks.rows & last)


def _by_values(column: "pd.Series[Any]", texts: "pd.Series[str]") -> MarkedRows | None:
    for fates in (words.GONE, words.STILL_GOING):
        if len(texts) <= _FEW and (said := mentioning(texts, fates)).any():
            return _one_of(column, texts[said])
    return None


def _by_usual_value(
    column: "pd.Series[Any]", name: str, codes: Ints, texts: "pd.Series[str]"
) -> MarkedRows | None:
    """For a column named like an event, whose `codes` are given for each episode."""
    if cells.blank(texts).any():  # such as a date or a reason, for those that ended
        return _other_than(column, "")
    share = np.bincount(codes) / len(codes)
    coded = len(texts) <= 3 and not texts.str.contains("[A-Za-z]{2}").any()
    status = len(texts) <= _FEW and re.fullmatch(words.OUTCOMES, name)
    filled_in = share.max() > 0.25 and mentions(name, f"{words.GONE}|end")  # 0, or 9999-12-31
    if coded or filled_in or (status and not mentioning(texts, words.VERDICTS).any()):
        return _other_than(column, texts[share.argmax()])
    return None


def _by_last_time(view: ByEpisode, roles: Roles, column: "pd.Series[Any]") -> MarkedRows | None:
    """The episodes for which it is their last row's time, if all others have one value."""
    rows = view(np.arange(len(column)))[view.last][:SCREENED_ROWS]

    def spelt(values: "pd.Series[Any]") -> Array:
        codes, texts = cells.distinct(values)
        return texts.mask(cells.blank(texts), "").str.removesuffix(".0").to_numpy()[codes]

    own, lengths = spelt(column.iloc[rows]), pd.Series(view.lengths[:SCREENED_ROWS])
    timed = [p for p, name in roles.spare.items() if re.fullmatch(words.TIMES, name)]
    timed += roles.all("order") + roles.maybe_order
    times = view.sheet.peek(timed).iloc[rows].items() if timed else ()
    for time in (lengths, lengths - 1, *(values for _, values in times)):
        matches = own == spelt(time)
        if len(set(own[matches])) > 2 and len(rest := set(own[~matches])) == 1:
            return _other_than(column, rest.pop())
    return None


def _is_status(name: str, texts: "pd.Series[str]") -> bool:
    """Whether it holds a flag or a few words. Other numbers are amounts, unless it is so named."""
    if len(texts) > _FEW:
        return False
    return mentions(name, "status") or not texts.str.match(r"(?![01](\.0)?$)\W?\d").any()


def _mostly_last(codes: Ints, last: Mask) -> Mask:
    """The values that other rows all but lack. A stray one must not hide an ending."""
    on_last, elsewhere = (np.bincount(codes, rows) for rows in (last, ~last))
    rare: Mask = 20 * elsewhere * max(1, last.sum() / max((~last).sum(), 1)) <= on_last
    return rare


def _is_discount(name: str) -> bool:
    return mentions(name, "discount|gamma")


def _all_alike(texts: "pd.Series[str]") -> bool:
    if len(texts) > _FEW:
        return False
    level = cells.levels_or_zero(texts)
    return texts.str.casefold().nunique() <= 1 or bool((level == level[0]).all())


def _flagged(column: "pd.Series[Any]") -> MarkedRows | None:
    flags = cells.if_flags(column)
    return None if flags is None else MarkedRows(flags)


def _other_than(column: "pd.Series[Any]", usual: str) -> MarkedRows:
    """The rows with another value or, if there are none, the blanks."""
    rows = cells.passing(column, usual, must_equal=False)
    return MarkedRows(rows, f"!={usual}") if rows.any() else _one_of(column, [""])


def _one_of(column: "pd.Series[Any]", values: Iterable[str]) -> MarkedRows:
    value = "|".join(values)
    return MarkedRows(cells.passing(column, value), f"={value}")
