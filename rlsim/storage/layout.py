"""Who the learners and sources are: turns a part's row numbers into labels and parameters."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
import pandas as pd

from rlsim.core.arrays import Ints, Mask, first_rows
from rlsim.core.columns import OF_LEARNER, STUCK, listed
from rlsim.core.errors import unknown
from rlsim.core.metrics import UNDESCRIBED, Metric

NO_QUESTION = "no question"
"""What tables and plots call the runs of a grown study that were asked none."""


@attrs.frozen(slots=False, eq=False)
class Layout:
    learners: list[dict[str, Any]]
    sources: list[dict[str, Any]]
    """A source has a row for each question that it is asked, and each of those counts as one."""
    unit: str
    """What the budget counts: "episode" or "step"."""
    resampled: bool
    """The runs are bootstrap samples of one data set, not independent draws."""
    problems: list[str] = attrs.field(factory=list)
    """For each source, the label of the problem that it is a sample of. It ends in any question."""
    metrics: dict[str, Metric] = attrs.field(factory=dict)
    """Those that their plugins describe, by name."""
    tuned: bool = False
    """Each problem has one learner of each group: its best setting there."""
    is_control: bool = False
    """The learners are controllers, so each has its own stream."""
    landmarks: dict[str, list[list[Any]]] = attrs.field(factory=dict)
    """By the label of a source on a grid: the row, column and name of its start, goal and so on."""

    def metric(self, name: str) -> Metric:
        return self.metrics.get(name, UNDESCRIBED)

    def with_metrics(self, metrics: Mapping[str, Metric]) -> Self:
        return attrs.evolve(self, metrics={**self.metrics, **metrics})

    def only(self, learners: Sequence[int], sources: Sequence[int]) -> Self:
        return attrs.evolve(
            self,
            learners=[self.learners[row] for row in learners],
            sources=[self.sources[row] for row in sources],
            problems=[self.problems[row] for row in sources],
        )

    @functools.cached_property
    def learner_frame(self) -> pd.DataFrame:
        return _frame(self.learners)

    @functools.cached_property
    def source_frame(self) -> pd.DataFrame:
        frame = _frame(self.sources)
        return frame[sorted(frame.columns, key=lambda name: name.startswith("question"))]

    @functools.cached_property
    def question_columns(self) -> list[str]:
        """`question` and those of its parameters that vary, if any source was asked one."""
        return [name for name in self.source_frame.columns if name.startswith("question")]

    @property
    def source_columns(self) -> list[str]:
        """`source` and those of its parameters that vary."""
        return [name for name in self.source_frame.columns if name not in self.question_columns]

    @functools.cached_property
    def questions(self) -> list[str]:
        """For each source, the label of its question."""
        return [row.get("question", NO_QUESTION) for row in self.sources]

    @functools.cached_property
    def bare_problems(self) -> list[str]:
        """The `problems` without their questions. A label that is only a question leaves ""."""
        return [
            problem.removesuffix(row["question"]).removesuffix(": ")
            if "question" in row
            else problem
            for problem, row in zip(self.problems, self.sources, strict=True)
        ]

    @functools.cached_property
    def problem_frame(self) -> pd.DataFrame:
        """A row for each problem that statistics keep apart: a bare `problem` and its question."""
        bare = _frame([{"problem": label} for label in self.bare_problems])
        firsts = np.unique(self.problem_numbers, return_index=True)[1]
        frame = bare.join(self.source_frame[self.question_columns])
        return frame.iloc[firsts].reset_index(drop=True)

    @functools.cached_property
    def problem_names(self) -> list[str]:
        """For each row of `problem_frame`, what a heading or a message calls it."""
        is_said = self.question_columns and not self.has_several_problems
        names = self.questions if is_said else self.problems
        return list(dict(zip(self.problems, names, strict=True)).values())

    @functools.cached_property
    def _shown_of_sources(self) -> pd.DataFrame:
        """A lone source goes without saying, but a lone question does not."""
        frame = self.source_frame
        return frame if self.has_several_sources else frame[self.question_columns]

    @property
    def naming_column(self) -> str:
        """A tuned method is one thing, though its setting differs from problem to problem."""
        return "group" if self.tuned else "learner"

    @functools.cached_property
    def has_several_sources(self) -> bool:
        """Apart from their questions."""
        return len({row["source"] for row in self.sources}) > 1

    @functools.cached_property
    def has_several_problems(self) -> bool:
        """Apart from their questions."""
        return len(set(self.bare_problems)) > 1

    @functools.cached_property
    def pooled(self) -> Mask:
        """For each problem, whether it has several sources, which are then its samples."""
        return np.bincount(self.problem_numbers) > 1

    def with_problems(self, table: pd.DataFrame) -> pd.DataFrame:
        """The table with the column `_problem`: the row number of each source's problem."""
        return table.assign(_problem=self.problem_numbers[table["source"]])

    @functools.cached_property
    def problem_numbers(self) -> Ints:
        return pd.Series(self.problems).factorize()[0]

    @property
    def parameters(self) -> list[str]:
        return list(self.learner_frame.columns[len(OF_LEARNER) :])

    def widen(self, table: pd.DataFrame, *, groups: bool = False) -> pd.DataFrame:
        """The table as users see it."""
        columns: dict[str, Any] = {}
        if "_problem" in table and self.has_several_problems:
            columns |= _rows(self.problem_frame[["problem"]], table["_problem"])
        if "source" in table:
            columns |= _rows(self._shown_of_sources, table["source"])
        elif "_problem" in table:
            columns |= _rows(self.problem_frame[self.question_columns], table["_problem"])
        if "learner" in table:
            columns |= _rows(self.learner_frame, table["learner"])
            if not (groups or self.tuned):
                del columns["group"]
        for name in map(str, table):
            if name not in ("source", "learner") and not name.startswith("_"):
                columns[name] = table[name]
            elif name == STUCK:
                columns.setdefault("stuck", table[name])
        return pd.DataFrame(columns, table.index, copy=False)

    def split(self, names: str | Sequence[str] | None) -> tuple[list[str], list[str]]:
        """Some column names, sorted into those of the learners and those of the sources.

        `problem` and the columns of questions are in neither list, since problems and questions
        are always kept apart.
        """
        apart = [*["problem"] * self.has_several_problems, *self.question_columns]
        asked = [name for name in listed(names) if name not in apart]
        for name in asked:
            if name not in self.learner_frame and name not in self.source_frame:
                raise unknown("column", name, [*self.learner_frame, *self.source_frame])
        of_learners = [name for name in asked if name in self.learner_frame]
        return of_learners, [name for name in asked if name not in of_learners]


