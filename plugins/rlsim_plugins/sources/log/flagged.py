"""The episodes of a log that has no column for them."""

import numpy as np
import pandas as pd

from rlsim import InputError, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.doubts import Answer, Doubt, answer, counted
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import FEW, ByEpisode, Column


def end_flags(roles: Roles) -> Mask | None:
    """The rows of the sheet that some flag marks as the last of an episode."""
    flags = [each for each in map(roles.flags, ("terminated", "truncated")) if each is not None]
    if not flags and roles.is_last is not None:
        return cells.flags(roles.sheet, roles.is_last)
    return np.logical_or.reduce(flags) if flags else None


def episodes(roles: Roles) -> ByEpisode:
    """Each runs from the row after one flag up to the next. With no flags, each is one row."""
    sheet, options, ends = roles.sheet, roles.options, end_flags(roles)
    if is_unflagged := ends is None and bool(sheet.sequels):  # they say where one episode went last
        ends = np.zeros(len(sheet), bool)
    view = ByEpisode(sheet, None, np.arange(len(sheet)) if ends is None else ends.cumsum() - ends)
    if ends is not None and roles.all("environment"):
        streams = ByEpisode.of(sheet, labels.keys(sheet, roles.all("environment")))
        closing = streams(ends) | streams.last
        view = ByEpisode.of(sheet, streams.unsorted(closing.cumsum() - closing))
    if ends is None and options.episode is False and options.ends:
        return view
    if ends is None or sheet.partitions:
        raise _lacking(view, roles, has_flags=ends is not None)

    if roles.is_empty("environment"):
        _ask_about_turns(view, roles)
    ends, answers, restarts = view(ends), [], []
    if options.episode is not False:
        naming = [
            x for x in view.columns(roles.spare, _has_no_fractions) if _parts_otherwise(x, ends)
        ]
        answers = [*map(_naming, naming), *_subjects(view, roles)]
        answers += _stacked(view, roles, [x.name for x in naming])
    if options.truncated is not False and not roles.is_rlds:
        columns = view.columns([*roles.spare, *roles.all("order")], _has_no_fractions)
        restarts = [x.name for x in columns if _restarts(x, view.first)]
        if is_unflagged:
            answers += [a for x in columns for a in _flagging(x, ends, "terminated")]
        if not roles.all("truncated"):
            answers += [a for x in columns if x.name not in restarts for a in _flagging(x, ends)]
        answers += _row_by_row(view, roles)
    if not (answers or restarts):
        return view
    text = f"{sheet.origin} has no column 'episode', and could be parted in more than one way."
    if restarts:
        text += (
            f" By {restarts[0]!r}, an episode seems to start after no end flag; if so, number the "
            "episodes by a cumsum of such starts."
        )
    count = f"{counted(view.rank[-1] + 1, 'episode')}, each from one end flag to the next"
    declared: dict[str, object] = {}
    if not roles.all("truncated"):
        declared = {"truncated": False}
    elif any(sheet.names[at] in restarts for at in roles.all("order")):
        raise InputError(text)  # a column that has a role cannot be ignored
    elif restarts:
        declared = {"ignore": roles.ignoring(restarts)}
    raise Doubt("episode", text, [*answers, answer(count, episode=False, **declared)])


def _ask_about_turns(view: ByEpisode, roles: Roles) -> None:
    """The rows of a vector environment take turns, as 0, 1, 2, 0, 1, 2."""
    turning = [x for x in view.columns(roles.spare, _takes_turns) if _takes_turns(x)]
    if turning := [x for x in turning if len(np.unique(x.coded[0][view.first])) > 1]:
        # What takes turns may be the time, in streams that stand one below another.
        stacked = [x for x in view.columns(roles.spare, _has_no_fractions) if _in_runs(x)]
        answers = list(map(_streaming, sorted([*turning, *stacked], key=lambda x: len(x.coded[1]))))
        text = f"{view.sheet.origin} has no column 'episode', and may hold several streams."
        raise Doubt("episode", text, [*answers, answer("it is one", environment=False)])


def _takes_turns(column: Column) -> bool:
    """Mostly, since some rows may have been left out."""
    codes, n = column.coded[0], len(column.coded[1])
    return 1 < n <= len(codes) / 3 and bool(np.mean(np.diff(codes) % n == 1) > 0.7)


