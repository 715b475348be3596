"""Asks how episodes end, where no flag says and where an unused column may say otherwise."""

from collections.abc import Iterable, Iterator

import numpy as np

from rlsim import Mask
from rlsim_plugins.sheets.doubts import Answer, Doubt
from rlsim_plugins.sources.log import marks
from rlsim_plugins.sources.log.clocks import Clock, clock_of
from rlsim_plugins.sources.log.marks import Mark
from rlsim_plugins.sources.log.options import ROLES
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode, Column


def ask_without_flags(view: ByEpisode, roles: Roles, is_final: Mask, blank: Mask) -> None:
    """For each episode: whether it stops in a state that is never left, and names no next state."""
    if blank.all() and not is_final.any() and _is_bare(view, roles):
        return
    of_column = marks.of_last_rows
    if blank.all() and view.last.all():
        if not roles.may_pay_durations:
            return
        of_column = marks.of_whole_episodes
    columns = view.columns(roles.spare, marks.may_mark)
    found = [pair for column in columns for pair in _both_ways(of_column(column), roles)]
    if is_final.all() and not found:
        return

    found.sort(key=lambda pair: -pair[0].evidence)
    nobody = np.zeros_like(blank)
    answers = [each for mark, each in found if mark.is_telling]
    answers += [_cutting(nobody, ends="terminated"), _cutting(~nobody, ends="truncated")]
    answers += [each for mark, each in found if not mark.is_telling]
    if not is_final.all():
        answers += _by_where_they_stop(view, roles, is_final, blank)
        answers += _cut_by_the_export(view, roles)
        for column in columns:
            answers += [each for _, each in _both_ways(marks.of_whole_episodes(column), roles)]
    if roles.is_empty("terminated") and not is_final.all():
        for column in [*view.columns(roles.all("state")), *columns]:
            lasting = marks.of_lasting_values(column)
            answers += [_cutting(~x.episodes, terminated=x.test, after_end="drop") for x in lasting]
    text = (
        f"{view.sheet.origin} does not say which episodes terminated, so that nothing follows, and "
        "which were cut, so that their future is unseen. Any flag, or test such as 'status=a|b', "
        "can be given as terminated or truncated."
    )
    raise Doubt("ends", text, answers)


def ask_beside_a_flag(view: ByEpisode, roles: Roles, terminated: Mask) -> None:
    """Another column may show that some of the episodes read as `terminated` were cut."""
    if has_terminated := bool(roles.all("terminated")):
        # A flag that leaves most episodes unfinished is not one that is set at every cut too.
        if roles.says_terminated or not roles.is_empty("truncated") or terminated.mean() <= 0.5:
            return
    elif not roles.is_empty("terminated"):
        return
    of_column, answers = marks.of_flag if has_terminated else marks.of_last_rows, []
    for column in view.columns(roles.spare, marks.may_mark):
        for mark in _distinct(of_column(column), terminated):
            if has_terminated:
                cut = mark.episodes | ~terminated
                answers.append(_cutting(cut, truncated=mark.test, ends="truncated"))
            else:
                answers.append(_cutting(~mark.episodes, terminated=mark.test))
    if answers:
        keywords = {"truncated": False} if has_terminated else {"ends": "terminated"}
        text = f"{view.sheet.origin}: an unused column may say how some episodes end."
        raise Doubt("ends", text, [_cutting(~terminated, "", **keywords), *answers])


def _is_bare(view: ByEpisode, roles: Roles) -> bool:
    """Whether it has only the roles' own names and counts of steps, and no date of export."""
    sheet = view.sheet
    own = set(map(sheet.find, ROLES))
    others = [at for at, name in enumerate(sheet.names) if name and at not in own]
    if len(counters := view.columns(others, _counts_steps)) < len(others):
        return False
    if view.order is not None:
        stops_last = view.order[view.last] == view.order.max()
        if len(np.unique(view.order[view.first][stops_last])) > 1:
            return False
    return all(map(_counts_steps, counters))


def _counts_steps(column: Column) -> bool:
    """From one number in every episode, or through the whole log."""
    is_next, number = np.diff(column.numbers) == 1, column.numbers
    starts_alike = (number[1:][column.last[:-1]] == number[0]).all()
    return bool(is_next.all() or (is_next[~column.last[:-1]].all() and starts_alike))


def _by_where_they_stop(
    view: ByEpisode, roles: Roles, is_final: Mask, blank: Mask
) -> Iterator[Answer]:
    if blank.all():
        for column in view.columns(roles.all("state")):
            yield from (each for _, each in _both_ways(marks.of_closing_values(column), roles))
        return
    if is_final.any():
        yield _cutting(~is_final, "all but those that reach a final state", ends="next_state")
    if blank.any():
        yield _cutting(~blank, terminated=f"{view.sheet.names[roles.all('next_state')[0]]}=")


def _cut_by_the_export(view: ByEpisode, roles: Roles) -> Iterator[Answer]:
    """Those that stop at the latest time. Their last rows do not show which of them went on."""
    tests: list[tuple[dict[str, str], Mask]] = []
    order = roles.all("order")
    if view.order is not None and roles.is_ordered_by_the_user and (order[1:] or view.tied.any()):
        tests.append(({"ends": "order"}, view.order[view.last] == view.order.max()))
    for column in view.columns([*(() if tests else order), *roles.spare], _never_falls):
        if clock := _never_falls(column):
            codes, texts = column.coded
            latest = codes[clock.key.argmax()]
            tests.append(
                ({"truncated": f"{column.name}={texts[latest]}"}, codes[view.last] == latest)
            )
    for keywords, cut in tests:
        if 1 < np.count_nonzero(cut) < len(cut):
            yield _cutting(
                cut, "all that stop at the latest time", **keywords, last_rows="state-if-cut"
            )


def _never_falls(column: Column) -> Clock | None:
    clock = clock_of(column)
    return clock if clock and clock.never_falls and clock.is_total else None


def _both_ways(own: list[Mark], roles: Roles) -> Iterator[tuple[Mark, Answer]]:
    """The data cannot tell whether a column marks those that terminated, or those that were cut."""
    offered: set[bytes] = set()
    for role in ("terminated", "truncated"):
        for mark in own:
            cut = ~mark.episodes if role == "terminated" else mark.episodes
            is_new = cut.any() and not cut.all() and cut.tobytes() not in offered
            if is_new and roles.is_empty(role):
                offered.add(cut.tobytes())
                yield mark, Answer({role: mark.test}, _cutting(cut).implies)


def _distinct(own: Iterable[Mark], among: Mask) -> list[Mark]:
    """Those that set some of these episodes apart from the others, each in its own way."""
    parting = [x for x in own if x.episodes[among].any() and not x.episodes[among].all()]
    return list({mark.episodes.tobytes(): mark for mark in reversed(parting)}.values())[::-1]


def _cutting(cut: Mask, which: str = "", **keywords: object) -> Answer:
    implies = f"{np.count_nonzero(cut):,} of {len(cut):,} would be cut"
    return Answer(keywords, f"{implies}: {which}" if which else implies)
