"""Checks each step of a source's stream before any learner sees it."""

from collections.abc import Iterable, Iterator

import numpy as np
from numba.extending import register_jitable

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Mask
from rlsim.core.errors import InputError
from rlsim.core.problem import Problem
from rlsim.core.transitions import ROW, Transitions
from rlsim.streams.blocks import Block
from rlsim.streams.budget import Budget
from rlsim.streams.tally import Tally

ROUNDING = 1e-5
"""How far off, relatively, a source's own discount or rho may be: single precision passes."""

_FINE, _BAD_STATE, _BAD_ACTION, _BAD_NUMBER, _OWN_DISCOUNT = range(5)
_JUMP, _PAST_TERMINAL, _IMPOSSIBLE, _ON_POLICY, _WRONG_RHO = range(5, 10)
_FAULTS = {
    _BAD_STATE: "a state is outside 0..n_states-1",
    _BAD_ACTION: "its action is not an index into the source's actions; number them from 0",
    _BAD_NUMBER: "the reward must be finite, and rho finite and not negative",
    _OWN_DISCOUNT: "it has a discount other than gamma; leave discount out and give gamma, and "
    "for a discount that varies by state, ask rlsim.question(gamma=...)",
    _JUMP: "its state is not the next_state of the step before, yet no episode ended there",
    _PAST_TERMINAL: "its episode goes on at a terminal state; set terminated on entering one, "
    "or correct the source's terminal",
    _IMPOSSIBLE: "its state lacks its action, or the behaviour never takes it there; "
    "correct the action, or the source's policies",
    _ON_POLICY: "its rho is not 1; give the source off_policy=True",
    _WRONG_RHO: "its rho is not the policy's chance of its action over the behaviour's; "
    "correct rho, or give the source off_policy=True and behaviour=None",
}


def checked_batches(
    stream: Iterable[Transitions], problem: Problem, budget: Budget
) -> Iterator[Transitions]:
    """The budget's worth of the stream, in batches that never cross a checkpoint."""
    blocks = checked_blocks(stream, problem, Tally(problem, budget), 1)
    return (block.batch for block in blocks if len(block.batch))


def checked_blocks(
    stream: Iterable[Transitions], problem: Problem, tally: Tally, size: int
) -> Iterator[Block]:
    """The tally's next run. A block ends after `size` checkpoints, or with the source's batch."""
    are_listed = len(problem.states) and not problem.is_continuous  # nor being found
    rules = (
        problem.terminal if are_listed else None,
        problem.ratios,
        0 if problem.actions is None else len(problem.actions),
        bool(problem.off_policy) or problem.states.actions is not None,
        problem.gamma,
    )
    run, here, is_at_checkpoint = tally.run, -1, False
    for batch in stream:
        if not isinstance(batch, Transitions):
            raise InputError(
                f"a stream must yield rlsim.Transitions, not a {type(batch).__name__}; "
                "make them with Transitions.of, or with rlsim.LabelledStream"
            )
        rows = np.empty(len(batch), ROW)
        sound, fault, here = _check(batch.rows, rows, here, *rules)
        for block in tally.blocks(rows[:sound], size, spans_runs=False):
            yield block
            if tally.run != run:
                return
            is_at_checkpoint = block.ends_at_a_checkpoint
        if fault != _FINE:
            raise tally.fault(_FAULTS[fault])
    if not tally.budget.whole_stream or tally.age:
        raise InputError(f"the source's stream stopped early, after {tally.step} steps")
    if not is_at_checkpoint:
        yield tally.without_steps(is_stuck=False)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _near(given: float, expected: float) -> bool:
    return abs(given - expected) <= ROUNDING * expected


@kernel
def _check(
    source: Array,
    out: Array,
    here: int,
    terminal: Mask | None,
    ratios: Floats | None,
    n_actions: int,
    off_policy: bool,
    gamma: float,
) -> tuple[int, int, int]:
    """Copy steps to `out`, up to the first fault. Return their number, the fault, and `here`.

    That is the state where the open episode stands, or -1.
    """
    n_states = np.uint64(1 << 62)
    if terminal is not None:
        n_states = np.uint64(len(terminal))
    last_action = np.uint64(n_actions - 1) if n_actions else ~np.uint64(0)
    least, most = (0.0, 1e308) if off_policy else (1.0 - ROUNDING, 1.0 + ROUNDING)
    for i in range(len(source)):
        t = source[i]
        state, action, next_state, reward, rho = t.state, t.action, t.next_state, t.reward, t.rho
        terminated, truncated = t.terminated, t.truncated and not t.terminated
        if max(np.uint64(state), np.uint64(next_state)) >= n_states:
            return i, _BAD_STATE, here
        if np.uint64(action) > last_action:
            return i, _BAD_ACTION, here
        if not least <= rho + 0.0 * reward <= most:  # 0 × inf is NaN
            return i, _ON_POLICY if 0.0 <= rho + 0.0 * reward <= 1e308 else _BAD_NUMBER, here
        # Only a discount that was left out has no bit set: `Transitions` signs a given 0.
        has_discount = np.float64(t.discount).view(np.int64) != 0
        if has_discount and not (terminated or _near(t.discount, gamma)):
            return i, _OWN_DISCOUNT, here
        if state != here and here >= 0:
            return i, _JUMP, here
        if ratios is not None:
            expected = ratios[np.uint64(state), np.uint64(action)]  # unsigned needs no wrapping
            if not _near(rho, expected):
                return i, _IMPOSSIBLE if np.isnan(expected) else _WRONG_RHO, here
        if terminal is not None:
            leaves_an_end = terminal[np.uint64(state)] and (reward != 0.0 or not terminated)
            if leaves_an_end or (truncated and terminal[np.uint64(next_state)]):
                return i, _PAST_TERMINAL, here
        row = out[i]  # filled by field: numba copies a whole record byte by byte
        row.state, row.action, row.reward, row.next_state = state, action, reward, next_state
        row.discount, row.rho = 0.0 if terminated else gamma, rho
        row.terminated, row.truncated = terminated, truncated
        here = -1 if terminated | truncated else next_state
    return len(source), _FINE, here
