"""Keeps compiled learners' state as a run starts, so that their kernel can start the next itself.

A template is a list of copies, which the kernel makes each time a run ends.
"""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlsim.compiler.generators import first_states
from rlsim.compiler.store import Store
from rlsim.compiler.translation.attributes import attribute_path
from rlsim.compiler.translation.buffers import LENGTH
from rlsim.compiler.translation.code import HEADER, TEMPLATE
from rlsim.compiler.translation.memory import RELEASE
from rlsim.compiler.translation.paths import SELF
from rlsim.core.arrays import Array, Floats

_MOST_BYTES = 2**20
"""Of one learner's arrays. To copy more takes longer than a set-up, whose zeros cost nothing."""


class NotRestorable(Exception):
    """Some of the state is where a copy cannot reach it, or is too large to be worth copying."""


class Template:
    """`later` has the numbers of the runs after the present one. Call `install` last."""

    def __init__(self, store: Store, later: Sequence[int]) -> None:
        self._store, self._later = store, later
        self._held: list[Array] = []
        self._copies: list[tuple[int, int, int, int, int]] = []
        """To where, from where, how many bytes, and how far each address then moves on."""

    def collect(self, name: str, size: int) -> Floats:
        """Shaped [run, number, lane]: an attribute's array, as each run but the last leaves it."""
        array = self._array(name)
        collected = np.empty((len(self._later), size, array.size // size))
        self._held.append(collected)
        self._copies.append((_address(collected), _address(array), array.nbytes, array.nbytes, 0))
        return collected

    def vary(self, name: str, contents: Floats) -> None:
        """Give an attribute's array these contents in the later runs. Other stores may share it."""
        if self._array(name).shape != contents.shape[1:]:  # it is in lanes
            raise NotRestorable
        self._in_turn(_address(self._store.give_own_copy(attribute_path(SELF, name))), contents)

    def install(self) -> None:
        store = self._store
        if sum(array.nbytes for array in store.written) > _MOST_BYTES * store.width:
            raise NotRestorable
        registers = _address(store.registers)
        self._copies += [(registers + 8 * each, 0, RELEASE, 0, 0) for each in store.blocks_at]
        self._held.append(first := store.first_registers[HEADER:])
        self._copies.append((registers + 8 * HEADER, _address(first), first.nbytes, 0, 0))
        for array in store.written:
            low, high = byte_bounds(array)
            self._restore(low, high - low)
        for buffer in store.buffers.stored.values():
            if buffer.written:
                if buffer.items[0]:
                    raise NotRestorable
                self._restore(buffer.block + 8 * LENGTH, 8)
        for generator in store.generators:
            self._reseed(generator)
        self._table = np.append(len(self._copies), self._copies)
        store.registers[TEMPLATE] = _address(self._table)

    def _array(self, name: str) -> Array:
        array = self._store.fixed_array(attribute_path(SELF, name))
        if array is None or array.dtype != float or not array.flags.c_contiguous:
            raise NotRestorable
        return array

    def _restore(self, address: int, size: int) -> None:
        saved = np.frombuffer(ctypes.string_at(address, size), np.uint8)
        self._held.append(saved)
        self._copies.append((address, _address(saved), size, 0, 0))

    def _in_turn(self, address: int, contents: Array) -> None:
        self._held.append(contents := np.ascontiguousarray(contents))
        self._copies.append(
            (address, _address(contents), contents[0].nbytes, 0, contents[0].nbytes)
        )

    def _reseed(self, generator: np.random.Generator) -> None:
        """In C it is a pointer to the four words, and then half a word that it may have spare."""
        bits: Any = generator.bit_generator
        states = first_states(bits.seed_seq, [bits.seed_seq.spawn_key[0], *self._later])
        address = ctypes.c_void_p.from_address(bits.ctypes.state_address).value or 0
        present = np.frombuffer(ctypes.string_at(address, states[0].nbytes), np.uint64)
        _, order = np.nonzero(present[:, None] == states[0])  # which differs between platforms
        if len(order) != len(present):
            raise NotRestorable
        self._in_turn(address, states[1:, order])
        self._restore(bits.ctypes.state_address + ctypes.sizeof(ctypes.c_void_p), 8)


def _address(array: Array) -> int:
    return int(array.__array_interface__["data"][0])
