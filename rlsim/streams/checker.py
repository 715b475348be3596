"""Measures a stream out against a budget, checking each step before any learner sees it."""

import sys
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints, read_only
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import ROW, Transitions
from rlsim.streams.budget import Budget

LONGEST_EPISODE = 1_000_000
"""Where no model shows that episodes end, a run counted in episodes gives up at this length."""
ENDLESS = (
    f"an episode has lasted {LONGEST_EPISODE:,} steps and may never end; "
    "give steps in place of episodes, or give the source a time_limit"
)

ROUNDING = 1e-5
"""How far off, relatively, a source's own discount or rho may be: single precision passes."""

_PLACE = np.dtype(
    [
        ("episode", np.int64),
        ("step", np.int64),
        ("age", np.int64),  # steps in the open episode
        ("state", np.int64),  # where the open episode stands, or -1
        ("gain", np.float64),  # the open episode's fading sum of rewards
        ("scale", np.float64),
    ]
)
_FINE, _DUE, _LAST, _BAD_STATE, _BAD_ACTION, _BAD_NUMBER, _OWN_DISCOUNT = range(7)
_JUMP, _ENDLESS, _PAST_TERMINAL, _IMPOSSIBLE, _ON_POLICY, _WRONG_RHO = range(7, 13)
_FAULTS = {
    _BAD_STATE: "a state is outside 0..n_states-1",
    _BAD_ACTION: "its action is not an index into the source's actions; number them from 0",
    _BAD_NUMBER: "the reward must be finite, and rho finite and not negative",
    _OWN_DISCOUNT: "it has a discount other than gamma; leave discount out and give gamma, and "
    "to discount a step by more, set terminated there with the chance 1 - discount / gamma",
    _JUMP: "its state is not the next_state of the step before, yet no episode ended there",
    _ENDLESS: ENDLESS,
    _PAST_TERMINAL: "its episode goes on at a terminal state; set terminated on entering one, "
    "or correct the source's terminal",
    _IMPOSSIBLE: "its state lacks its action, or the behaviour never takes it there; "
    "correct the action, or the source's policies",
    _ON_POLICY: "its rho is not 1; give the source off_policy=True",
    _WRONG_RHO: "its rho is not the policy's chance of its action over the behaviour's; "
    "correct rho, or give the source off_policy=True and behaviour=None",
}

# Once glibc has seen a block this large freed, it stops returning batch-sized ones to the system
# and faulting them back in, which otherwise costs more than learning from them.
np.empty(30 << 20, np.uint8)


class Block(NamedTuple):
    """Consecutive checked steps. The other fields have a row for each checkpoint among them."""

    batch: Transitions
    stops: Ints
    """How many of the steps come before the checkpoint."""
    episode: Ints
    step: Ints
    scale: Floats
    """The size of the returns seen so far."""
    visits: Ints
    """Shaped [checkpoint, state]."""
    is_stuck: bool = False
    """A controller gave up in an endless episode. It never reached the checkpoint."""


