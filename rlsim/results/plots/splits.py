"""Which rows of a frame a plot draws, and in which panel. Its captions are plain text."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import pandas as pd

from rlsim.core.columns import OF_LEARNER, listed
from rlsim.core.errors import InputError, unknown
from rlsim.results import captions
from rlsim.storage.layout import Layout

Caption: TypeAlias = Callable[[str, Any], str]
"""From a column and a value in it."""
Cells: TypeAlias = list[tuple[str, pd.DataFrame]]
"""Some panels' captions and rows."""

MOST_PROBLEM_PANELS, MOST_PANELS = 12, 36


def caption(column: str, value: Any) -> str:
    """Of a parameter, or of a column that holds names."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return f"{captions.of_parameter(column)} not given"
    is_a_name = column in (*OF_LEARNER, "source", "problem") or column.startswith("_")
    return str(value) if is_a_name else captions.of_setting(column, value)


def captioner(layout: Layout, unit: str | None = None) -> Caption:
    """Captions for any column of a result's frames. `unit` is another word for its own."""
    names = {"learner": captions.in_layout(layout), "group": captions.of_groups(layout)}

    def of(column: str, value: Any) -> str:
        if column in names:
            return names[column][value]
        if column == layout.unit:
            return captions.of_moment(unit or column, int(value))
        is_ours = column in (*OF_LEARNER, "problem", *layout.parameters, *layout.source_frame)
        if is_ours or pd.isna(value) is True:
            return caption(column, value)
        return captions.of_level(column, value)

    return of


def levels(frame: pd.DataFrame, column: str | None, name: Caption) -> Cells:
    """The rows for each value of a column, with a caption; all rows if there is no column."""
    if column is None:
        return [("", frame)]
    if column not in frame:
        raise unknown("column", column, public_columns(frame))
    return [(name(column, value), rows) for value, rows in frame.groupby(column, dropna=False)]


def public_columns(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame.columns if not name.startswith("_")]


def grid(frame: pd.DataFrame, rows: str | None, columns: str | None, name: Caption) -> list[Cells]:
    """The levels of one column within those of another."""
    cells = [
        [
            ("\n".join(filter(None, (row, column))), own)
            for column, own in levels(each, columns, name)
        ]
        for row, each in levels(frame, rows, name)
    ]
    refuse_many_panels(sum(map(len, cells)))
    return cells


def refuse_many_panels(count: int) -> None:
    if count > MOST_PANELS:
        raise InputError(f"that would be more than {MOST_PANELS} panels; draw fewer groups")


def scales_in(rows: pd.DataFrame) -> frozenset[int]:
    """Panels may have one scale if these are the same."""
    return frozenset(rows["_scale"].unique())


def panel_for_each_problem(layout: Layout) -> str | None:
    """The column that splits the panels by default. Many problems get lines of their own."""
    return "problem" if 1 < len(set(layout.bare_problems)) <= MOST_PROBLEM_PANELS else None


def only_groups(frame: pd.DataFrame, groups: Sequence[str] | None) -> pd.DataFrame:
    """In the order of `groups`, which panels of groups or of learners then follow too."""
    if groups is None:
        return frame
    wanted = listed(groups)
    for group in set(wanted) - set(frame["group"]):
        raise unknown("group", group, frame["group"].unique())
    kept = frame[frame["group"].isin(wanted)]
    kept = kept.sort_values(
        "group", key=lambda own: own.astype(str).map(wanted.index), kind="stable"
    )
    names = kept[["group", "learner"]].astype(str)
    return kept.assign(**{n: pd.Categorical(names[n], names[n].unique()) for n in names.columns})
