"""What a plot calls each question, and which it draws where there are too many."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from rlsim.core.arrays import Ints
from rlsim.results import captions, sampling
from rlsim.results.analysis import Analysis
from rlsim.results.plots import splits
from rlsim.storage.layout import NO_QUESTION, Layout

_MOST_LINES, _SAMPLE = 24, 6


class Questions:
    """Those of one plot, which was asked to tell its lines or panels apart by the `placed` columns.

    In the plot's frames, `question` holds only what those columns leave unsaid. So with
    `question_gamma` along the x axis, it names whole sweeps of γ.
    """

    def __init__(self, layout: Layout, placed: Sequence[str | None]) -> None:
        self._placed = [name for name in layout.question_columns if name in placed]
        self._names = _unsaid(layout, [name for name in self._placed if name != "question"])
        self.need_a_place = "question" not in self._placed and len(set(self._names.values())) > 1

    def framed(self, layout: Layout, table: pd.DataFrame) -> pd.DataFrame:
        """A numbered table as plots read it. Panels of one `_scale` may share their limits."""
        frame = layout.widen(table, groups=True).assign(_scale=_scales(layout)[table["_problem"]])
        if not self._names:
            return frame
        asked = self._renamed(layout).iloc[np.unique(layout.problem_numbers, return_index=True)[1]]
        return frame.assign(question=asked.array.take(table["_problem"].to_numpy()))

    def thinned(
        self,
        result: Analysis,
        title: str | None,
        panels: Sequence[str | None],
        lines: Sequence[str] = (),
        copies: int = 1,
    ) -> tuple[Analysis, str | None]:
        """The part that fits the figure, and a title that names a lone question or counts a sample.

        The columns in `panels` split the figure, each of whose cells takes so many `copies`.
        """
        if not self._names:
            return result, title
        layout = result.layout
        kept = layout.source_frame[layout.question_columns].assign(question=self._renamed(layout))
        room = splits.MOST_PANELS // (copies * math.prod(_count(layout, name) for name in panels))
        for name in (name for name in dict.fromkeys([*panels, *lines]) if name and name in kept):
            values, distinct = kept[name].factorize(use_na_sentinel=False)
            most = max(room, 1) if name in panels else _MOST_LINES
            if name in panels and name not in self._placed:
                most = min(most, splits.MOST_PROBLEM_PANELS)
            count = len(distinct) if len(distinct) <= most else min(most, _SAMPLE)
            kept = kept[np.isin(values, sampling.spread(range(len(distinct)), count))]
            room //= count if name in panels else 1
        is_lone = not self.need_a_place and "question" not in self._placed
        said = [title, captions.of_question(kept["question"].iloc[0]) * is_lone]
        if len(kept) < len(layout.sources):
            result = result.on_sources(kept.index.tolist())
            count = len(set(result.layout.questions))
            said.append(f"{count} of {len(self._names):,} questions; select others to draw them")
        return result, "\n".join(filter(None, said))

    def _renamed(self, layout: Layout) -> "pd.Series[str]":
        names = [self._names[label] for label in layout.questions]
        return pd.Series(pd.Categorical(names, list(dict.fromkeys(names))))


def _unsaid(layout: Layout, columns: Sequence[str]) -> Mapping[str, str]:
    """By label, what tells a question from the others that are alike in these columns."""
    if not layout.question_columns:
        return {}
    cells = layout.source_frame[layout.question_columns].assign(question=layout.questions)
    cells = cells.drop_duplicates("question").set_index("question")
    whole = {label: label for label in cells.index}
    if not columns:
        return whole
    names = {label: captions.of_question(label, without=columns) for label in whole}
    placed, others = cells[list(columns)], cells.drop(columns=list(columns))
    if placed.assign(_name=list(names.values())).duplicated().any():
        return whole
    if len(set(names.values())) == 1:
        return names
    are_alike = NO_QUESTION not in whole and others.nunique(dropna=False).le(1).all()
    if are_alike and placed.notna().all(axis=None) and not placed.duplicated().any():
        return dict.fromkeys(whole, "")  # they are one sweep, whose members have their own labels
    bare = f"{' and '.join(map(captions.of_parameter, columns))} only"
    return {label: name or bare for label, name in names.items()}


def _count(layout: Layout, column: str | None) -> int:
    """Of the values in a column that is not of the questions, if the layout knows them."""
    for frame in (layout.learner_frame, layout.source_frame, layout.problem_frame):
        if column and column in frame and column not in layout.question_columns:
            return frame[column].nunique(dropna=False)
    return 1


def _scales(layout: Layout) -> Ints:
    """For each problem. Questions that differ only in the state that they count are in one unit."""
    problems = layout.problem_frame
    if "question_visits" not in problems:
        return np.arange(len(problems))
    rest = problems.drop(columns=["question", "question_visits"])
    kinds = rest.groupby(list(rest.columns), dropna=False).ngroup()
    return np.where(problems["question_visits"].notna(), len(problems) + kinds, problems.index)
