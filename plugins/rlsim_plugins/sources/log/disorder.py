"""Asks about a column that runs against the order of the rows."""

import numpy as np

from rlsim import Array
from rlsim_plugins.sheets.doubts import Answer, Doubt, answer
from rlsim_plugins.sources.log.clocks import Clock, clock_of
from rlsim_plugins.sources.log.duplicates import differing
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode, Column

_AS_THEY_STAND = answer("the rows stand in order", order=False)
_REVERSED = answer("the rows stand in reverse", newest_first=True)
_DAYS = 366
_CYCLES = (12, 52, 53)
"""The months and the weeks of a year."""


def ask_about_unused(view: ByEpisode, roles: Roles) -> None:
    """For a log with no `order`, whose rows are seen as they stand."""
    if not roles.is_empty("order") or roles.options.newest_first is not None or view.last.all():
        return
    is_scattered = view.rows is not None

    def may_fit(column: Column) -> bool:
        x = clock_of(column)
        return x is not None and (
            x.runs_backwards or x.tells_time or x.is_time_with_ties or (is_scattered and x.is_total)
        )

    clocks = [x for x in map(clock_of, view.columns(roles.spare, may_fit)) if x is not None]
    rising = [
        x for x in clocks if x.is_total and ((x.moves > 0) | x.wraps).all() and not x.runs_backwards
    ]
    if any(x.holds_dates for x in rising):  # unlike a number, a date can only run forward
        return
    is_told_apart = any(x.counts_steps and np.ptp(np.diff(x.key)) for x in rising)
    against = [
        x
        for x in clocks
        if _runs_against(x)
        or (not is_told_apart and _is_repeated(view, roles, x))
        or (is_scattered and not rising and x.is_total)
    ]
    answers = [_sorting(view, x) for x in against if _can_sort(x)]
    # With no column for the episodes, sorting within them could not move their flags.
    if any(x.runs_backwards and not (_can_sort(x) and roles.all("episode")) for x in against):
        answers.append(_REVERSED)
    names = ", ".join(repr(x.name) for x in against)
    text = f"{names} may show that the rows are out of order, or repeated"
    if parts := _spanned_partitions(view):
        text = "episodes span partitions, which may not be in order of time"
        answers.append(answer("the partitions give the order", order=parts))
    if against or parts:
        text = f"{view.sheet.origin}: {text}."
        raise Doubt("order", text, [_AS_THEY_STAND, *answers], usual=_AS_THEY_STAND)


def _runs_against(clock: Clock) -> bool:
    if clock.runs_backwards or not clock.tells_time:
        return clock.runs_backwards
    # Going round a cycle is no fall, unless the column leaps forward too.
    wraps = clock.wraps & (not (clock.wraps & (clock.moves > 0)).any())
    return bool(((clock.moves < 0) & ~wraps).any())


def _is_repeated(view: ByEpisode, roles: Roles, clock: Clock) -> bool:
    """Whether rows stand twice: as copies after a bad join, or in a later export lower down."""
    if not (clock.never_falls and clock.is_time_with_ties):
        return False
    tied = ~view.first & ~view.changes(clock.key)
    is_appended = view.rows is not None and (np.diff(view.unsorted(clock.key)) < 0).any()
    return (
        bool(is_appended and np.mean(clock.moves != 0) > 0.5)
        or not differing(view, roles, tied).any()
    )


def _can_sort(clock: Clock) -> bool:
    """Reversing is safer than sorting by a column with ties, blanks or a new year in it."""
    is_steady = clock.is_total and not (clock.wraps & (clock.moves > 0)).any()
    return clock.can_order and (is_steady or not clock.runs_backwards)


def _sorting(view: ByEpisode, clock: Clock) -> Answer:
    moved = len(np.unique(view.rank[view.falls(clock.key)]))
    implies = f"{moved:,} of {np.count_nonzero(view.last):,} episodes would be put in another order"
    return answer(implies if moved else "it is the time", order=clock.name)


def _spanned_partitions(view: ByEpisode) -> list[str]:
    """Folders are read in order of their names, which is that of time from a year on."""
    columns, has_year = view.columns(view.sheet.partitions), False
    for column in columns:
        texts = column.coded[1]
        has_year |= bool(texts.str.match(r"(19|20)\d\d").all())
        if not (column.is_trait or (has_year and texts.str.match(r"\d{4}|\d+$").all())):
            return [each.name for each in columns if not each.is_trait]
    return []


def ask_about_order(standing: ByEpisode, view: ByEpisode, key: Array, roles: Roles) -> None:
    """`view` is sorted by `order`, whose `key` is given for the rows as they were `standing`."""
    order, options = roles.all("order"), roles.options
    falls = np.count_nonzero(standing.falls(key))
    is_reversed = falls > 1 and 2 * falls > np.count_nonzero(standing.changes(key))
    keeps_ties = options.duplicates == "keep" and options.newest_first is None
    if is_reversed and keeps_ties and view.tied.any():
        problem = "it ties with row {before}, and the other rows run newest first."
        kept = answer("rows that tie stand oldest first", newest_first=False)
        raise Doubt("order", view.where(view.tied, order[-1], problem), [_REVERSED, kept])
    if falls and (len(order) > 1 or 0 <= key.min() <= key.max() <= _DAYS):
        _ask_about_years(view, roles)
    if falls and len(order) == 1 and key.min() == 1 and key.max() in _CYCLES:
        _ask_about_a_cycle(Clock(view.sheet.names[order[0]], key.astype(float), view.last), roles)


def _ask_about_years(view: ByEpisode, roles: Roles) -> None:
    """Months alone would put January before the December that it follows."""
    order = roles.all("order")
    names = [view.sheet.names[position] for position in order]
    for year in view.columns([*roles.spare, *order[1:]], _holds_years):
        if _holds_years(year) and (fallen := view.falls(year.numbers)).any():
            text = view.where(fallen, order[0], f"{year.name!r} is lower than in row {{before}}.")
            first = answer("that year comes first", order=[*dict.fromkeys([year.name, *names])])
            ignored = answer("it is not the year", ignore=roles.ignoring([year.name]))
            raise Doubt("order", text, [first] if year.name in names else [first, ignored])


def _ask_about_a_cycle(clock: Clock, roles: Roles) -> None:
    """The rows may follow the months or the weeks steadily, though into another year."""
    forward = ((clock.moves > 0) != clock.wraps)[clock.moves != 0]
    if (clock.moves > 0).any() and (forward.all() or not forward.any()):
        text = f"{roles.sheet.origin}: {clock.name!r} goes round the year, so it cannot sort rows."
        backwards = answer(_REVERSED.implies, order=False, newest_first=True)
        raise Doubt("order", text, [_AS_THEY_STAND, backwards])


def _holds_years(column: Column) -> bool:
    number = column.numbers
    return bool(((number >= 1900) & (number <= 2100) & (number == number.round())).all())
