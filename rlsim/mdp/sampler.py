"""Draws streams from a model in compiled code, by the alias method: one uniform a step."""

import sys
from collections.abc import Iterator

import numpy as np

from rlsim.arrays import Array, Floats, Ints
from rlsim.kernels import kernel
from rlsim.mdp.chain import MarkovChain
from rlsim.transitions import ROW, Transitions

_FIRST_BATCH, _LARGEST_BATCH = 1024, 16384

# What decides the next step is kept small and apart, so that large models stay in the cache.
_SLOT = np.dtype([("keep", np.float64), ("alias", np.int32), ("next_state", np.int32)])
_OUTCOME = np.dtype(
    [("reward", np.float64), ("rho", np.float64), ("action", np.int32), ("terminated", np.bool_)],
    align=True,
)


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
        self._outcomes["terminated"] = model.terminated[taken] | chain.absorbing[next_state]
        # The draw of an episode's start is one more row, after the states' own.
        owners = np.append(model.state[taken], np.full(len(starts), len(start)))
        self._first = np.searchsorted(owners, np.arange(len(start) + 2)).astype(np.int32)
        self._slots = np.empty(len(owners), _SLOT)
        self._slots["next_state"] = np.append(next_state, starts)
        _fill_aliases(self._slots, self._first, np.append(chain.chances[taken], start[starts]))
        self._in_turn, self._time_limit = in_turn, time_limit or sys.maxsize

    def __call__(self, rng: np.random.Generator) -> Iterator[Transitions]:
        place = (-1, 0, 0)
        size = _FIRST_BATCH
        tables = self._first, self._slots, self._outcomes
        while True:
            rows = np.empty(size, ROW)
            count, place = _walk(
                *tables, self._in_turn, self._time_limit, place, rng.random(size), rows
            )
            yield Transitions(rows[:count])
            size = min(2 * size, _LARGEST_BATCH)


@kernel
def _fill_aliases(slots: Array, first: Ints, chances: Floats) -> None:
    """Vose's method: each slot of a row keeps its own outcome or yields to one other."""
    stack = np.empty(len(chances), np.int32)
    for row in range(len(first) - 1):
        begin, end = first[row], first[row + 1]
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


@kernel
def _walk(
    first: Ints,
    slots: Array,
    outcomes: Array,
    in_turn: bool,
    time_limit: int,
    place: tuple[int, int, int],
    uniforms: Floats,
    rows: Array,
) -> tuple[int, tuple[int, int, int]]:
    """Spend the uniforms on steps and on starts. `state` is -1 between episodes."""
    state, age, episodes = place
    count = 0
    for uniform in uniforms:
        row = state if state >= 0 else len(first) - 2
        begin = first[row]
        width = first[row + 1] - begin
        point = uniform * width
        offset = int(point)
        slot = slots[begin + offset]
        chosen = begin + offset if point - offset < slot.keep else slot.alias
        if state < 0:
            state = slots[begin + episodes % width if in_turn else chosen].next_state
            age, episodes = 0, episodes + 1
            continue
        outcome, next_state, t = outcomes[chosen], slots[chosen].next_state, rows[count]
        age, count = age + 1, count + 1
        t.state, t.action, t.reward, t.next_state = (
            state,
            outcome.action,
            outcome.reward,
            next_state,
        )
        t.discount, t.rho = 0.0, outcome.rho
        t.terminated, t.truncated = outcome.terminated, age == time_limit
        state = -1 if outcome.terminated or age == time_limit else next_state
    return count, (state, age, episodes)
