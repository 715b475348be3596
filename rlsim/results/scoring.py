"""From a run's checkpoints to one number for each metric, as the metric's description says."""

from collections.abc import Collection
from typing import Any, Literal, get_args

import pandas as pd

from rlsim.core.columns import NOT_METRICS, OF_LESSON, PARTIAL, STUCK
from rlsim.core.errors import InputError, unknown
from rlsim.storage.layout import Layout

Over = Literal["mean", "final"]
"""What stands for a run: the mean over its checkpoints, or the last."""


class Scorer:
    """`metrics` is the numbered frame, and `reported` names the learners' own columns in it."""

    def __init__(self, metrics: pd.DataFrame, layout: Layout, reported: Collection[str]) -> None:
        self._metrics, self._layout, self._reported = metrics, layout, reported
        counts = {metric.per for name, metric in layout.metrics.items() if metric.per != name}
        self._measured = [
            name
            for name in metrics.select_dtypes(["number", "bool"]).columns
            if name not in NOT_METRICS and not name.startswith("_")
        ]
        self.names = [name for name in self._measured if name not in counts]

    def checked(self, name: str) -> str:
        if name not in self.names:
            if name == "rmse" and not self.names:
                raise InputError("there is no rmse, because the source's true values are unknown")
            raise unknown("metric", name, self.names)
        return name

    def at_checkpoints(self, name: str) -> pd.DataFrame:
        """The frame, with that metric infinitely bad wherever its learner had failed."""
        column = self._metrics[self.checked(name)].astype(float)
        worst = self._layout.metric(name).worst
        return self._metrics.assign(**{name: column.mask(self._failures(name), worst)})

    def of_runs(self, over: str) -> pd.DataFrame:
        """A row for each source, run and learner, with each metric's score and the flags."""
        if over not in get_args(Over):
            raise unknown("over", over, get_args(Over))
        runs = self._metrics.groupby(list(OF_LESSON))
        flags = runs[[name for name in ("diverged", STUCK, PARTIAL) if name in self._metrics]]
        scores = (flags.any() if over == "mean" else flags.last()).reset_index()
        numbers, settings = runs.ngroup(), self._settings(scores)
        for name in self.names:
            score = self._of_runs(name, numbers, over)
            # The runs that have a value would flatter a learner, unless its recorder was not there.
            is_lacking = score.isna() & ~scores.get(PARTIAL, pd.Series(False, scores.index))
            scores[name] = score.mask(is_lacking.groupby(settings).transform("any"))
        return scores

    def learners_with(self, name: str) -> set[int]:
        """Those that have a value of the metric somewhere."""
        return set(self._metrics["learner"][self._metrics[name].notna()].unique().tolist())

    def _of_runs(self, name: str, numbers: "pd.Series[int]", over: str) -> "pd.Series[float]":
        metric, failures = self._layout.metric(name), self._failures(name)
        column = self._metrics[name].astype(float)
        if over == "final" or metric.summarises:
            return column.mask(failures, metric.worst).groupby(numbers).last()
        if metric.per is None:
            means = column.groupby(numbers).mean()
        else:
            weights = self._weights(name, metric.per, numbers).where(column.notna())
            means = (column * weights).groupby(numbers).sum() / weights.groupby(numbers).sum()
        return means.mask(failures.groupby(numbers).any(), metric.worst)

    def _weights(self, name: str, per: str, numbers: "pd.Series[int]") -> "pd.Series[float]":
        if per in ("step", "episode"):
            return self._metrics[per].groupby(numbers).diff().fillna(self._metrics[per])
        if per not in self._measured or (self._metrics[per] < 0).any():
            raise InputError(f"{name} is described as per {per!r}, which is no column of counts")
        return self._metrics[per].astype(float)

    def _failures(self, name: str) -> "pd.Series[bool]":
        """Where the learner had diverged, or lacks a value that it should have."""
        frame, metric = self._metrics, self._layout.metric(name)
        failures = frame["diverged"] & (not metric.of_the_stream)
        is_given = frame[name].notna()
        if not is_given.all():
            if metric.blank == "failure":
                failures |= ~is_given & self._is_expected(name, is_given)
            # A learner that never gives the metric is no rival, and so cannot fail at it.
            failures &= is_given.groupby(self._settings(frame)).transform("any")
            if PARTIAL in frame:
                failures &= ~frame[PARTIAL] | is_given.groupby(self._cells).transform("any")
        return failures

    def _is_expected(self, name: str, is_given: "pd.Series[bool]") -> "pd.Series[bool]":
        """Where another learner has a value. A learner's own metric must also last to the end."""
        moments = [self._metrics[key] for key in ("source", "run", self._layout.unit)]
        expected = is_given.groupby(moments).transform("any")
        if name in self._reported:
            expected |= self._metrics[name].groupby(self._cells).bfill().isna()
        return expected

    @property
    def _cells(self) -> list[Any]:
        return [self._metrics[key] for key in OF_LESSON]

    def _settings(self, table: pd.DataFrame) -> list[Any]:
        return [self._layout.problem_numbers[table["source"]], table["learner"]]