def _rows(frame: pd.DataFrame, numbers: "pd.Series[Any]") -> dict[str, Any]:
    if not len(frame.columns):
        return {}
    positions = numbers.to_numpy()
    # A learner's rows stand together, and to repeat is several times faster than to take.
    firsts = first_rows(positions)
    stretches, counts = positions[firsts], np.diff(firsts, append=len(positions))
    return {
        str(name): column.array.take(stretches).repeat(counts) for name, column in frame.items()
    }


def _frame(rows: list[dict[str, Any]]) -> pd.DataFrame:
    names = dict.fromkeys(name for row in rows for name in row)
    return pd.DataFrame({name: _column([row.get(name) for row in rows]) for name in names})


def _column(cells: list[Any]) -> Any:
    kinds = {type(cell) for cell in cells if cell is not None}
    gaps = None in cells
    if kinds == {bool}:
        return pd.array(cells, "boolean" if gaps else "bool")
    if kinds == {int} and all(abs(cell or 0) < 2**63 for cell in cells):
        return pd.array(cells, "Int64" if gaps else "int64")
    if kinds <= {int, float}:
        return pd.array([float("nan") if cell is None else cell for cell in cells], "float64")
    texts = [None if cell is None else str(cell) for cell in cells]
    return pd.Categorical(texts, [text for text in dict.fromkeys(texts) if text is not None])
