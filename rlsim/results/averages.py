"""Averages over the runs, at each checkpoint or state, taken piece by piece."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Columns, Floats, Ints, Mask, first_rows, n_rows, taken
from rlsim.core.columns import OF_LESSON
from rlsim.core.errors import InputError
from rlsim.results import statistics
from rlsim.results.moments import Moments
from rlsim.storage import parts
from rlsim.storage.layout import Layout


class Averager:
    """Numbers that come run by run, each of one learner at one place, such as a checkpoint."""

    def __init__(self, n_learners: int, keeps_samples: bool = False) -> None:
        self._places: pd.Index[Any] = pd.Index([], dtype=int)
        self._keeps_samples = keeps_samples
        self._has_rows = np.zeros((0, n_learners), bool)
        self._moments: Moments | None = None
        self._waiting: list[Floats] = []
        """Each run's numbers, shaped [place, learner], until they are taken into the moments."""
        self._last: tuple[Ints, Array, Ints] | None = None
        """The learners, places and slots of the last run's rows. Most runs have the same."""

    def add(self, learners: Ints, places: Array, numbers: Floats) -> None:
        """One run's rows."""
        last = self._last
        if not (last and np.array_equal(last[0], learners) and np.array_equal(last[1], places)):
            given: pd.Index[Any] = pd.Index(places)
            self._places = self._places.append(given.difference(self._places))
            slots = self._places.get_indexer(given) * self._has_rows.shape[1] + learners
            last = self._last = learners.copy(), places.copy(), slots
            self._has_rows = self._padded(self._has_rows)
            self._has_rows.flat[slots] = True
        run = np.full(self._has_rows.shape, np.nan)
        run.ravel()[last[2]] = numbers
        self._waiting.append(run)
        if len(self._waiting) * run.nbytes > parts.PIECE_BYTES and not self._keeps_samples:
            self._take_in()

    def points(self) -> "Points":
        """Those that had a row, by learner and then by place."""
        order = self._places.argsort()
        learners, ranks = self._has_rows[order].T.nonzero()
        at, samples = (order[ranks], learners), self._take_in()
        assert self._moments is not None
        moments = self._moments.map(lambda each: each[at])
        kept = samples[:, *at] if self._keeps_samples else None
        return Points(learners, self._places.to_numpy()[at[0]], moments, kept)

    def _take_in(self) -> Floats:
        """Returns the runs that were waiting."""
        samples = np.reshape(list(map(self._padded, self._waiting)), (-1, *self._has_rows.shape))
        self._waiting, moments = [], Moments.of(samples)
        self._moments = (
            self._moments.map(self._padded).merged(moments) if self._moments else moments
        )
        return samples

    def _padded(self, array: Array) -> Array:
        """With the places that have come since."""
        if not (more := len(self._places) - len(array)):
            return array
        blank = np.nan if array.dtype == float else 0
        return np.pad(array, ((0, more), (0, 0)), constant_values=blank)


class Points(NamedTuple):
    """Each is one learner at one place."""

    learners: Ints
    places: Array
    moments: Moments
    samples: Floats | None
    """Shaped [run, point], if they were kept."""


def by_source(
    pieces: Iterable[Columns], n_learners: int, keeps_samples: Mask | None = None
) -> Iterator[tuple[int, Points]]:
    """From tables of `OF_LESSON`, `place` and `number`. Only one source's are held at a time."""
    runs = (
        taken(table, slice(*rows))
        for table in pieces
        for rows in itertools.pairwise([*first_rows(table["source"], table["run"]), n_rows(table)])
    )
    for source, tables in itertools.groupby(runs, lambda table: int(table["source"][0])):
        averager = Averager(n_learners, keeps_samples is not None and bool(keeps_samples[source]))
        for table in tables:
            averager.add(table["learner"], table["place"], table["number"])
        yield source, averager.points()


def curves(
    checkpoints: Iterable[tuple[Columns, Floats]],
    layout: Layout,
    name: str,
    keeps_sources: bool,
    confidence: float,
) -> pd.DataFrame:
    """A numbered row for each problem or source, learner and checkpoint, with mean and interval.

    Where a problem has several sources, each one's mean is a sample.
    """
    problems, n_learners = layout.problem_numbers, len(layout.learners)
    is_pooled = layout.pooled[problems] & (not keeps_sources)
    tables = (
        {key: table[key] for key in OF_LESSON} | {"place": table[layout.unit], "number": numbers}
        for table, numbers in checkpoints
    )
    pools: dict[int, Averager] = {}
    found: dict[tuple[int, ...], Points] = {}
    for source, points in by_source(tables, n_learners, layout.resampled & ~is_pooled):
        if is_pooled[source]:
            pool = pools.setdefault(problems[source], Averager(n_learners))
            pool.add(points.learners, points.places, points.moments.mean)
        else:
            found[(*[source] * keeps_sources, problems[source])] = points
    found |= {(problem,): pool.points() for problem, pool in pools.items()}
    keys, metric = [*["source"] * keeps_sources, "_problem"], layout.metric(name)
    frames = [
        pd.DataFrame(
            dict(zip(keys, key, strict=True))
            | {"learner": points.learners, layout.unit: points.places}
            | statistics.columns(
                points.moments, name, metric, confidence, points.samples, points.samples is not None
            )
        )
        for key, points in sorted(found.items())
    ]
    return pd.concat(frames, ignore_index=True)


