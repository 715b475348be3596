"""Measures a stream out against a budget, checking each step before any kernel sees it."""

import sys
from collections.abc import Iterable, Iterator

import numpy as np

from rlsim.arrays import Array, Ints, read_only
from rlsim.errors import InputError
from rlsim.kernels import kernel
from rlsim.problem import Problem
from rlsim.streams.budget import Budget
from rlsim.transitions import ROW, Transitions

LONGEST_EPISODE = 1_000_000
"""Where no model shows that episodes end, a run counted in episodes gives up at this length."""

_PLACE = np.dtype(
    [
        ("episode", np.int64),
        ("step", np.int64),
        ("age", np.int64),  # steps in the open episode
        ("state", np.int64),  # where the open episode stands
        ("gain", np.float64),  # the open episode's fading sum of rewards
        ("scale", np.float64),
    ]
)
_FINE, _DUE, _LAST, _BAD_STATE, _BAD_NUMBER, _JUMP, _ENDLESS = range(7)
_FAULTS = {
    _BAD_STATE: "a state is outside 0..n_states-1",
    _BAD_NUMBER: "the reward must be finite, and rho finite and not negative",
    _JUMP: "its state is not the next_state of the step before, yet no episode ended there",
    _ENDLESS: f"an episode has lasted {LONGEST_EPISODE:,} steps and may never end; "
    "give steps in place of episodes, or give the source a time_limit",
}

# Once glibc has seen a block this large freed, it stops returning batch-sized ones to the system
# and faulting them back in, which otherwise costs more than learning from them.
np.empty(30 << 20, np.uint8)


class Cursor:
    """One run's place in its stream."""

    def __init__(self, problem: Problem, budget: Budget) -> None:
        self._problem, self._budget = problem, budget
        self._place = np.zeros(1, _PLACE)
        self.visits = np.zeros(len(problem.states), np.int64)
        self.episode = self.step = 0
        self.scale = 0.0
        """The size of the returns seen so far."""

    @property
    def progress(self) -> float:
        done = self.step if self._budget.unit == "step" else self.episode
        return min(done / self._budget.total, 1.0)

    def pieces(self, stream: Iterable[Transitions]) -> Iterator[tuple[Transitions, bool]]:
        """The budget's worth of the stream in batches, each with whether a checkpoint follows."""
        problem, budget = self._problem, self._budget
        by_step = budget.unit == "step"
        has_truth = problem.true_values is not None
        sure_to_end = by_step or has_truth or problem.size or problem.time_limit
        rules = (
            problem.gamma,
            by_step,
            sys.maxsize if budget.whole_stream else budget.total,
            budget.every,
            sys.maxsize if sure_to_end else LONGEST_EPISODE,
        )
        status, age = _FINE, 0
        for batch in stream:
            rows = np.empty(len(batch), ROW)
            admitted, begin = read_only(rows), 0
            while begin < len(rows):
                end, status, self.episode, self.step, age, self.scale = _admit(
                    batch.rows, rows, begin, self._place, self.visits, *rules
                )
                if status in _FAULTS:
                    raise InputError(f"step {self.step + 1} of the stream: {_FAULTS[status]}")
                yield Transitions(admitted[begin:end]), status != _FINE
                if status == _LAST:
                    return
                begin = end
        if not budget.whole_stream or age:
            raise InputError(f"the source's stream stopped early, after {self.step} steps")
        if status != _DUE:
            yield Transitions.join([]), True


@kernel
def _admit(
    source: Array,
    out: Array,
    begin: int,
    places: Array,
    visits: Ints,
    gamma: float,
    by_step: bool,
    total: int,
    every: int,
    longest: int,
) -> tuple[int, int, int, int, int, float]:
    """Copy checked steps to `out`, up to the next checkpoint, and count them."""
    place = places[0]
    episode, step, age = place.episode, place.step, place.age
    here, gain, scale = place.state, place.gain, place.scale
    due = min(((step if by_step else episode) // every + 1) * every, total)
    counting = len(visits) > 0  # not while the states are still being discovered
    n_states = np.uint64(len(visits) if counting else 1 << 62)
    stop = min(len(source), begin + due - step) if by_step else len(source)
    end, status = begin, _FINE
    for i in range(np.uint64(begin), np.uint64(stop)):  # unsigned indices need no wrapping
        t = source[i]
        state, next_state, reward, rho = t.state, t.next_state, t.reward, t.rho
        if max(np.uint64(state), np.uint64(next_state)) >= n_states:
            status = _BAD_STATE
        elif not (rho >= 0.0 and 0.0 * reward * rho == 0.0):  # 0 × inf is NaN
            status = _BAD_NUMBER
        elif state != here and age > 0:
            status = _JUMP
        elif age >= longest:
            status = _ENDLESS
        if status != _FINE:
            break
        terminated, ends = t.terminated, t.terminated or t.truncated
        row = out[i]  # filled by field, because numba copies a whole record byte by byte
        row.state, row.action, row.reward, row.next_state = state, t.action, reward, next_state
        row.discount, row.rho, row.terminated, row.truncated = gamma, rho, terminated, False
        if counting:
            visits[np.uint64(state)] += 1
        here, end, age, gain = next_state, end + 1, age + 1, gamma * gain + reward
        scale = abs(gain) if abs(gain) > scale else scale
        if ends or (by_step and step + end - begin == total):
            row.discount, row.truncated = 0.0 if terminated else gamma, not terminated
            episode, age, gain = episode + 1, 0, 0.0
            if episode == due and not by_step:
                break
    step += end - begin
    if status == _FINE and (step if by_step else episode) == due:
        status = _LAST if due == total else _DUE
    place.episode, place.step, place.age = episode, step, age
    place.state, place.gain, place.scale = here, gain, scale
    return end, status, episode, step, age, scale