def _lacking(view: ByEpisode, roles: Roles, *, has_flags: bool) -> Doubt:
    columns = view.columns(roles.spare, _has_no_fractions)
    answers = [
        _naming(x) for x in columns if _has_no_fractions(x) and (_in_runs(x) or _is_varied(x))
    ]
    answers += _subjects(view, roles)
    if not has_flags:
        answers += [
            a for x in columns for a in _flagging(x, np.zeros_like(view.last), "terminated")
        ]
        answers += _row_by_row(view, roles)
        each = f"each of the {len(view.rank):,} rows is an episode"
        answers.append(answer(each, episode=False, ends="terminated"))
    text = f"{view.sheet.lacks(repr('episode'))}. Give the column that names the episodes."
    return Doubt("episode", text, answers)


def _subjects(view: ByEpisode, roles: Roles) -> list[Answer]:
    """In a table of survival, each row has a name of its own."""
    columns = view.columns(roles.spare if roles.may_pay_durations else [], _has_no_fractions)
    return [_naming(x) for x in columns if _has_no_fractions(x) and len(x.coded[1]) == len(x.cells)]


def _row_by_row(view: ByEpisode, roles: Roles) -> list[Answer]:
    """A table of survival need not name its subjects. The rows with no event are then cuts."""
    stays = roles.all("next_state") in ([], roles.all("state"))
    if roles.says_terminated or roles.all("truncated") or not (stays and roles.may_pay_durations):
        return []
    answers, named = [], roles.flags("terminated")
    for event in view.columns(roles.all("terminated") or roles.spare, _has_no_fractions):
        ends = event.flags if named is None else view(named)
        codes, texts = event.coded
        if ends is not None and ends.any() and not ends.all() and len(texts) <= FEW:
            keywords = {"terminated": event.name} if named is None else {}
            keywords["truncated"] = f"{event.name}={'|'.join(texts[np.unique(codes[~ends])])}"
            each = f"each row is an episode, and {np.count_nonzero(~ends):,} were cut"
            answers.append(answer(each, episode=False, **keywords))
    return answers


def _stacked(view: ByEpisode, roles: Roles, naming: list[str]) -> list[Answer]:
    """Streams that stand one below another: each opens, after no flag, as an episode does."""
    columns = view.columns(roles.spare if roles.is_empty("environment") else [], _has_no_fractions)
    answers = []
    for column in (x for x in columns if x.name not in naming and _in_runs(x)):
        state = view(labels.keys(view.sheet, roles.all("state")))
        openings = state[view.changes(column.coded[0])]
        if len(openings) and np.isin(openings, state[view.first]).all():
            answers.append(_streaming(column))
    return answers


def _streaming(column: Column) -> Answer:
    return answer(f"{len(column.coded[1]):,} streams", environment=column.name)


def _naming(column: Column) -> Answer:
    return answer(f"{len(column.coded[1]):,} episodes", episode=column.name)


def _flagging(column: Column, ends: Mask, role: str = "truncated") -> list[Answer]:
    """If it is a flag that would close other episodes. Few rows are last rows."""
    flags = column.flags
    if flags is None or not (flags & ~ends)[:-1].any() or 2 * flags.sum() > len(flags):
        return []
    count = np.count_nonzero((flags | ends)[:-1]) + 1
    return [Answer({"episode": False, role: column.name}, f"{count:,} episodes")]


def _has_no_fractions(column: Column) -> bool:
    return not (column.cells.dtype.kind == "f" and (np.modf(column.numbers)[0] > 0).any())


def _in_runs(column: Column) -> bool:
    codes, texts = column.coded
    return 1 < len(texts) < len(codes) and bool(np.count_nonzero(np.diff(codes)) < len(texts))


def _is_varied(column: Column) -> bool:
    codes, texts = column.coded
    return FEW < len(texts) < 0.9 * len(codes)


def _parts_otherwise(column: Column, ends: Mask) -> bool:
    """Whether it could name the episodes, which would then not be those of the flags."""
    codes, texts = column.coded
    if column.is_trait or len(texts) == len(codes):
        return False
    closes_its_value = ~pd.Index(codes).duplicated("last")
    return bool(closes_its_value[ends].all() and (_in_runs(column) or ends[:-1].sum() > 2))


def _restarts(column: Column, first: Mask) -> bool:
    """Whether it counts steps or flags first rows, and shows a start that follows no end flag."""
    number = column.numbers
    starts = number == number[0]
    if not starts[first].all() or starts.all() or not (starts & ~first).any():
        return False
    if column.flags is not None and column.flags[0]:
        return bool(starts[~first].mean() < 0.5)
    return bool((np.diff(number)[~starts[1:]] == 1).all())