class StreamChecker:
    """Checks and counts one run's steps, and finds its checkpoints."""

    def __init__(self, problem: Problem, budget: Budget, name: str = "the stream") -> None:
        self._problem, self._budget, self._name = problem, budget, name
        self._place = np.array([(0, 0, 0, -1, 0.0, 0.0)], _PLACE)
        self._visits = np.zeros(len(problem.entries.states), np.int64)
        self._visits[problem.entries.terminal] = -1  # so that counting a step also checks it
        self.weighted = np.zeros(len(problem.states), bool)
        """Off-policy with no truth: the states that have been left with a rho above 0."""
        self.episode = self.step = 0

    @property
    def progress(self) -> float:
        done = self.step if self._budget.unit == "step" else self.episode
        return min(done / self._budget.total, 1.0)

    def batches(self, stream: Iterable[Transitions]) -> Iterator[Transitions]:
        """The budget's worth of the stream, in batches that never cross a checkpoint."""
        return (block.batch for block in self.blocks(stream, 1) if len(block.batch))

    def blocks(self, stream: Iterable[Transitions], size: int) -> Iterator[Block]:
        """The same in blocks. Each ends after `size` checkpoints, or with the source's batch."""
        problem, budget = self._problem, self._budget
        by_step = budget.unit == "step"
        has_truth = problem.true_values is not None
        n_actions = 0 if problem.actions is None else len(problem.actions)
        rules = (
            self._visits if len(self._visits) else None,  # not while states are being discovered
            None if problem.is_control else problem.ratios,
            n_actions if problem.is_control else None,
            n_actions,
            bool(problem.off_policy) or problem.states.actions is not None,
            problem.gamma,
            by_step,
            sys.maxsize if budget.whole_stream else budget.total,
            budget.every,
            longest_episode(problem, budget),
            problem.time_limit or 0,
        )
        status, age, n_states = _FINE, 0, len(self._visits)
        for batch in stream:
            if not isinstance(batch, Transitions):
                raise InputError(
                    f"a stream must yield rlsim.Transitions, not a {type(batch).__name__}; "
                    "make them with Transitions.of, or with rlsim.LabelledStream"
                )
            rows = np.empty(0 if problem.is_control else len(batch), ROW)
            admitted, begin = batch.rows if problem.is_control else read_only(rows), 0
            while begin < len(batch):
                marks, scales = np.empty((3, size), np.int64), np.empty(size)
                visits = np.empty((size, n_states), np.int64)
                end, found, status, self.episode, self.step, age = _admit_block(
                    batch.rows, rows, begin, self._place, rules, self._visits, marks, scales, visits
                )
                if status in _FAULTS:
                    raise InputError(f"step {self.step + 1} of {self._name}: {_FAULTS[status]}")
                steps = Transitions(admitted[begin:end])
                if problem.off_policy and not has_truth and n_states:
                    self.weighted[steps.state[steps.rho > 0]] = True
                stops, episode, step = marks[0, :found], marks[1, :found], marks[2, :found]
                yield Block(steps, stops, episode, step, scales[:found], visits[:found])
                if status == _LAST:
                    return
                begin = end
        if problem.is_control:
            for due in range(self.episode // budget.every + 1, budget.n_checkpoints + 1):
                block = self._without_steps(min(due * budget.every, budget.total))
                yield block._replace(is_stuck=True)
        elif not budget.whole_stream or age:
            raise InputError(f"the source's stream stopped early, after {self.step} steps")
        elif status != _DUE:
            yield self._without_steps(self.episode)

    def _without_steps(self, episode: int) -> Block:
        stops, episodes, step = np.array([[0], [episode], [self.step]])
        visits = np.maximum(self._visits, 0)[None]
        return Block(Transitions.join([]), stops, episodes, step, self._place["scale"], visits)


def longest_episode(problem: Problem, budget: Budget) -> int:
    """The length at which a run gives up."""
    is_bounded = budget.unit == "step" or problem.size or problem.time_limit
    is_known_to_end = problem.true_values is not None and not problem.is_control
    return sys.maxsize if is_bounded or is_known_to_end else LONGEST_EPISODE


@kernel
def _admit_block(
    source: Array,
    out: Array,
    begin: int,
    places: Array,
    rules: Any,
    visits: Ints,
    marks: Ints,
    scales: Floats,
    visits_then: Ints,
) -> tuple[int, int, int, int, int, int]:
    """Admit steps from one checkpoint to the next, until the last three arrays are full."""
    place, end, found, status = places[0], begin, 0, _FINE
    while end < len(source) and found < len(scales) and status in (_FINE, _DUE):
        end, status = _admit(source, out, end, places, *rules)
        if status in (_DUE, _LAST):
            marks[0, found], marks[1, found] = end - begin, place.episode
            marks[2, found], scales[found] = place.step, place.scale
            for state in range(len(visits)):
                visits_then[found, state] = max(visits[state], 0)
            found += 1
    return end, found, status, place.episode, place.step, place.age


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _near(given: float, expected: float) -> bool:
    return abs(given - expected) <= ROUNDING * expected


@kernel
def _admit(
    source: Array,
    out: Array,
    begin: int,
    places: Array,
    visits: Ints | None,
    ratios: Floats | None,
    width: int | None,
    n_actions: int,
    off_policy: bool,
    gamma: float,
    by_step: bool,
    total: int,
    every: int,
    longest: int,
    time_limit: int,
) -> tuple[int, int]:
    """Copy checked steps to `out`, up to the next checkpoint, and count them.

    With a `width` the steps are a controller's, which `Acting` has made and checked. None is
    copied, and visits are counted for each (state, action) pair.
    """
    place = places[0]
    episode, step, here, gain, scale = (
        place.episode,
        place.step,
        place.state,
        place.gain,
        place.scale,
    )
    due = min(((step if by_step else episode) // every + 1) * every, total)
    n_states = np.uint64(1 << 62)
    if visits is not None:
        n_states = np.uint64(len(visits))
    last_action = np.uint64(n_actions - 1) if n_actions else ~np.uint64(0)
    least, most = (0.0, 1e308) if off_policy else (1.0 - ROUNDING, 1.0 + ROUNDING)
    last_episode, is_foreign = -1 if by_step else due, width is None
    stop = begin + min(len(source) - begin, due - step if by_step else longest - place.age)
    end, opened, status = begin, begin - place.age, _FINE if stop > begin else _ENDLESS
    while end < stop:
        t = source[np.uint64(end)]  # unsigned indices need no wrapping
        state, action, next_state, reward, rho = t.state, t.action, t.next_state, t.reward, t.rho
        terminated, truncated = t.terminated, t.truncated
        if is_foreign and max(np.uint64(state), np.uint64(next_state)) >= n_states:
            status = _BAD_STATE
            break
        if is_foreign and np.uint64(action) > last_action:
            status = _BAD_ACTION
            break
        if not least <= rho + 0.0 * reward <= most:  # 0 × inf is NaN
            status = _ON_POLICY if 0.0 <= rho + 0.0 * reward <= 1e308 else _BAD_NUMBER
            break
        # Only a discount that was left out has no bit set: `Transitions` signs a given 0.
        has_discount = is_foreign and np.float64(t.discount).view(np.int64) != 0
        if has_discount and not (terminated or _near(t.discount, gamma)):
            status = _OWN_DISCOUNT
            break
        if is_foreign and state != here and here >= 0:
            status = _JUMP
            break
        if ratios is not None:
            expected = ratios[np.uint64(state), np.uint64(action)]
            if not _near(rho, expected):
                status = _IMPOSSIBLE if np.isnan(expected) else _WRONG_RHO
                break
        if visits is not None and width is not None:
            visits[np.uint64(state * width + action)] += 1
        elif visits is not None:
            if visits[np.uint64(state)] >= 0:
                visits[np.uint64(state)] += 1
            elif reward != 0.0 or not terminated:
                status = _PAST_TERMINAL
                break
            if truncated and not terminated and visits[np.uint64(next_state)] < 0:
                status = _PAST_TERMINAL
                break
        if is_foreign:
            row = out[np.uint64(end)]  # filled by field: numba copies a whole record byte by byte
            row.state, row.action, row.reward, row.next_state = state, action, reward, next_state
            row.discount, row.rho = 0.0 if terminated else gamma, rho
            row.terminated, row.truncated = terminated, truncated and not terminated
        here, end, gain = next_state, end + 1, gamma * gain + reward
        scale = abs(gain) if abs(gain) > scale else scale
        if terminated or truncated:
            if not (is_foreign or terminated) and by_step and step + end - begin == total:
                episode -= end - opened != time_limit  # a controller's count is of whole ones
            episode, opened, here, gain = episode + 1, end, -1, 0.0
            if episode == last_episode:
                break
    step += end - begin
    if status == _FINE and (step if by_step else episode) == due:
        status = _LAST if due == total else _DUE
    if status == _LAST and end > opened:  # the end of a step budget cuts the open episode
        out[end - 1].truncated, episode, opened = True, episode + 1, end
    place.episode, place.step, place.age = episode, step, end - opened
    place.state, place.gain, place.scale = here, gain, scale
    return end, status
