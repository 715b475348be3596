"""Moves learners' attributes into the memory that compiled code works on, and back."""

import copy
import itertools
import math
import weakref
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlsim.compiler import interrupts
from rlsim.compiler.program import Program
from rlsim.compiler.translation import memory
from rlsim.compiler.translation.code import STOP, NotInLanes, Refusal
from rlsim.compiler.translation.paths import Path
from rlsim.compiler.translation.values import (
    ABSENT,
    TEXTS,
    UNSET,
    Constant,
    Items,
    Maybe,
    Method,
    Number,
    Outside,
    Value,
    View,
    word_for,
)
from rlsim.core.arrays import Array, Ints, aligned_zeros

_SCALARS = {bool: np.bool_, int: np.int64, float: np.float64, str: np.str_}
_TAGS = {tag: absent.value for absent, tag in ABSENT.items()}  # type: ignore[union-attr]


class _Memory(NamedTuple):
    """What compiled code works on in place of each learner's own array."""

    used: Array
    own: Sequence[Array]
    lanes: bool
    written: bool


class Store:
    """The state of some settings. Until `write_back`, the learners' own attributes are stale."""

    def __init__(self, program: Program, learners: Sequence[Any], width: int) -> None:
        self._program, self._learners, self.width = program, learners, width
        self._arrays: list[_Memory] = []
        self._used: dict[Path, Array] = {}
        self.generators: list[np.random.Generator] = []
        self._spare_generators: dict[int, list[Any]] = {}
        self.blocks_at = list(program.block_registers)
        self.changed: list[tuple[int, Any]] = []
        """The identity of each array or generator that the rule changes, with its learner."""
        self._registers: list[int] = []
        for path, slot in program.slots.items():
            if not isinstance(slot.kind, Constant | Outside):
                self._registers += [0] * (slot.offset - len(self._registers))
                self._put(slot.kind, path, path.follow(learners))
        self.registers = np.zeros(program.n_registers, np.int64)
        self.registers[: len(self._registers)] = self._registers
        self._stop = interrupts.stop_word()
        self.registers[STOP] = self._stop.__array_interface__["data"][0]
        weakref.finalize(self, _free, self.registers, self.blocks_at)

    @property
    def overlaps(self) -> bool:
        return any(
            any(map(np.may_share_memory, _for_each(a.own, b.own), _for_each(b.own, a.own)))
            for a, b in itertools.combinations(self._arrays, 2)
            if (a.written or b.written) and a.used.size and b.used.size
        )

    @property
    def copied(self) -> int:
        """How many numbers of each learner are compared or copied to make it and write it back."""
        return sum(each.own[0].size for each in self._arrays if each.own[0] is not each.own[-1])

    @property
    def written(self) -> list[Array]:
        """The memory that the rule changes in place."""
        return [each.used for each in self._arrays if each.written and each.used.size]

    def writes_to(self, array: Array) -> bool:
        own = (own for each in self._arrays if each.written for own in each.own)
        return any(np.may_share_memory(array, each) for each in own)

    def fixed_array(self, path: Path) -> Array | None:
        """What compiled code works on for this path, unless the rule may put another there."""
        return (
            None
            if path not in self._used or self._program.slots[path].assigned
            else self._used[path]
        )

    def give_own_copy(self, path: Path) -> Array:
        """Have compiled code use a copy of a `fixed_array` that is not in lanes. Return it."""
        own = self._used[path] = self._used[path].copy()
        self._arrays.append(_Memory(own, [own], lanes=False, written=False))
        self.registers[self._program.slots[path].offset + 1] = own.__array_interface__["data"][0]
        return own

    def write_back(self) -> None:
        for each in self._arrays:
            for lane, own in enumerate(each.own if each.written else ()):
                if own is not each.used:
                    own[...] = each.used[..., lane] if each.lanes else each.used
        for path, slot in self._program.slots.items():
            if slot.assigned:
                registers = iter(self.registers[slot.offset :].tolist())
                name = path.steps[0][1]
                for learner, value in zip(
                    self._learners, self._take(slot.kind, registers), strict=True
                ):
                    if value is not UNSET:
                        setattr(learner, name, value)

    def _put(self, kind: Value, path: Path, found: Sequence[Any] | None) -> None:
        """`found` is None where a `Maybe` holds nothing, and any words will do."""
        match kind:
            case Number():
                given = found or [kind.dtype() if kind.dtype in _SCALARS else None]
                words = self._words(kind.dtype, given, path)
                self._put_lanes(words, kind.lanes)
                if kind.numpy is None:
                    self._put_lanes([isinstance(x, np.generic) for x in given], kind.lanes)
            case View():
                self.blocks_at.append(len(self._registers))
                self._registers += (
                    [0, *self._placed(kind, path, found)] if found else [0] * (2 + 2 * kind.ndim)
                )
            case Items():
                for i, item in enumerate(kind.items):
                    self._put(item, path.item(i), found and [each[i] for each in found])
            case Maybe():
                tag = ABSENT.get(Constant(found[0]), 0) if found else 0
                self._registers.append(tag)
                self._put(kind.inner, path, None if tag else found)
            case Method():
                self._put(kind.owner, path, found and [each.__self__ for each in found])

    def _put_lanes(self, words: list[int], lanes: bool) -> None:
        self._registers += words + words[-1:] * (self.width - len(words)) if lanes else words[:1]

    def _words(self, dtype: type, given: Sequence[Any], path: Path) -> list[Any]:
        if dtype is float:
            return np.array(given, float).view(np.int64).tolist()  # type: ignore[no-any-return]
        if dtype is str:
            return list(map(word_for, given))
        if dtype is not np.random.Generator:
            words = list(map(int, given))
            if not -(2**63) <= min(words) <= max(words) < 2**63:
                raise Refusal(f"{path} does not fit the 64 bits of compiled code; use a float")
            return words
        self.changed += zip(map(id, given), self._learners, strict=False)
        spare = self._spare_generators.setdefault(id(given[-1]), [])
        spare += (copy.deepcopy(given[-1]) for _ in range(self.width - len(given) - len(spare)))
        self.generators += [*given, *spare]
        return [each.bit_generator.ctypes.bit_generator.value for each in (*given, *spare)]

    def _placed(self, kind: View, path: Path, own: Sequence[Array]) -> list[int]:
        used, place = own[0], self._program.written.get(path)
        if place and path.root is not None:
            raise Refusal(f"{place}: all learners and runs share {path}; keep a copy on self")
        if place and not all(each.flags.writeable for each in own):
            raise Refusal(f"{place}: {path} is read-only; keep a .copy() of it in on_run_start")
        if (kind.lanes or place) and not used.flags.c_contiguous:
            if self.width > 1:
                raise NotInLanes
            low, high = byte_bounds(used)
            if high - low < used.nbytes:
                raise Refusal(f"{place}: the elements of {path} overlap; keep a .copy() of it")
        if kind.lanes:
            shape = *used.shape, self.width
            used = aligned_zeros(shape) if kind.dtype is float else np.zeros(shape, kind.dtype)
            used[..., : len(own)] = np.array(own).transpose(*range(1, used.ndim), 0)
            used[..., len(own) :] = own[-1][..., None]
        if place and used.size:
            names = (id(each) if each.base is None else byte_bounds(each)[0] for each in own)
            self.changed += zip(names, self._learners, strict=False)
        self._arrays.append(_Memory(used, own, kind.lanes, bool(place)))
        self._used[path] = used
        strides = [stride // used.itemsize for stride in used.strides[: kind.ndim]]
        return [used.__array_interface__["data"][0], *own[0].shape, *strides]

    def _take(self, kind: Value, registers: Iterator[int], wanted: bool = True) -> list[Any]:
        """What each learner's attribute now holds."""
        count = len(self._learners)
        match kind:
            case Number():
                words = self._take_lanes(registers, kind.lanes)
                flags = [kind.numpy] * count
                if kind.numpy is None:
                    flags = self._take_lanes(registers, kind.lanes)
                if kind.dtype is float:
                    words = np.array(words, np.int64).view(float).tolist()
                elif kind.dtype is str:
                    words = [TEXTS.get(word, "") for word in words]
                types = kind.dtype, _SCALARS[kind.dtype]
                return [types[bool(flag)](word) for word, flag in zip(words, flags, strict=True)]
            case View():
                words = list(itertools.islice(registers, 2 + 2 * kind.ndim))
                return self._views(kind, *words) if wanted else [None] * count
            case Items():
                columns = [self._take(item, registers, wanted) for item in kind.items]
                make = getattr(kind.cls, "_make", kind.cls)
                return [make(column[i] for column in columns) for i in range(count)]
            case Maybe():
                tag = next(registers)
                inner = self._take(kind.inner, registers, wanted and not tag)
                return [_TAGS[tag]] * count if tag else inner
        assert isinstance(kind, Constant)
        return [kind.value] * count

    def _take_lanes(self, registers: Iterator[int], lanes: bool) -> list[Any]:
        words = list(itertools.islice(registers, self.width if lanes else 1))
        return words[: len(self._learners)] if lanes else words * len(self._learners)

    def _views(self, kind: View, block: int, address: int, *sizes: int) -> list[Array]:
        """Views of the learners' own arrays, so that what shared memory still does."""
        shape, dtype, count = sizes[: kind.ndim], np.dtype(kind.dtype), len(self._learners)
        if not math.prod(shape):
            return [np.empty(shape, dtype) for _ in range(count)]
        found = next((x for x in self._arrays if _holds(x.used, address)), None)
        found = found or self._copied_out(kind, block)
        spread = self.width if found.lanes else 1
        offset = (address - found.used.__array_interface__["data"][0]) // spread
        strides = tuple(stride * dtype.itemsize // spread for stride in sizes[kind.ndim :])
        return [_view(own, offset, shape, strides) for own in _for_each(found.own, self._learners)]

    def _copied_out(self, kind: View, block: int) -> _Memory:
        address, size = memory.extent(block)
        dtype, spread = np.dtype(kind.dtype), self.width if kind.lanes else 1
        place = {"data": (address, True), "shape": (size // dtype.itemsize,), "typestr": dtype.str}
        used = np.asarray(SimpleNamespace(__array_interface__=place))
        own = [used[lane % spread :: spread].copy() for lane in range(len(self._learners))]
        self._arrays.append(_Memory(used, own, kind.lanes, False))
        return self._arrays[-1]


def _for_each(own: Sequence[Any], others: Sequence[Any]) -> Sequence[Any]:
    """A global array stands once for all the learners."""
    return [*own] * len(others) if len(own) == 1 else own


def _holds(array: Array, address: int) -> bool:
    low, high = byte_bounds(array)
    return low <= address < high and bool(array.size)


def _view(array: Array, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Array:
    if (offset, shape, strides) == (0, array.shape, array.strides):
        return array
    address, read_only = array.__array_interface__["data"]
    place = {"data": (address + offset, read_only), "shape": shape, "strides": strides}
    interface = array.__array_interface__ | place
    return np.asarray(SimpleNamespace(__array_interface__=interface, base=array))


def _free(registers: Ints, blocks_at: list[int]) -> None:
    for block in set(registers[blocks_at].tolist()) - {0}:
        memory.free(block)
