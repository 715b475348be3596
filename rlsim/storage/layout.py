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
    """For each source, the label of the problem that it is a sample of."""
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
        return _frame(self.sources)

    @functools.cached_property
    def _shown_of_sources(self) -> pd.DataFrame:
        """A lone source goes without saying, but a lone question does not."""
        frame = self.source_frame
        is_lone = len({row["source"] for row in self.sources}) < 2
        return frame[[name for name in frame if not is_lone or str(name).startswith("question")]]

    @functools.cached_property
    def problem_frame(self) -> pd.DataFrame:
        return _frame([{"problem": label} for label in dict.fromkeys(self.problems)])

    @property
    def naming_column(self) -> str:
        """A tuned method is one thing, though its setting differs from problem to problem."""
        return "group" if self.tuned else "learner"

    @property
    def has_several_problems(self) -> bool:
        return len(self.problem_frame) > 1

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
            columns |= _rows(self.problem_frame, table["_problem"])
        if "source" in table and len(self._shown_of_sources.columns):
            columns |= _rows(self._shown_of_sources, table["source"])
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

        `problem` is in neither list, since problems are always kept apart.
        """
        asked = [n for n in listed(names) if not (n == "problem" and self.has_several_problems)]
        for name in asked:
            if name not in self.learner_frame and name not in self.source_frame:
                raise unknown("column", name, [*self.learner_frame, *self.source_frame])
        of_learners = [name for name in asked if name in self.learner_frame]
        return of_learners, [name for name in asked if name not in of_learners]


def _rows(frame: pd.DataFrame, numbers: "pd.Series[Any]") -> dict[str, Any]:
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
