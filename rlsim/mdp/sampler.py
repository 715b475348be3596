"""Draws streams from a model in compiled code, by the alias method: one uniform a step.

Each state holds the outcome of its next visit, drawn in advance. A step uses that one up and draws
its successor, so the walk never waits for a draw, and a large model's cache misses overlap.
"""

import sys
from collections.abc import Iterator

import numpy as np
from numba.extending import register_jitable

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints
from rlsim.core.transitions import ROW, Transitions
from rlsim.mdp.chain import MarkovChain

_FIRST_BATCH, _LARGEST_BATCH = 2048, 16384

# `entered` is the next state, or ~next_state where the outcome terminates.
_SLOT = np.dtype([("keep", np.float64), ("alias", np.uint32), ("entered", np.int32)])
_OUTCOME = np.dtype([("reward", np.float64), ("rho", np.float64), ("action", np.int64)])


class Sampler:
    """Call it with a generator for an endless stream of the chain's steps."""

    def __init__(
        self,
        chain: MarkovChain,
        target: Floats,
        start: Floats,
        *,
        in_turn: bool = False,
        time_limit: int | None = None,
    ) -> None:
        model = chain.model
        taken = np.flatnonzero(chain.chances)
        starts = np.flatnonzero(start)
        pair, next_state = model.pair[taken], model.next_state[taken]
        self._outcomes = np.empty(len(taken), _OUTCOME)
        self._outcomes["reward"] = model.reward[taken]
        self._outcomes["rho"] = target.ravel()[pair] / chain.policy.ravel()[pair]
        self._outcomes["action"] = model.action[taken]
        terminated = model.terminated[taken] | chain.ends[next_state]
        # The draw of an episode's start is one more row, after the states' own.
        owners = np.append(model.state[taken], np.full(len(starts), len(start)))
        self._first = np.searchsorted(owners, np.arange(len(start) + 2)).astype(np.uint32)
        self._slots = alias_table(self._first, np.append(chain.chances[taken], start[starts]))
        self._slots["entered"] = np.append(np.where(terminated, ~next_state, next_state), starts)
        self._in_turn, self._time_limit = in_turn, time_limit or sys.maxsize

    def __call__(self, rng: np.random.Generator) -> Iterator[Transitions]:
        model = self._first, self._slots
        ahead = np.empty((len(self._first) - 1, 2), np.int32)
        _draw_for_each(*model, rng.random(len(ahead)), ahead)
        place, size = (-1, 0, 0), _FIRST_BATCH
        rules = self._in_turn, self._time_limit
        while True:
            rows = np.empty(size, ROW)
            count, place = _walk(
                *model, self._outcomes, ahead, *rules, place, rng.random(size), rows
            )
            yield Transitions(rows[:count])
            size = min(2 * size, _LARGEST_BATCH)


def alias_table(first: Ints, chances: Floats) -> Array:
    """A slot for each chance, with `keep` and `alias`. Row i's slots begin at `first[i]`."""
    slots = np.empty(len(chances), _SLOT)
    _fill_aliases(slots, first.astype(np.uint32, copy=False), chances)
    return slots


@kernel
def _fill_aliases(slots: Array, first: Ints, chances: Floats) -> None:
    """Vose's method: each slot of a row keeps its own outcome or yields to one other."""
    stack = np.empty(len(chances), np.int32)
    for row in range(len(first) - 1):
        begin, end = np.int64(first[row]), np.int64(first[row + 1])
        total = chances[begin:end].sum()
        short, tall = begin, end  # the two stacks grow toward each other
        for i in range(begin, end):
            slots[i].keep, slots[i].alias = chances[i] * (end - begin) / total, i
            if slots[i].keep < 1.0:
                stack[short], short = i, short + 1
            else:
                stack[tall - 1], tall = i, tall - 1
        while short > begin and tall < end:
            small, large = stack[short - 1], stack[tall]
            slots[small].alias = large
            slots[large].keep -= 1.0 - slots[small].keep
            if slots[large].keep < 1.0:
                stack[short - 1], tall = large, tall + 1
            else:
                short -= 1


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _draw(first: Ints, slots: Array, row: int, uniform: float, ahead: Ints) -> None:
    begin = first[row]
    point = uniform * np.int32(first[row + 1] - begin)
    offset = np.int32(point)
    own = np.uint32(begin + offset)
    slot = slots[own]
    chosen = np.uint32(slot.alias + (own - slot.alias) * (point - offset < slot.keep))  # no branch
    ahead[row, 0], ahead[row, 1] = chosen, slots[chosen].entered


@kernel
def _draw_for_each(first: Ints, slots: Array, uniforms: Floats, ahead: Ints) -> None:
    for row in range(len(ahead)):
        if first[row] < first[row + 1]:
            _draw(first, slots, row, uniforms[row], ahead)


@kernel
def _walk(
    first: Ints,
    slots: Array,
    outcomes: Array,
    ahead: Ints,
    in_turn: bool,
    time_limit: int,
    place: tuple[int, int, int],
    uniforms: Floats,
    rows: Array,
) -> tuple[int, tuple[int, int, int]]:
    """Spend the uniforms on steps and on starts. `state` is negative between episodes."""
    state, age, episodes = place
    count, starts = 0, len(ahead) - 1
    for uniform in uniforms:
        row = np.uint32(state if state >= 0 else starts)
        chosen, entered = ahead[row, 0], ahead[row, 1]
        _draw(first, slots, row, uniform, ahead)
        if state < 0:
            if in_turn:
                begin = np.int64(first[row])
                entered = slots[begin + episodes % (len(slots) - begin)].entered
            state, age, episodes = entered, 0, episodes + 1
            continue
        outcome, t = outcomes[np.uint32(chosen)], rows[np.uint64(count)]
        age, count = age + 1, count + 1
        t.state, t.action, t.next_state = state, outcome.action, max(entered, ~entered)
        t.reward, t.discount, t.rho = outcome.reward, 0.0, outcome.rho
        t.terminated, t.truncated = entered < 0, age == time_limit
        state = -1 if age == time_limit else entered
    return count, (state, age, episodes)
