"""The frames of an experiment, and the tables computed from them."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlsim.errors import InputError, unknown
from rlsim.results import statistics
from rlsim.results.layout import Layout
from rlsim.results.parts import Part

Over = Literal["mean", "final"]


class Analysis:
    """What `Result` can compute. `Result` adds what it can write and draw."""

    def __init__(
        self, layout: Layout, part: Part, experiment: Callable[[], dict[str, Any]]
    ) -> None:
        self.layout, self._part, self._experiment = layout, part, experiment

    @functools.cached_property
    def experiment(self) -> dict[str, Any]:
        """The settings, with every default filled in."""
        return self._experiment()

    @functools.cached_property
    def metrics(self) -> pd.DataFrame:
        """A row for each learner, run and checkpoint."""
        return self.layout.widen(self.numbered("metrics"))

    @functools.cached_property
    def values(self) -> pd.DataFrame:
        """A row for each learner, run and state: the final tables."""
        return self.layout.widen(self.numbered("values"))

    @functools.cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The recorders' own tables, by name."""
        names = [name for name in self._part.tables if name not in ("metrics", "values")]
        return {name: self.layout.widen(self.numbered(name)) for name in names}

    @property
    def metric_names(self) -> list[str]:
        return statistics.metric_names(self.numbered("metrics"))

    def numbered(self, table: str) -> pd.DataFrame:
        """A table in which learners and sources are row numbers of the layout."""
        if table not in self._frames:
            raise unknown("table", table, self._frames)
        return self._frames[table]

    def summary(
        self, over: Over = "mean", *, by_source: bool = False, confidence: float = 0.95
    ) -> pd.DataFrame:
        """A row for each learner: each metric's mean and interval, and how many runs diverged.

        A run counts as its mean over checkpoints, or as its final one.
        """
        scores = statistics.run_scores(self.numbered("metrics"), over)
        keys = ["source", "learner"] if by_source else ["learner"]
        counts = scores.groupby(keys)["diverged"].agg(runs="size", diverged="sum")
        columns = [
            statistics.with_interval(
                statistics.by_unit(scores, keys, name), name, confidence, self.layout.resampled
            )
            for name in self.metric_names
        ]
        return self.layout.widen(pd.concat([counts, *columns], axis=1).reset_index())

    def compare(
        self, baseline: str, metric: str = "rmse", over: Over = "mean", *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Each learner's paired difference from the baseline: negative where it scores lower.

        The intervals hold all together at the given confidence.
        """
        row, units = self._row_of(baseline), self._units(metric, over)
        if len(units) < 2:
            raise InputError("there is no other learner to compare with the baseline")
        table = statistics.paired(units, row, confidence, self.layout.resampled)
        table.insert(0, "baseline", self.layout.learners[row]["learner"])
        return self.layout.widen(table.reset_index())

    def best(
        self,
        by: str | Sequence[str] = "group",
        metric: str = "rmse",
        over: Over = "mean",
        *,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """The setting with the lowest metric for each value of `by`, scored fairly.

        It is picked on half of the runs (or sources) and reported on the other half. `settings`
        counts those tried, and `at_edge` names the parameters whose range may be too narrow.
        """
        keys, of_sources = self.layout.split(by)
        if of_sources:
            raise InputError(f"best groups learners, and {of_sources[0]} describes sources")
        if self.layout.resampled:
            raise InputError("resampled runs share their data; choose with rlsim.cross_validate")
        units, learners = self._units(metric, over), self.layout.learner_frame
        if units.shape[1] < 2:
            raise InputError(
                "best picks on some runs and reports on others, so it needs runs=2 or more"
            )
        picking = units.iloc[:, ::2].mean(axis=1).fillna(np.inf)
        groups = learners.groupby(keys, dropna=False, sort=False) if keys else [(None, learners)]
        rows = []
        for _, group in groups:
            winner = picking[group.index].idxmin()
            rows.append((winner, len(group), _edges(group[self.layout.parameters], winner)))
        picked = pd.DataFrame(rows, columns=["learner", "settings", "at_edge"]).set_index("learner")
        scores = statistics.with_interval(
            units.loc[picked.index].iloc[:, 1::2], metric, confidence, False
        )
        return self.layout.widen(scores.join(picked).reset_index(), groups="group" in keys)

    def bias_variance(self, *, by_source: bool = False) -> pd.DataFrame:
        """A row for each learner: `bias2`, `variance` and `mse` of its final table across runs."""
        keys = ["source", "learner"] if by_source else ["learner"]
        table = statistics.bias_and_variance(self.numbered("values"), keys)
        return self.layout.widen(table.reset_index())

    @functools.cached_property
    def _frames(self) -> dict[str, pd.DataFrame]:
        return {name: pd.DataFrame(table, copy=False) for name, table in self._part.tables.items()}

    def _units(self, metric: str, over: Over) -> pd.DataFrame:
        metrics = self.numbered("metrics")
        statistics.checked_metric(metrics, metric)
        return statistics.by_unit(statistics.run_scores(metrics, over), ["learner"], metric)

    def _row_of(self, name: str) -> int:
        """The learner with this label, or the only one of this group or algorithm."""
        learners = self.layout.learners
        for column in ("learner", "group", "algorithm"):
            rows = [row for row, learner in enumerate(learners) if learner[column] == name]
            if len(rows) == 1:
                return rows[0]
            if rows:
                example = learners[rows[0]]["learner"]
                raise InputError(f"{name} has {len(rows)} settings; name one, such as {example!r}")
        raise unknown("learner", name, [learner["learner"] for learner in learners])


def _edges(parameters: pd.DataFrame, winner: Any) -> str:
    swept = parameters.select_dtypes("number").astype(float)
    return ", ".join(
        str(name)
        for name, column in swept.items()
        if column.nunique() > 1 and column[winner] in (column.min(), column.max())
    )
