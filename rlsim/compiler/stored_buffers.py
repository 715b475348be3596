"""Moves lists and deques into the rings that compiled code works on, and back."""

import ctypes
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rlsim.compiler import packing
from rlsim.compiler.program import Program
from rlsim.compiler.translation import memory
from rlsim.compiler.translation.buffers import CAPACITY, HEAD, LENGTH, MAXLEN, n_words
from rlsim.compiler.translation.code import Refusal
from rlsim.compiler.translation.paths import Path
from rlsim.compiler.translation.values import Buffer, Conflict, Value
from rlsim.core.arrays import Ints
from rlsim.core.errors import InputError

_NEVER_FREED = 2**62
"""A count of references, for the blocks that only the store may free."""
_allocate = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t, ctypes.c_size_t)(
    ("PyMem_RawCalloc", ctypes.pythonapi)
)


class Stored(NamedTuple):
    """A buffer that came from Python."""

    block: int
    own: Sequence[Any]
    """Each subject's list or deque."""
    items: list[list[Any]]
    """What those held when compiled code last had them alike."""
    written: bool


class StoredBuffers:
    def __init__(self, program: Program, width: int, n_subjects: int) -> None:
        self._program, self._width, self._n_subjects = program, width, n_subjects
        self.stored: dict[Path, Stored] = {}
        self.blocks: list[int] = []
        """For the store to free."""
        self._taken: dict[int, Sequence[Any]] = {}
        self.moved = 0
        """How many items have gone in or out."""

    @property
    def have_changed_in_python(self) -> bool:
        return any(map(_has_changed, self.stored.values()))

    def put(self, path: Path, own: Sequence[Any]) -> int:
        """Return the block. `path` is the first to these lists."""
        if path in self.stored:
            return self.stored[path].block
        kind, length = self._program.item_kinds[path], len(own[0])
        if isinstance(kind, Conflict):
            raise Refusal(f"{path} holds {kind.between}; keep to numbers, or tuples of them")
        self.blocks.append(block := _allocated(memory.OVERHEAD))
        fields, maxlen = header(block), getattr(own[0], "maxlen", None)
        fields[memory.COUNT], fields[MAXLEN] = _NEVER_FREED, -1 if maxlen is None else maxlen
        items = list(map(list, own))
        if length:
            words = packing.packed(kind, items + items[-1:] * (self._width - len(own)), path)
            fields[LENGTH], fields[CAPACITY] = length, 1 << length.bit_length()
            fields[memory.OWNED] = _allocated(8 * len(words) * fields.item(CAPACITY))
            self._ring(block, kind)[:length] = words.T
        self.stored[path] = Stored(block, own, items, path in self._program.written)
        self.moved += length
        return block

    def write_back(self) -> None:
        """Call it before `take`."""
        self._taken = {each.block: each.own for each in self.stored.values()}
        for path, each in self.stored.items():
            if not each.written:
                continue
            if _has_changed(each):
                raise changed_twice(path)
            each.items[:] = self._items(each.block, self._program.item_kinds[path])[: len(each.own)]
            for own, items in zip(each.own, each.items, strict=True):
                own.clear()
                own.extend(items)

    def take(self, kind: Buffer, block: int) -> Sequence[Any]:
        """Each subject's list or deque. One block gives the same objects, wherever it is held."""
        if block not in self._taken:
            maxlen = header(block).item(MAXLEN)
            limit = () if maxlen < 0 else (maxlen,)
            held = self._program.item_kinds[next(iter(kind.origins))]
            self._taken[block] = [kind.cls(items, *limit) for items in self._items(block, held)]
        return self._taken[block]

    def _items(self, block: int, kind: Value) -> list[list[Any]]:
        head, length, capacity = header(block)[[HEAD, LENGTH, CAPACITY]].tolist()
        if not length:
            return [[] for _ in range(self._n_subjects)]
        words = self._ring(block, kind)[(head + np.arange(length)) % capacity]
        columns = packing.unpacked(kind, iter(words.T), length, self._width)
        self.moved += length
        return (columns * self._n_subjects)[: self._n_subjects]

    def _ring(self, block: int, kind: Value) -> Ints:
        address, capacity = header(block)[[memory.OWNED, CAPACITY]].tolist()
        size = n_words(kind, self._width)
        return _words_at(address, capacity * size).reshape(capacity, size)


def header(block: int) -> Ints:
    return _words_at(block, memory.OVERHEAD // 8)


def changed_twice(path: Path) -> InputError:
    return InputError(
        f"{path} was changed both by compiled code and by other code, and one change would be "
        "lost; give each plugin its own in on_run_start, or remove @rlsim.compiled"
    )


def _words_at(address: int, count: int) -> Ints:
    return np.frombuffer(memoryview((ctypes.c_char * (8 * count)).from_address(address)), np.int64)


def _allocated(size: int) -> int:
    if not (address := _allocate(size, 1)):
        raise MemoryError
    return int(address)


def _has_changed(stored: Stored) -> bool:
    return any(
        len(own) != len(items) or any(map(operator.is_not, own, items))
        for own, items in zip(stored.own, stored.items, strict=True)
    )
