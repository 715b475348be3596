"""Compares two plays of one run, and tells a changed program from one that never repeats itself."""

import collections
import itertools
import multiprocessing
import os
import platform
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from rlsim.core.arrays import Array, Floats, Ints, Mask, n_rows, taken
from rlsim.core.columns import OF_PROBE, TOTALS
from rlsim.storage.parts import Job, Part

ROUNDING = 1e-9
"""How far reordered arithmetic, or another processor, may move a number, relative to the largest
of its learner's in that column."""

_FROM_THE_SOURCE = {("metrics", "episode"), ("metrics", "step")} | {
    ("values", name) for name in ("state", "action", "visits", "true_value", *OF_PROBE)
}
_MOST_REPEATS, _REPEAT_SECONDS = 8, 0.5


class Difference(NamedTuple):
    table: str
    column: str
    learner: int | None

    @property
    def in_stream(self) -> bool:
        return self[:2] in _FROM_THE_SOURCE or self.table == TOTALS

    @property
    def in_values(self) -> bool:
        return self[:2] == ("values", "value")


def differences(first: Part, second: Part, tolerance: float = 0.0) -> set[Difference]:
    """With a tolerance, a learner counts only until it diverges, which blows rounding up."""
    found: set[Difference] = set()
    ends = _first_divergence(first) if tolerance else {}
    for name in first.tables | second.tables:
        one, other = first.tables.get(name, {}), second.tables.get(name, {})
        length, other_length = (n_rows(table) if table else 0 for table in (one, other))
        if length != other_length:
            found.update(Difference(name, column, None) for column in one | other)
            continue
        missing = np.full(length, np.nan)  # as in a join with runs that have more columns
        learners = one.get("learner", missing)
        owners = learners if learners.dtype.kind == "i" else np.full(length, -1)
        since = _steps_since(ends, owners, one.get("step"))
        for column in one | other if length else ():
            counts = since <= 0 if column == "diverged" else since < 0
            counts |= Difference(name, column, None).in_stream
            pair = one.get(column, missing)[counts], other.get(column, missing)[counts]
            unlike = owners[counts][~_alike(*pair, owners[counts], tolerance)]
            found.update(
                Difference(name, column, i if i >= 0 else None) for i in np.unique(unlike).tolist()
            )
    return found


def _first_divergence(part: Part) -> dict[int, int]:
    """By learner, the step of the first checkpoint at which it had diverged."""
    if "metrics" not in part.tables:
        return {}
    diverged = taken(part.tables["metrics"], part.tables["metrics"]["diverged"])
    return dict(zip(*(diverged[c][::-1].tolist() for c in ("learner", "step")), strict=True))


def _steps_since(ends: Mapping[int, int], learners: Ints, steps: Array | None) -> Floats:
    """For each row, how long ago its learner diverged. A row with no step is of the run's end."""
    if not ends:
        return np.full(len(learners), -np.inf)
    times = steps if steps is not None and steps.dtype.kind in "iu" else np.inf
    since = times - pd.Series(learners).map(ends).to_numpy(float)
    return np.where(np.isnan(since), -np.inf, since)


def _alike(one: Array, other: Array, learners: Ints, tolerance: float) -> Mask:
    alike: Mask = (one == other) | (pd.isna(one) & pd.isna(other))
    if tolerance and one.dtype.kind == other.dtype.kind == "f" and not alike.all():
        sizes = pd.Series(np.where(np.isfinite(one), np.abs(one), 0.0))
        with np.errstate(all="ignore"):
            alike |= (
                np.abs(one - other)
                <= tolerance * sizes.groupby(learners).transform("max").to_numpy()
            )
    return alike


class Unrepeatable(Exception):
    """The stream or what is learned differs between two plays of a run in this process."""

    def __init__(self, found: set[Difference]) -> None:
        super().__init__(
            "draw only from self.rng or the stream's rng, and carry nothing from run to run"
        )
        self.found = found


class Comparer:
    """Compares plays of a run, leaving out the columns that never repeat, such as a clock."""

    def __init__(self) -> None:
        self._unsteady: set[tuple[str, str]] = set()

    def repeat(self, played: Part, replay: Callable[[], Part]) -> None:
        """Play a run once more, to learn what does not repeat."""
        varying = differences(played, replay())
        if any(each.in_stream or each.in_values for each in varying):
            raise Unrepeatable(varying)
        self._unsteady |= {each[:2] for each in varying}

    def changes(
        self, other: Part, played: Part, replay: Callable[[], Part], tolerance: float
    ) -> set[Difference]:
        """Where `other` differs from what this process played, and plays again and again."""
        found = differences(other, played, tolerance)
        self._unsteady |= {each[:2] for each in found if _tells_the_place(played, each)}
        deadline = time.perf_counter() + _REPEAT_SECONDS
        for repeats in itertools.count():
            found = {each for each in found if each[:2] not in self._unsteady}
            if not found or repeats == _MOST_REPEATS or time.perf_counter() > deadline:
                break
            self.repeat(played, replay)
        return found


def _tells_the_place(played: Part, difference: Difference) -> bool:
    """Whether a column just says where it was played, which playing again here cannot show."""
    process, thread = multiprocessing.current_process(), threading.current_thread()
    names = {os.getpid(), process.name, thread.ident, thread.name, platform.node()}
    column = played.tables.get(difference.table, {}).get(difference.column)
    if column is None or difference.in_values or difference.in_stream:
        return False
    given = column[~pd.isna(column)]
    return len(given) > 0 and any((given.astype(object) == name).all() for name in names)


def most_telling_first(jobs: Iterable[Job], kinds: Mapping[int, object]) -> list[Job]:
    """A run on each kind of source, then one on each source, and so on, spread far apart."""
    runs = collections.defaultdict(list)
    for source, run in sorted(jobs):
        runs[source].append(run)
    firsts = {kinds[source]: source for source in reversed(runs)}
    sources = dict.fromkeys([*sorted(firsts.values()), *_spread(list(runs))])
    rounds = itertools.zip_longest(*([(s, run) for run in _spread(runs[s])] for s in sources))
    return [job for each in rounds for job in each if job is not None]


def spread(items: Sequence[int], count: int) -> list[int]:
    """At most so many of the items, far apart."""
    return list(itertools.islice(_spread(items), count))


def _spread(items: Sequence[int]) -> Iterator[int]:
    """The first, the last, and then the middles of ever smaller gaps."""
    yield from dict.fromkeys([*items[:1], *items[-1:]])
    gaps = collections.deque([(0, len(items) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            middle = (low + high) // 2
            yield items[middle]
            gaps += [(low, middle), (middle, high)]
