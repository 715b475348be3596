"""From a run's checkpoints to one number for each metric, as the metric's description says."""

import functools
from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, first_rows, n_rows, stacked
from rlsim.core.columns import NOT_METRICS, OF_LESSON, PARTIAL, STUCK
from rlsim.core.errors import InputError, unknown
from rlsim.results import probes
from rlsim.storage.layout import Layout
from rlsim.storage.pieces import Pieces, places_of

Over = Literal["mean", "final"]
"""What stands for a run: the mean over its checkpoints, or the last."""
_FLAGS = ("diverged", STUCK, PARTIAL)
_NO_TRUTH = "there is no rmse, because the source's true values are unknown"


class _Scores(NamedTuple):
    """Of one metric, with an item for each lesson. They hold whichever way is better."""

    mean: Floats
    final: Floats
    has_failed: Mask
    ends_failed: Mask
    is_given: Mask
    is_unbounded: Mask
    """It is infinite somewhere, and not by divergence."""


class Scorer:
    """It reads the metrics once, piece by piece, and keeps a few numbers for each lesson."""

    def __init__(self, pieces: Pieces, layout: Layout) -> None:
        self._pieces, self._layout, outline = pieces, layout, pieces.outline
        own = (each for each in outline.origins if each[:2] == ("metrics", "learner"))
        self._reported = {name for each in own for name in each.names}
        columns = [c for c in outline.tables["metrics"] if c not in NOT_METRICS and c[0] != "_"]
        present, not_numbers, negative = set[str](), set[str](), set[str]()
        lessons, scores = [], dict[str, list[_Scores]]((name, []) for name in columns)
        for piece in self._checkpoints():
            present.update(piece.table)
            not_numbers.update(c for c, cells in piece.table.items() if not _are_numbers(cells))
            lessons.append(piece.lessons())
            for name in columns:
                scores[name].append(piece.scores(name))
            negative |= piece.negative_counts
        self._lessons = stacked(lessons)
        self._scores = {
            name: _Scores(*map(np.concatenate, zip(*scores.pop(name), strict=True)))
            for name in columns
            if name in present and name not in not_numbers
        }
        for name, own_scores in list(self._scores.items()):
            if not pieces.keeps(name, is_blank=not own_scores.is_given.any()):
                del self._scores[name]
        self._flags = [
            flag
            for flag in _FLAGS
            if flag in present and (flag != STUCK or pieces.keeps(flag, not self._any(STUCK)))
        ]
        self._counts = {"step", "episode", *self._scores.keys() - negative}
        counted = {metric.per for name, metric in layout.metrics.items() if metric.per != name}
        self.names = [name for name in self._scores if name not in counted]

    def checked(self, name: str) -> str:
        if name in self.names:
            return name
        if name != "rmse" or self._layout.is_control or probes.OF_RETURNS in self.names:
            raise unknown("metric", name, self.names)
        why = probes.NO_ERROR if probes.by_source(self._pieces) else _NO_TRUTH
        raise InputError(why + f"; the metrics are {', '.join(self.names)}" * bool(self.names))

    def of_runs(self, over: str, layout: Layout) -> pd.DataFrame:
        """A row for each source, run and learner, with the flags and each metric's score.

        `layout` says which way is better, and so what a failure scores.
        """
        if over not in get_args(Over):
            raise unknown("over", over, get_args(Over))
        columns = {name: self._lessons[name] for name in OF_LESSON}
        columns |= {flag: self._lessons[f"{flag} {over}"] for flag in self._flags}
        for name in self.names:
            metric, own = layout.metric(name), self._scores[name]
            if over == "final" or metric.summarises:
                score, failures = own.final, own.ends_failed
            elif metric.per is None or metric.per in self._counts:
                score, failures = own.mean, own.has_failed
            else:
                raise InputError(
                    f"{name} is described as per {metric.per!r}, which is no column of counts"
                )
            # A learner that never gives the metric is no rival, and so cannot fail at it.
            score = np.where(failures & self._in_some_run(own.is_given), metric.worst, score)
            # The runs that have a value would flatter a learner, unless its recorder was not there.
            is_lacking = np.isnan(score) & ~self._lessons[f"{PARTIAL} {over}"]
            columns[name] = np.where(self._in_some_run(is_lacking), np.nan, score)
        return pd.DataFrame(columns, copy=False)

    def at_checkpoints(self, name: str, worst: float) -> Iterator[tuple[Columns, Floats]]:
        """Each piece of the metrics, with that one at its `worst` where a learner had failed."""
        gives, done = self._in_some_run(self._scores[self.checked(name)].is_given), 0
        for piece in self._checkpoints():
            own, done = gives[done : done + len(piece.firsts)], done + len(piece.firsts)
            numbers = piece.numbers(name)
            failures = piece.failures(name, ~np.isnan(numbers)) & own.repeat(piece.lengths)
            yield piece.table, np.where(failures, worst, numbers)

    def ended_diverged(self, sources: Ints, runs: Ints, learners: Ints) -> Mask:
        return self._diverged[places_of(self._pieces.jobs, sources, runs), learners]

    @functools.cached_property
    def _diverged(self) -> Mask:
        """Shaped [job, learner]."""
        sources, runs, learners = (self._lessons[key] for key in OF_LESSON)
        flags = np.zeros((len(self._pieces.jobs), len(self._layout.learners)), bool)
        flags[places_of(self._pieces.jobs, sources, runs), learners] = self._lessons[
            "diverged final"
        ]
        return flags

    def learners_with(self, name: str) -> set[int]:
        """Those that have a value of the metric somewhere."""
        return set(np.unique(self._lessons["learner"][self._scores[name].is_given]).tolist())

    def is_unbounded(self, name: str) -> bool:
        """Whether the metric is infinite anywhere but where a learner had diverged."""
        return name in self._scores and bool(self._scores[name].is_unbounded.any())

    def _any(self, flag: str) -> bool:
        return bool(self._lessons[f"{flag} mean"].any())

    def _checkpoints(self) -> Iterator["_Checkpoints"]:
        return (_Checkpoints(t, self._layout, self._reported) for t in self._pieces.of("metrics"))

    def _in_some_run(self, holds: Mask) -> Mask:
        """For each lesson, whether that holds of any of its learner's on its problem."""
        problems = self._layout.problem_numbers[self._lessons["source"]]
        somewhere = np.zeros((problems.max() + 1, len(self._layout.learners)), bool)
        somewhere[problems[holds], self._lessons["learner"][holds]] = True
        return somewhere[problems, self._lessons["learner"]]


