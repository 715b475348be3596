"""NumPy's default generator in compiled code, so that one call can start it for many runs.

The algorithms are NumPy's `SeedSequence` and O'Neill's PCG64, whose streams NumPy keeps fixed.
A state is four words: the high and low halves of the generator's value, and of its increment.
"""

from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

import numba
import numpy as np
from llvmlite import ir
from numba.extending import intrinsic, register_jitable

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Ints

State: TypeAlias = tuple[Any, Any, Any, Any]

_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_POOL = 4
_HALVES = numba.types.UniTuple(numba.uint64, 2)


def first_states(seeds: np.random.SeedSequence, runs: Sequence[int]) -> Array:
    """Shaped [run, word]: for these seeds, with each run's number first in their `spawn_key`."""
    entropy = list(_words(seeds.entropy))
    entropy += [0] * (_POOL - len(entropy))
    words = np.array([*entropy, 0, *_words(seeds.spawn_key[1:])], np.uint32)
    return _seeded(words, len(entropy), np.array(runs))


def _words(numbers: Any) -> Iterator[int]:
    for number in numbers if isinstance(numbers, Sequence) else [numbers]:
        for shift in range(0, max(int(number).bit_length(), 1), 32):
            yield (int(number) >> shift) & 0xFFFFFFFF


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def next_uniform(state: State) -> tuple[float, State]:
    """What `rng.random()` gives, and the state after it."""
    high, low = _advanced(*state)
    mixed, turn = high ^ low, high >> np.uint64(58)
    word = (mixed >> turn) | (mixed << (-turn & np.uint64(63)))
    return np.int64(word >> np.uint64(11)) * 2.0**-53, (high, low, state[2], state[3])


@intrinsic  # type: ignore[untyped-decorator]
def _advanced(_: Any, high: Any, low: Any, increment_high: Any, increment_low: Any) -> Any:
    """One step of the congruence, in the 128 bits that numba has no type for."""

    def emit(context: Any, builder: Any, signature: Any, halves: Any) -> Any:
        whole, half = ir.IntType(128), ir.IntType(64)

        def joined(upper: Any, lower: Any) -> Any:
            upper = builder.shl(builder.zext(upper, whole), whole(64))
            return builder.or_(upper, builder.zext(lower, whole))

        value = builder.mul(joined(*halves[:2]), whole(_MULTIPLIER))
        value = builder.add(value, joined(*halves[2:]))
        parts = [builder.trunc(each, half) for each in (builder.lshr(value, whole(64)), value)]
        return context.make_tuple(builder, signature.return_type, parts)

    return _HALVES(*[numba.uint64] * 4), emit


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def _hashed(word: Any, key: Any, multiplier: int) -> tuple[Any, Any]:
    """The word scrambled, and the key for the next one."""
    next_key = np.uint32(key * np.uint32(multiplier))
    word = np.uint32(np.uint32(word ^ key) * next_key)
    return np.uint32(word ^ (word >> np.uint32(16))), next_key


@kernel
def _seeded(words: Array, place_of_run: int, runs: Ints) -> Array:
    states, pool = np.empty((len(runs), 4), np.uint64), np.empty(_POOL, np.uint32)
    for row, run in enumerate(runs):
        words[place_of_run], key = run, np.uint32(0x43B0D7E5)
        for i in range(_POOL):
            pool[i], key = _hashed(words[i], key, 0x931E8875)
        for source in range(len(words)):
            for i in range(_POOL):
                if i != source:
                    word = pool[source] if source < _POOL else words[source]
                    word, key = _hashed(word, key, 0x931E8875)
                    word = np.uint32(np.uint32(0xCA01F9DD) * pool[i] - np.uint32(0x4973F715) * word)
                    pool[i] = word ^ (word >> np.uint32(16))

        state, key, one = states[row], np.uint32(0x8B51F9DD), np.uint64(1)
        for i in range(4):
            lower, key = _hashed(pool[2 * i % _POOL], key, 0x58F38DED)
            upper, key = _hashed(pool[(2 * i + 1) % _POOL], key, 0x58F38DED)
            state[i] = np.uint64(lower) | (np.uint64(upper) << np.uint64(32))
        state[2] = (state[2] << one) | (state[3] >> np.uint64(63))
        state[3] = (state[3] << one) | one
        low = state[1] + state[3]
        high = state[0] + state[2] + np.uint64(low < state[3])
        state[0], state[1] = _advanced(high, low, state[2], state[3])
    return states
