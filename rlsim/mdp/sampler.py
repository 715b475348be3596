"""Draws streams from a model in compiled code, by the alias method: one uniform a step.

Each state holds the outcome of its next visit, drawn in advance. A step uses that one up and draws
its successor, so the walk never waits for a draw, and a large model's cache misses overlap.
"""

import itertools
import sys
from collections.abc import Iterator

import numpy as np
from numba.extending import register_jitable

from rlsim.compiler.generators import State, next_uniform
from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Floats, Ints
from rlsim.core.transitions import ROW, Transitions
from rlsim.mdp.chain import MarkovChain
from rlsim.streams.budget import Budget

_FIRST_BATCH, _LARGEST_BATCH, _BATCH_OF_RUNS = 2048, 16384, 65536

# `entered` is the next state, or ~next_state where the outcome terminates.
_SLOT = np.dtype([("keep", np.float64), ("alias", np.uint32), ("entered", np.int32)])
_OUTCOME = np.dtype([("reward", np.float64), ("rho", np.float64), ("action", np.int64)])
_PLACE = np.dtype(
    [
        ("run", np.int64),
        ("left", np.int64),  # of its budget, or 0 if it has yet to start
        ("state", np.int64),  # negative between episodes
        ("age", np.int64),
        ("episodes", np.int64),
    ]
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
        terminated = model.terminated[taken] | chain.ends[next_state]
        # The draw of an episode's start is one more row, after the states' own.
        owners = np.append(model.state[taken], np.full(len(starts), len(start)))
        self._first = np.searchsorted(owners, np.arange(len(start) + 2)).astype(np.uint32)
        self._slots = alias_table(self._first, np.append(chain.chances[taken], start[starts]))
        self._slots["entered"] = np.append(np.where(terminated, ~next_state, next_state), starts)
        self._is_even = bool(self._slots["keep"].min() >= 1.0)
        """A state's outcomes are equally likely, so that no draw need wait for its alias."""
        self._in_turn, self._time_limit = in_turn, time_limit or sys.maxsize

    def __call__(self, rng: np.random.Generator) -> Iterator[Transitions]:
        model, ahead, place = self._model(), self._room_for_draws(), np.zeros(1, _PLACE)
        _draw_for_each(self._first, self._slots, rng.random(len(ahead)), ahead)
        place["state"], place["left"] = -1, sys.maxsize
        for size in _batch_sizes():
            rows = np.empty(size, ROW)
            count = _walk(*model, ahead, place, rows, rng.random(size), None, 0.0, True, 0)
            yield Transitions(rows[:count])

    def runs(self, states: Array, budget: Budget, gamma: float) -> Iterator[Array]:
        """The rows of one run after another, from the first state of each one's generator.

        They are the steps that a call would give, with their discounts, up to the budget.
        """
        model, ahead, place = self._model(), self._room_for_draws(), np.zeros(1, _PLACE)
        rules = gamma, budget.unit == "step", budget.total
        for size in _batch_sizes() if len(states) == 1 else itertools.repeat(_BATCH_OF_RUNS):
            rows = np.empty(size, ROW)
            yield rows[: _walk(*model, ahead, place, rows, None, states, *rules)]
            if place.item()[0] == len(states):
                return

    def _model(self) -> tuple[Ints, Array, Array, bool, bool, int]:
        rules = self._is_even, self._in_turn, self._time_limit
        return self._first, self._slots, self._outcomes, *rules

    def _room_for_draws(self) -> Ints:
        return np.empty((len(self._first) - 1, 2), np.int32)


def _batch_sizes() -> Iterator[int]:
    size = _FIRST_BATCH
    while True:
        yield size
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
def _draw(
    first: Ints, slots: Array, row: int, uniform: float, ahead: Ints, is_even: bool = False
) -> None:
    begin = first[row]
    point = uniform * np.int32(first[row + 1] - begin)
    offset = np.int32(point)
    own = np.uint32(begin + offset)
    if is_even:
        ahead[row, 0], ahead[row, 1] = own, slots[own].entered
        return
    slot = slots[own]
    chosen = np.uint32(slot.alias + (own - slot.alias) * (point - offset < slot.keep))  # no branch
    ahead[row, 0], ahead[row, 1] = chosen, slots[chosen].entered


@kernel
def _draw_for_each(first: Ints, slots: Array, uniforms: Floats, ahead: Ints) -> None:
    for row in range(len(ahead)):
        if first[row] < first[row + 1]:
            _draw(first, slots, row, uniforms[row], ahead)


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _uniform(uniforms: Floats | None, number: int, generator: State) -> tuple[float, State]:
    if uniforms is None:
        return next_uniform(generator)  # type: ignore[no-any-return]
    return uniforms[np.uint64(number)], generator


@kernel
def _walk(
    first: Ints,
    slots: Array,
    outcomes: Array,
    is_even: bool,
    in_turn: bool,
    time_limit: int,
    ahead: Ints,
    places: Array,
    rows: Array,
    uniforms: Floats | None,
    generators: Array | None,
    gamma: float,
    by_step: bool,
    total: int,
) -> int:
    """Spend a uniform for each of the rows on steps and on starts, and return the steps' number.

    They are the `uniforms`, or else are drawn for `total` steps or episodes from each generator.
    """
    place, starts, count, draws = places[0], len(ahead) - 1, 0, 0
    while draws < len(rows):
        generator = np.uint64(0), np.uint64(0), np.uint64(0), np.uint64(0)
        if generators is not None:
            if place.run == len(generators):
                break
            words = generators[place.run]
            generator = words[0], words[1], words[2], words[3]
            if not place.left:
                place.state, place.episodes, place.left = -1, 0, total
                for each in range(len(ahead)):
                    uniform, generator = next_uniform(generator)
                    if first[each] < first[each + 1]:
                        _draw(first, slots, each, uniform, ahead)
        state, age, left, is_over = place.state, place.age, place.left, False
        while draws < len(rows) and not is_over:
            if state < 0:
                uniform, generator = _uniform(uniforms, draws, generator)
                draws, state, age = draws + 1, np.int64(ahead[starts, 1]), 0
                _draw(first, slots, starts, uniform, ahead)
                if in_turn:
                    earliest = np.int64(first[starts])
                    state = slots[earliest + place.episodes % (len(slots) - earliest)].entered
                place.episodes += 1
            most = min(len(rows) - draws, time_limit - age, left if by_step else len(rows))
            begin, end = count, count + most
            while count < end and state >= 0:
                uniform, generator = _uniform(uniforms, draws + count - begin, generator)
                row = np.uint32(state)
                outcome, entered = outcomes[np.uint32(ahead[row, 0])], ahead[row, 1]
                _draw(first, slots, row, uniform, ahead, is_even)
                t, count = rows[np.uint64(count)], count + 1
                t.state, t.action, t.next_state = state, outcome.action, entered
                t.reward, t.discount, t.rho = outcome.reward, gamma, outcome.rho
                t.terminated, t.truncated, state = False, False, np.int64(entered)
            draws, age = draws + count - begin, age + count - begin
            if state < 0:
                t = rows[count - 1]
                t.next_state, t.discount, t.terminated = ~state, 0.0, True
            elif age == time_limit:
                rows[count - 1].truncated, state = True, -1
            left -= count - begin if by_step else state < 0
            is_over = left == 0
        place.run += is_over
        place.state, place.age, place.left = state, age, left
        if generators is not None:
            words[0], words[1] = generator[0], generator[1]
    return count