class _Checkpoints:
    """One piece of the metrics. `reported` names the learners' own columns."""

    def __init__(self, table: Columns, layout: Layout, reported: Collection[str]) -> None:
        self.table, self._layout, self._reported = table, layout, reported
        self.firsts = first_rows(*(table[name] for name in OF_LESSON))
        self.lengths = np.diff(self.firsts, append=n_rows(table))
        self._lasts = self.firsts + self.lengths - 1
        self.negative_counts: set[str] = set()

    def lessons(self) -> Columns:
        """Their keys, and each flag as it stands for a run's mean and for its end."""
        lessons = {name: self.table[name][self.firsts] for name in OF_LESSON}
        for name in _FLAGS:
            flags = self._flag(name)
            lessons |= {f"{name} mean": self._any(flags), f"{name} final": flags[self._lasts]}
        return lessons

    def numbers(self, name: str) -> Floats:
        if name in self.table and _are_numbers(self.table[name]):
            return self.table[name].astype(float, copy=False)
        return np.full(n_rows(self.table), np.nan)

    @np.errstate(all="ignore")
    def scores(self, name: str) -> _Scores:
        numbers, per = self.numbers(name), self._layout.metric(name).per
        is_given = ~np.isnan(numbers)
        failures, is_whole = self.failures(name, is_given), is_given.all()
        if per is None and is_whole:
            mean = self._sums(numbers) / self.lengths
        else:
            weights = np.where(is_given, 1.0 if per is None else self._weights(per), np.nan)
            weighted = numbers * weights
            mean = self._sums(np.where(np.isnan(weighted), 0.0, weighted))
            mean /= self._sums(np.where(np.isnan(weights), 0.0, weights))
        lasts = self._lasts if is_whole else self._last_where(is_given | failures)
        is_unbounded = self._any(np.isinf(numbers) & ~self.table["diverged"])
        flags = self._any(failures), failures[lasts], self._any(is_given), is_unbounded
        return _Scores(mean, numbers[lasts], *flags)

    def failures(self, name: str, is_given: Mask) -> Mask:
        """Where the learner had diverged, or lacks a value that it should have."""
        metric = self._layout.metric(name)
        failures: Mask = self.table["diverged"] & (not metric.of_the_stream)
        if not is_given.all():
            if metric.blank == "failure":
                failures |= ~is_given & self._is_expected(name, is_given)
            failures &= ~self._flag(PARTIAL) | self._any(is_given).repeat(self.lengths)
        return failures

    def _is_expected(self, name: str, is_given: Mask) -> Mask:
        """Where another learner has a value. A learner's own metric must also last to the end."""
        expected: Mask = (np.bincount(self._moments, is_given) > 0)[self._moments]
        if name in self._reported:
            rows = np.arange(len(is_given))
            lasts = np.maximum.reduceat(np.where(is_given, rows, -1), self.firsts)
            expected |= rows > lasts.repeat(self.lengths)
        return expected

    @functools.cached_property
    def _moments(self) -> Array:
        """A number for each row, which is the same for all learners at one point of one run."""
        firsts = first_rows(self.table["source"], self.table["run"])
        jobs = np.arange(len(firsts)).repeat(np.diff(firsts, append=n_rows(self.table)))
        times, distinct = pd.factorize(self.table[self._layout.unit])
        return pd.factorize(jobs * len(distinct) + times)[0]

    def _weights(self, per: str) -> Floats:
        counts = self.numbers(per)
        if per in ("step", "episode"):
            growth = np.diff(counts, prepend=0.0)
            growth[self.firsts] = counts[self.firsts]
            return growth
        if (counts < 0).any():
            self.negative_counts.add(per)
        return counts

    def _flag(self, name: str) -> Mask:
        column = self.table.get(name, np.zeros(n_rows(self.table), bool))
        return column if column.dtype == bool else column == 1

    def _last_where(self, holds: Mask) -> Array:
        """Each lesson's last such row, or else its first row."""
        rows = np.maximum.reduceat(np.where(holds, np.arange(len(holds)), 0), self.firsts)
        lasts: Array = np.maximum(rows, self.firsts)
        return lasts

    def _sums(self, numbers: Floats) -> Floats:
        return np.add.reduceat(numbers, self.firsts)

    def _any(self, flags: Mask) -> Mask:
        return np.logical_or.reduceat(flags, self.firsts)


def _are_numbers(column: Array) -> bool:
    return column.dtype.kind in "biuf"
