"""The frames of an experiment, and the tables computed from them."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from rlsim.core.columns import RUN_TABLES
from rlsim.core.errors import InputError, unknown
from rlsim.results import statistics
from rlsim.storage.layout import Layout
from rlsim.storage.parts import Part

Over = Literal["mean", "final"]


class Analysis:
    """What `Result` can compute. `Result` adds what it can write and draw."""

    def __init__(
        self, layout: Layout, part: Part, experiment: Callable[[], dict[str, Any]]
    ) -> None:
        self.layout, self._part, self._experiment = layout, part, experiment
        self._run_scores: dict[Over, pd.DataFrame] = {}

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
        names = [name for name in self._part.tables if name not in RUN_TABLES]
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
        """A row for each problem and learner: each metric's mean and interval, and the runs.

        `diverged` counts the runs that did. A run counts as its mean over checkpoints, or as its
        final one.
        """
        scores = self.run_scores(over)
        keys = row_keys(by_source)
        grouped = self.layout.with_problems(scores).groupby(keys)
        counts = grouped["diverged"].agg(runs="size", diverged="sum")
        columns = [self.means(scores, keys, name, confidence) for name in self.metric_names]
        return self.layout.widen(pd.concat([counts, *columns], axis=1).reset_index())

    def compare(
        self, baseline: str, metric: str = "rmse", over: Over = "mean", *, confidence: float = 0.95
    ) -> pd.DataFrame:
        """Each learner's paired difference from the baseline: negative where it scores lower.

        Each problem has its own rows, whose intervals hold all together at the given confidence.
        """
        row, layout = self._row_of(baseline), self.layout
        if len(layout.learners) < 2:
            raise InputError("there is no other learner to compare with the baseline")
        if metric in statistics.ERRORS:
            self._refuse_other_states(row)
        tables = {}
        for problem, units in self._units(metric, over):
            resampled = layout.resampled and not layout.pooled[problem]
            tables[problem] = statistics.paired(units, row, confidence, resampled)
        table = pd.concat(tables, names=["_problem"])
        table.insert(0, "baseline", layout.learners[row]["learner"])
        return layout.widen(table.reset_index())

    def best(
        self,
        by: str | Sequence[str] = "group",
        metric: str = "rmse",
        over: Over = "mean",
        *,
        confidence: float = 0.95,
    ) -> pd.DataFrame:
        """The setting with the lowest metric for each problem and value of `by`, scored fairly.

        It is picked on half of the problem's runs (or seeds) and reported on the other half.
        `settings` counts those tried, and `at_edge` names the parameters whose range may be too
        narrow.
        """
        keys, of_sources = self.layout.split(by)
        if of_sources:
            raise InputError(f"best groups learners, and {of_sources[0]} describes sources")
        if self.layout.resampled:
            raise InputError("resampled runs share their data; choose with rlsim.cross_validate")
        learners = self.layout.learner_frame
        groups = learners.groupby(keys, dropna=False, sort=False) if keys else [(None, learners)]
        settings = [group[self.layout.parameters] for _, group in groups]
        tables = {
            problem: _winners(units, settings, metric, confidence)
            for problem, units in self._units(metric, over)
        }
        table = pd.concat(tables, names=["_problem"])
        return self.layout.widen(table.reset_index(), groups="group" in keys)

    def bias_variance(self, *, by_source: bool = False) -> pd.DataFrame:
        """A row for each problem and learner: `bias2`, `variance` and `mse` of its final tables."""
        table = statistics.bias_and_variance(self.final_tables(), row_keys(by_source))
        return self.layout.widen(table.reset_index())

    def run_scores(self, over: Over) -> pd.DataFrame:
        """A numbered row for each run and learner. Most tables start here, so it is kept."""
        if over not in self._run_scores:
            self._run_scores[over] = statistics.run_scores(self.numbered("metrics"), over)
        return self._run_scores[over]

    def final_tables(self) -> pd.DataFrame:
        """The numbered values with their problems, infinite where the learner ended diverged."""
        values, keys = self.numbered("values"), ["source", "run", "learner"]
        ended = self.numbered("metrics").groupby(keys)["diverged"].last()
        diverged = ended.reindex(pd.MultiIndex.from_frame(values[keys])).to_numpy()
        return self.layout.with_problems(
            values.assign(value=values["value"].mask(diverged, np.inf))
        )

    def means(
        self, scores: pd.DataFrame, keys: Sequence[str], metric: str, confidence: float = 0.95
    ) -> pd.DataFrame:
        """A numbered table's mean and interval for each value of `keys`, from `row_keys`."""
        pooled = self.layout.pooled & ("source" not in keys)
        units = statistics.by_unit(self.layout.with_problems(scores), keys, metric, pooled)
        resampled = self.layout.resampled & ~pooled[units.index.get_level_values("_problem")]
        return statistics.with_interval(units, metric, confidence, resampled)

    @functools.cached_property
    def _frames(self) -> dict[str, pd.DataFrame]:
        return {name: pd.DataFrame(table, copy=False) for name, table in self._part.tables.items()}

    def _units(self, metric: str, over: Over) -> Iterator[tuple[Any, pd.DataFrame]]:
        """Each problem that has this metric, with its scores shaped [learner, unit]."""
        statistics.checked_metric(self.numbered("metrics"), metric)
        scores = self.layout.with_problems(self.run_scores(over))
        units = statistics.by_unit(scores, row_keys(False), metric, self.layout.pooled)
        if units.isna().all(axis=None):
            raise InputError(f"no run has a value of {metric}; choose another metric")
        for problem, rows in units.groupby("_problem"):
            if rows.notna().any(axis=None):
                yield problem, rows.droplevel("_problem").dropna(axis=1, how="all")

    def _refuse_other_states(self, baseline: int) -> None:
        scored = (
            self.numbered("values")
            .groupby("learner")["_scored"]
            .agg(lambda s: hash(s.to_numpy().tobytes()))
        )
        for row in scored.index[scored != scored[baseline]][:1]:
            one, other = (self.layout.learners[each]["learner"] for each in (row, baseline))
            raise InputError(
                f"{one} and {other} are scored on different states, so their errors cannot be "
                'compared; run them apart, or give the source start="uniform"'
            )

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


def row_keys(by_source: bool) -> list[str]:
    """What tells the rows of a table of scores apart. Different problems never share a row."""
    return [*["source"] * by_source, "_problem", "learner"]


def _winners(
    units: pd.DataFrame, groups: Sequence[pd.DataFrame], metric: str, confidence: float
) -> pd.DataFrame:
    """Each group's best setting on one problem. A group has a row of parameters a setting."""
    if units.shape[1] < 2:
        raise InputError(
            "best picks on some runs and reports on others, so it needs runs=2 or more"
        )
    picking = units.iloc[:, ::2].mean(axis=1).fillna(np.inf)
    rows = []
    for group in groups:
        winner = picking[group.index].idxmin()
        rows.append((winner, len(group), _edges(group, winner)))
    picked = pd.DataFrame(rows, columns=["learner", "settings", "at_edge"]).set_index("learner")
    held_out = units.loc[picked.index].iloc[:, 1::2]
    return statistics.with_interval(held_out, metric, confidence, False).join(picked)


def _edges(parameters: pd.DataFrame, winner: Any) -> str:
    swept = parameters.select_dtypes("number").astype(float)
    return ", ".join(
        str(name)
        for name, column in swept.items()
        if column.nunique() > 1 and column[winner] in (column.min(), column.max())
    )
