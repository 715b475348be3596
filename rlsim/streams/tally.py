"""Measures steps out against the budget: where checkpoints fall, and where each run ends."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Ints
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import Transitions
from rlsim.streams.blocks import MARK, Block
from rlsim.streams.budget import Budget

LONGEST_EPISODE = 1_000_000
"""Where no model shows that episodes end, a run counted in episodes gives up at this length."""
ENDLESS = (
    f"an episode has lasted {LONGEST_EPISODE:,} steps and may never end; "
    "give steps in place of episodes, or give the source a time_limit"
)

_COUNTS = np.dtype(
    [
        ("run", np.int64),  # how many have ended
        ("episode", np.int64),
        ("step", np.int64),
        ("age", np.int64),  # steps in the open episode
        ("checkpoint", np.int64),  # how many this run has passed
        ("gain", np.float64),  # the open episode's fading sum of rewards
        ("scale", np.float64),
    ]
)
_FINE, _ENDLESS, _BAD_REWARD = range(3)
_UNCOUNTED = -(2**62)
"""Where a terminal state's visits start, so that they never rise above 0."""

# Once glibc has seen a block this large freed, it stops returning batch-sized ones to the system
# and faulting them back in, which otherwise costs more than learning from them.
np.empty(30 << 20, np.uint8)


class Tally:
    """Counts the steps of `n_runs` runs, which come one after another."""

    def __init__(
        self, problem: Problem, budget: Budget, n_runs: int = 1, name: str = "the stream"
    ) -> None:
        self.budget, self._n_runs, self._name = budget, n_runs, name
        self._counts = np.zeros(1, _COUNTS)
        counted = slice(0 if problem.is_continuous else None)
        self._no_visits = np.where(problem.entries.terminal[counted], _UNCOUNTED, 0)
        self._visits = self._no_visits.copy()
        self.run = self.episode = self.step = self.age = self.checkpoint = 0
        self.longest = longest_episode(problem, budget)
        self._rules: Any = (
            len(self._visits) // len(problem.states) if problem.is_control else None,
            problem.gamma,
            budget.unit == "step",
            sys.maxsize if budget.whole_stream else budget.total,
            budget.every,
            self.longest,
            problem.time_limit or 0,
            n_runs,
        )

    @property
    def is_over(self) -> bool:
        return self.run == self._n_runs

    @property
    def progress(self) -> float:
        """In runs."""
        spent = self.step if self.budget.unit == "step" else self.episode
        return self.run + (0.0 if self.is_over else min(spent / self.budget.total, 1.0))

    def blocks(self, rows: Array, size: int, *, spans_runs: bool = True) -> Iterator[Block]:
        """Blocks of at most `size` checkpoints. The step that ends a budget is cut, in `rows`."""
        while len(rows) and not self.is_over:
            stops, marks = np.empty(size, np.int64), np.empty(size, MARK)
            visits = np.empty((size, len(self._visits)), np.int64)
            before = self.run, self.step
            own = self._counts, self._visits if len(self._visits) else None, self._no_visits
            end, found, status = _count(rows, *own, stops, marks, visits, spans_runs, *self._rules)
            self._read_counts()
            if status != _FINE:
                raise self.fault(ENDLESS if status == _ENDLESS else "the reward must be finite")
            steps = Transitions(rows[:end])
            yield Block.of(steps, *before, stops[:found], marks[:found], visits[:found])
            rows = rows[end:]

    def without_steps(self, *, is_stuck: bool) -> Block:
        """A checkpoint where the steps have run out. The next that is due, if `is_stuck`."""
        counts, budget = self._counts[0], self.budget
        counts["checkpoint"] += 1
        due = min(counts["checkpoint"] * budget.every, budget.total)
        ends_run = not is_stuck or due == budget.total
        restarts = ends_run and self.run + 1 < self._n_runs
        mark = due if is_stuck else self.episode, self.step, counts["scale"], restarts, 0, is_stuck
        arrays = np.zeros(1, np.int64), np.array([mark], MARK), np.maximum(self._visits, 0)[None]
        block = Block.of(Transitions.join([]), self.run, self.step, *arrays)
        counts["run"] += ends_run
        if restarts:
            self._counts[0], self._visits[:] = (self.run + 1, 0, 0, 0, 0, 0, 0), self._no_visits
        self._read_counts()
        return block

    def fault(self, reason: str) -> InputError:
        """Of the step that comes next."""
        return InputError(f"step {self.step + 1} of {self._name}: {reason}")

    def _read_counts(self) -> None:
        self.run, self.episode, self.step, self.age, self.checkpoint, *_ = self._counts.item()


