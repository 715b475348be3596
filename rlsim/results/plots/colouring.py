"""Gives each method its colour by its place in the whole study, so that selecting changes none."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from rlsim.results.analysis import Analysis
from rlsim.results.plots import style
from rlsim.storage.layout import Layout


def pens(
    result: Analysis, lines: pd.DataFrame, by: Sequence[str], apart: Sequence[str]
) -> list[style.Pen]:
    """For each row of `lines`, which differ in the columns `apart`. Some may be alike.

    Unless colour goes `by` something else, it shows the group or, in a study of one, the line.
    """
    groups = (layout.learner_frame["group"] for layout in (result.unselected, result.layout))
    has_methods = any(each.nunique() > 1 for each in groups)
    if has_methods and list(by[:1]) in ([], ["group"]) and len(lines) <= len(style.STROKES):
        by = ["group"]
    by = by or _long_sweep(result.unselected, apart)
    ordered = is_ordered(lines, by)
    lacking = lines[by[0]].isna().to_numpy() if ordered else [False] * len(lines)
    found, count = places(result, lines[[not each for each in lacking]], by or apart, ordered)
    every, left = style.pens(count, ordered=ordered), iter(found)
    drawn = [{"color": style.ink(0.55)} if lacks else dict(every[next(left)]) for lacks in lacking]
    for place in set(found):
        kin = [pen for pen in drawn if pen == every[place]]
        for pen, tone in zip(kin, style.tones(every[place]["color"], len(kin)), strict=True):
            pen["color"] = tone
        for pen, stroke in zip(kin[1:], style.STROKES[1:], strict=False):
            pen.update(stroke)
    return drawn


def is_ordered(lines: pd.DataFrame, by: Sequence[str]) -> bool:
    return len(by) == 1 and pd.api.types.is_numeric_dtype(lines[by[0]])


def places(
    result: Analysis, lines: pd.DataFrame, columns: Sequence[str], ordered: bool
) -> tuple[list[int], int]:
    """Each line's place among the values that these columns have, and the number of those.

    They are the study's values, unless it has too many to tell apart, and then the lines' own.
    """
    most = style.LONGEST_LEGEND if list(columns) == ["group"] else style.FEW_LINES
    wanted = _rows(lines, columns)
    rosters = [*_rosters(result, lines, columns, most), lines]
    for roster in rosters:
        in_order = roster.sort_values(list(columns)) if ordered else roster
        place = {row: i for i, row in enumerate(dict.fromkeys(_rows(in_order, columns)))}
        if ordered and (None,) not in wanted:
            place.pop((None,), None)
        if place.keys() >= set(wanted):
            break
    return [place[row] for row in wanted], len(place)


def _rosters(
    result: Analysis, lines: pd.DataFrame, columns: Sequence[str], most: int
) -> Iterator[pd.DataFrame]:
    for layout in (result.unselected, result.layout):
        left, parts = list(columns), []
        for frame in (layout.learner_frame, layout.source_frame, layout.problem_frame, lines):
            if own := [name for name in left if name in frame]:
                parts.append(frame[own].drop_duplicates().head(most + 1))
                left = [name for name in left if name not in own]
        if len(roster := functools.reduce(lambda a, b: a.merge(b, "cross"), parts)) <= most:
            yield roster


def _rows(frame: pd.DataFrame, columns: Sequence[str]) -> list[tuple[Any, ...]]:
    cells = frame[list(columns)].astype(object)
    return list(cells.where(cells.notna(), None).itertuples(False, None))


def _long_sweep(layout: Layout, apart: Sequence[str]) -> list[str]:
    """The number that the lines of the whole study differ in, if they differ in nothing else."""
    learners = layout.learner_frame
    names = layout.parameters if "learner" in apart else [n for n in apart if n in learners]
    counts = learners[names].nunique(dropna=False)
    swept = list(counts.index[counts > 1])
    is_long = is_ordered(learners, swept) and style.LONG_SWEEP <= counts.max() <= style.FEW_LINES
    return swept if is_long else []