def bias_and_variance(
    values: Iterable[tuple[Columns, Mask]],
    layout: Layout,
    keys: Sequence[str],
    noises: Mapping[int, float],
) -> pd.DataFrame:
    """Squared bias and variance across runs, averaged over the scored states.

    Each piece of the values comes with the rows whose learner ended diverged. Both figures are
    unbiased, so they sum to the mean squared error and `bias2` can dip below 0.

    `noises` has the RMS error of some sources' true values. Every run shares that error, so it
    would pass for bias.
    """
    tables = (_errors(table, diverged) for table, diverged in values if "true_value" in table)
    means = {}
    for source, (learners, _, moments, _) in by_source(tables, len(layout.learners)):
        if (moments.size < 2).any():
            raise InputError("variance across runs needs runs=2 or more")
        with np.errstate(all="ignore"):
            variance = moments.spread**2 * (moments.size / (moments.size - 1))
            bias2 = moments.mean**2 - variance / moments.size - noises.get(source, 0.0) ** 2
            states = pd.DataFrame({"learner": learners, "bias2": bias2, "variance": variance})
            means[source] = states.fillna(np.inf).groupby("learner").mean()
    if not means:
        raise InputError("bias needs a source whose true values are known")
    table = layout.with_problems(pd.concat(means, names=["source"]).reset_index())
    table = table.groupby(list(keys))[["bias2", "variance"]].mean()
    return table.assign(mse=table["bias2"] + table["variance"])


@np.errstate(invalid="ignore")
def _errors(values: Columns, diverged: Mask) -> Columns:
    errors = values["value"] - values["true_value"]
    table = {key: values[key] for key in OF_LESSON}
    table["number"] = np.where(diverged | np.isnan(errors), np.inf, errors)
    table = taken(table, values["_scored"] & ~np.isnan(values["true_value"]))
    return table | {"place": places_in_lessons(table)}


def places_in_lessons(table: Columns) -> Ints:
    """Each row's number among those of its lesson."""
    firsts, count = first_rows(*(table[key] for key in OF_LESSON)), len(table["run"])
    return np.arange(count) - firsts.repeat(np.diff(firsts, append=count))


def at_best(frame: pd.DataFrame) -> pd.DataFrame:
    """Numbered action values as a row for each state, with the greatest of its values."""
    keys = [name for name in (*OF_LESSON, "episode", "step") if name in frame]
    keys += ["_state"]  # labels of several types cannot be sorted
    frame = frame.assign(_state=pd.factorize(frame["state"])[0])
    numbers = [name for name in ("value", "true_value") if name in frame]
    frame[numbers] = frame.groupby(keys, sort=False)[numbers].transform("max")
    return frame.drop_duplicates(keys).drop(columns=["action", "_state"]).reset_index(drop=True)


def over_runs(frames: Iterable[pd.DataFrame], keys: Sequence[str]) -> pd.DataFrame:
    """The first row that has each value of `keys`, with the mean `value` of all such rows.

    `_diverged` says whether any of them had, and `_differs` whether their `greedy` actions do.
    """
    kept = None
    for frame in frames:
        is_known = frame["value"].notna()
        frame = frame.assign(
            value=frame["value"].where(is_known, 0.0), _count=is_known, _differs=False
        )
        frame = frame if kept is None else pd.concat([kept, frame], ignore_index=True)
        groups = frame.groupby([key for key in keys if key in frame], dropna=False, sort=False)
        codes = groups.ngroup().to_numpy()
        is_first = ~pd.Index(codes).duplicated()
        kept = frame[is_first].reset_index(drop=True)
        if "greedy" in frame:
            actions = pd.factorize(frame["greedy"])[0]
            frame["_differs"] |= actions != actions[is_first][codes]
        kept = kept.assign(
            **{name: np.bincount(codes, frame[name]) for name in ("value", "_count")},
            **{name: np.bincount(codes, frame[name]) > 0 for name in ("_diverged", "_differs")},
        )
    assert kept is not None
    return kept.assign(value=kept["value"] / kept["_count"]).drop(columns="_count")