def longest_episode(problem: Problem, budget: Budget) -> int:
    """The length at which a run gives up."""
    is_bounded = budget.unit == "step" or problem.size or problem.time_limit
    is_known_to_end = problem.true_values is not None and not problem.is_control
    is_known_to_end &= not problem.is_continuous
    return sys.maxsize if is_bounded or is_known_to_end else LONGEST_EPISODE


@kernel
def _count(
    rows: Array,
    counts: Array,
    visits: Ints | None,
    no_visits: Ints,
    stops: Ints,
    marks: Array,
    visits_then: Ints,
    spans_runs: bool,
    n_actions: int | None,
    gamma: float,
    by_step: bool,
    total: int,
    every: int,
    longest: int,
    time_limit: int,
    n_runs: int,
) -> tuple[int, int, int]:
    """Count from checkpoint to checkpoint, until the rows or the stops are used up.

    With `n_actions` the steps are a controller's, and visits are of (state, action) pairs.
    """
    own = counts[0]
    episode, step, checkpoint, gain, scale = (
        own.episode,
        own.step,
        own.checkpoint,
        own.gain,
        own.scale,
    )
    end, opened, found, status = 0, -own.age, 0, _FINE
    while end < len(rows) and found < len(stops):
        due, begin, age = min((checkpoint + 1) * every, total), end, 0
        last_episode = -1 if by_step else due
        limit = end + min(len(rows) - end, due - step if by_step else longest - (end - opened))
        if limit == end:
            status = _ENDLESS
            break
        while end < limit:
            t = rows[np.uint64(end)]  # unsigned indices need no wrapping
            if n_actions is not None and not abs(t.reward) < np.inf:
                status = _BAD_REWARD
                break
            if visits is not None:
                entry = t.state if n_actions is None else t.state * n_actions + t.action
                visits[np.uint64(entry)] += 1
            end, gain = end + 1, gamma * gain + t.reward
            scale = abs(gain) if abs(gain) > scale else scale
            if t.terminated | t.truncated:
                episode, age, opened, gain = episode + 1, end - opened, end, 0.0
                if episode == last_episode:
                    break
        step += end - begin
        if status != _FINE:
            break
        if (step if by_step else episode) != due:
            continue

        ends_run, cuts_short, last = due == total, False, rows[end - 1]
        if ends_run and by_step and not last.terminated:
            if not last.truncated:  # a controller's is cut already, since it had to hear of that
                last.truncated, episode, age, opened = True, episode + 1, end - opened, end
            cuts_short = age != time_limit
            if cuts_short and n_actions is not None:  # a controller counts whole episodes only
                episode -= 1
        own.run += ends_run
        mark, restarts = marks[found], ends_run and own.run < n_runs
        mark.episode, mark.step, mark.scale = episode, step, scale
        mark.restarts, mark.cuts_short, mark.is_stuck = restarts, cuts_short, False
        if visits is not None:
            for entry in range(len(visits)):
                visits_then[found, entry] = max(visits[entry], 0)
            for entry in range(len(visits) if restarts else 0):
                visits[entry] = no_visits[entry]
        stops[found], found, checkpoint = end, found + 1, checkpoint + 1
        if restarts:
            episode, step, checkpoint, gain, scale = 0, 0, 0, 0.0, 0.0
        if ends_run and not (restarts and spans_runs):
            break
    own.episode, own.step, own.age, own.checkpoint = episode, step, end - opened, checkpoint
    own.gain, own.scale = gain, scale
    return end, found, status
