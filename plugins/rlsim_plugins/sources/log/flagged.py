"""The episodes of a log that has no column for them, and only flags their last rows."""

import re
from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sheets.sheet import Sheet, plain_name
from rlsim_plugins.sources.log import words
from rlsim_plugins.sources.log.roles import UNITS, Roles

_IDS = f"(.*_)?(id|{UNITS}|account|client|game|env|ep|run|trial|trajectory|path)(_?(id|no|index))?"
_STARTS = "steps?|t|time_?step|step_(id|index|no)|(is_)?first|episode_starts?"


def episodes(sheet: Sheet, roles: Roles) -> Ints:
    """Each row's episode, which runs from the row after one flag up to the next flag."""
    flags = [each for each in map(roles.flags, ("terminated", "truncated")) if each is not None]
    is_asked = roles.given["episode"] is False
    if not flags or sheet.partitions:
        remedy = "give the column that names the episodes as episode"
        remedy += "" if flags else ", or the flags on their last rows as terminated or truncated"
        present = ", ".join(repr(name) for name in sheet.names if name)
        raise rlsim.InputError(
            f"{sheet.origin} has no column 'episode'; {remedy}. Its columns are {present}"
        )
    ends: Mask = np.logical_or.reduce(flags)
    episode: Ints = np.append(0, ends[:-1].cumsum())
    _refuse_restarts(sheet, roles, np.append(True, ends[:-1]))
    spare = sheet.peek(list(roles.spare)) if roles.spare else pd.DataFrame()
    for position, plain in roles.spare.items():
        name, column = sheet.names[position], spare[position]
        if roles.given["truncated"] is not False and _flags_other_rows(column, plain, ends):
            raise rlsim.InputError(
                f"{sheet.origin}: the column {name!r} may mark where other episodes end; give "
                f"truncated={name!r}, terminated={name!r}, or truncated=False if it does not"
            )
        if not is_asked and _may_name_episodes(column, plain, ends, episode):
            raise rlsim.InputError(
                f"{sheet.origin} has no column 'episode'; give episode={name!r} if that column "
                "names them, or episode=False if each runs from one end flag to the next"
            )
    return episode


def _refuse_restarts(sheet: Sheet, roles: Roles, is_first: Mask) -> None:
    """A count of steps, or a flag on first rows, may show a start that follows no end flag."""
    for position in [*roles.spare, *roles.all("order")]:
        if re.fullmatch(_STARTS, plain_name(sheet.names[position])):
            codes = cells.distinct(sheet.peek([position])[position])[0]
            starts = codes == codes[0]
            if starts[is_first].all() and not starts.all() and (starts & ~is_first).any():
                raise sheet.fault(
                    int((starts & ~is_first).argmax()),
                    position,
                    "an episode seems to start here, after no end flag; flag the row before as "
                    "truncated, or number the episodes by a cumsum of these starts",
                )


def _flags_other_rows(column: "pd.Series[Any]", name: str, ends: Mask) -> bool:
    if not words.mentions(name, f"{words.ENDED}|{words.CUT}"):
        return False
    flags = cells.if_flags(column)
    return flags is not None and bool((flags & ~ends)[:-1].any())


def _may_name_episodes(column: "pd.Series[Any]", name: str, ends: Mask, episode: Ints) -> bool:
    """Whether it would part the rows otherwise than the flags do, and could be meant to."""
    codes, texts = cells.distinct(column)
    if not ((codes[1:] != codes[:-1]) & (episode[1:] == episode[:-1])).any():
        return False
    if re.fullmatch(_IDS, name):
        return True
    is_last_of_its_value = ~pd.Index(codes).duplicated("last")
    in_runs = np.count_nonzero(codes[1:] != codes[:-1]) < len(texts)
    fits = is_last_of_its_value[ends].all() and (in_runs or ends[:-1].sum() > 2)
    return bool(fits and len(texts) < len(codes))
