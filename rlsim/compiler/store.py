"""Moves objects' attributes into the memory that compiled code works on, and back."""

import copy
import itertools
import math
import operator
import weakref
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import byte_bounds

from rlsim.compiler import interrupts, packing
from rlsim.compiler.program import Program
from rlsim.compiler.stored_buffers import StoredBuffers, changed_twice
from rlsim.compiler.translation import memory
from rlsim.compiler.translation.code import STOP, NotInLanes, Refusal
from rlsim.compiler.translation.paths import SELF, Path, Subjects
from rlsim.compiler.translation.values import (
    ABSENT,
    UNSET,
    Buffer,
    Constant,
    Items,
    Maybe,
    Method,
    Number,
    Outside,
    Value,
    View,
)
from rlsim.core.arrays import Array, Ints, aligned_zeros

_TAGS = {tag: absent.value for absent, tag in ABSENT.items()}  # type: ignore[union-attr]


class _Memory(NamedTuple):
    """What compiled code works on in place of each learner's own array."""

    used: Array
    own: Sequence[Array]
    lanes: bool
    written: bool


class Store:
    """The state of some settings. Until `write_back`, the learners' own attributes are stale."""

    def __init__(self, program: Program, subjects: Subjects, width: int) -> None:
        self._program, self._subjects, self.width = program, subjects, width
        self.buffers = StoredBuffers(program, width, len(subjects))
        self._assigned: list[tuple[Path, Sequence[Any], Sequence[Any]]] = []
        """Each attribute that the rule assigns, with its owners and what they had there."""
        self._arrays: list[_Memory] = []
        self._used: dict[Path, Array] = {}
        self.generators: list[np.random.Generator] = []
        self._led: list[Sequence[np.random.Generator]] = []
        """Generators that are alike, of which the first draws for them all."""
        self._held_together: dict[int, tuple[int, ...]] = {}
        self._spare_generators: dict[int, list[Any]] = {}
        self.blocks_at = list(program.block_registers)
        self.changed: list[tuple[int, Any]] = []
        """The identity of each object that the rule changes, with its subject."""
        self._registers: list[int] = []
        self.registers = np.zeros(program.n_registers, np.int64)
        weakref.finalize(self, _free, self.registers, self.blocks_at, self.buffers.blocks)
        for path, slot in program.slots.items():
            if not isinstance(slot.kind, Constant | Outside):
                self._registers += [0] * (slot.offset - len(self._registers))
                self._put(slot.kind, path, subjects.at(path))
            if slot.assigned and path.before:
                self._assigned.append((path, subjects.at(path.before), subjects.at(path)))
                self._note_changed(subjects.at(path.before))
        self.registers[: len(self._registers)] = self._registers
        self.first_registers = self.registers.copy()
        """As they were before any call, and so before they held any block."""
        self._stop = interrupts.stop_word()
        self.registers[STOP] = self._stop.__array_interface__["data"][0]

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

    def writes_to(self, held: object) -> bool:
        """Whether the rule changes this array or list in place."""
        if not isinstance(held, np.ndarray):
            return any(id(held) == changed for changed, _ in self.changed)
        own = (own for each in self._arrays if each.written for own in each.own)
        return any(np.may_share_memory(held, each) for each in own)

    def assigns(self, name: str) -> bool:
        """Whether the rule assigns this attribute of the subjects themselves."""
        return any(path.before == SELF and path.steps[0][1] == name for path, *_ in self._assigned)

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
        for registers in (self.registers, self.first_registers):
            registers[self._program.slots[path].offset + 1] = own.__array_interface__["data"][0]
        return own

    def write_back(self) -> None:
        for each in self._arrays:
            for lane, own in enumerate(each.own if each.written else ()):
                if own is not each.used:
                    own[...] = each.used[..., lane] if each.lanes else each.used
        for first, *others in self._led:
            for other in others:
                other.bit_generator.state = first.bit_generator.state
        self.buffers.write_back()
        self._subjects.forget()
        for turn, (path, owners, before) in enumerate(self._assigned):
            if path.before != SELF and any(map(operator.is_not, self._subjects.at(path), before)):
                raise changed_twice(path)
            slot = self._program.slots[path]
            values = self._take(slot.kind, iter(self.registers[slot.offset :].tolist()))
            for owner, value in zip(owners, values, strict=False):
                if value is not UNSET:
                    setattr(owner, path.steps[-1][1], value)
            self._assigned[turn] = path, owners, values

    def _note_changed(self, objects: Sequence[Any]) -> None:
        self.changed += zip(
            map(id, _for_each(objects, self._subjects)), self._subjects, strict=True
        )

    def _put(self, kind: Value, path: Path, found: Sequence[Any] | None) -> None:
        """`found` is None where a `Maybe` holds nothing, and any words will do."""
        match kind:
            case Number():
                given = found or [kind.dtype() if kind.dtype in packing.SCALARS else None]
                if kind.dtype is np.random.Generator:
                    words = self._generators(given, kind.lanes)
                else:
                    words = packing.to_words(kind.dtype, given, path)
                self._put_lanes(words, kind.lanes)
                if kind.numpy is None:
                    self._put_lanes([isinstance(x, np.generic) for x in given], kind.lanes)
            case View():
                self.blocks_at.append(len(self._registers))
                self._registers += (
                    [0, *self._placed(kind, path, found)] if found else [0] * (2 + 2 * kind.ndim)
                )
            case Buffer():
                self.blocks_at.append(len(self._registers))
                first = self._program.first_paths.get(path, path)
                self._registers.append(self.buffers.put(first, found) if found else 0)
                if found and first in self._program.written:
                    self._note_changed(found)
            case Items():
                for i, item in enumerate(kind.items):
                    self._put(item, path.item(i), found and [each[i] for each in found])
            case Maybe():
                tag = ABSENT.get(Constant(found[0]), 0) if found else 0
                self._registers.append(tag)
                self._put(kind.inner, path, None if tag else found)
            case Method():
                owner = path.then(getattr, "__self__", path.name)
                self._put(kind.owner, owner, found and self._subjects.at(owner))

    def _put_lanes(self, words: list[int], lanes: bool) -> None:
        self._registers += words + words[-1:] * (self.width - len(words)) if lanes else words[:1]

    def _generators(self, given: Sequence[Any], lanes: bool) -> list[Any]:
        self.changed += zip(map(id, given), self._subjects, strict=False)
        own = tuple(id(each.bit_generator) for each in given)
        if any(self._held_together.setdefault(each, own) != own for each in own):
            raise NotInLanes  # two names for one generator, in only some settings
        if not lanes:
            self._led.append(given)
            self.generators.append(given[0])
            return [given[0].bit_generator.ctypes.bit_generator.value]
        spare = self._spare_generators.setdefault(id(given[-1]), [])
        spare += (copy.deepcopy(given[-1]) for _ in range(self.width - len(given) - len(spare)))
        self.generators += [*given, *spare]
        return [each.bit_generator.ctypes.bit_generator.value for each in (*given, *spare)]

    def _placed(self, kind: View, path: Path, own: Sequence[Array]) -> list[int]:
        first = self._program.first_paths.get(path, path)
        if first not in self._used:
            self._used[first] = self._memory_for(kind, first, own)
        used = self._used[path] = self._used[first]
        strides = [stride // used.itemsize for stride in used.strides[: kind.ndim]]
        return [used.__array_interface__["data"][0], *own[0].shape, *strides]

    def _memory_for(self, kind: View, path: Path, own: Sequence[Array]) -> Array:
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
            self.changed += zip(names, self._subjects, strict=False)
        self._arrays.append(_Memory(used, own, kind.lanes, bool(place)))
        return used

    def _take(self, kind: Value, registers: Iterator[int], wanted: bool = True) -> list[Any]:
        """What each learner's attribute now holds."""
        count = len(self._subjects)
        match kind:
            case Number():
                words = self._take_lanes(registers, kind.lanes)
                flags = self._take_lanes(registers, kind.lanes) if kind.numpy is None else None
                return packing.from_words(kind, words, flags)
            case Buffer():
                block = next(registers)
                taken = self.buffers.take(kind, block) if wanted else [None]
                return list(_for_each(taken, self._subjects))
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
        return words[: len(self._subjects)] if lanes else words * len(self._subjects)

    def _views(self, kind: View, block: int, address: int, *sizes: int) -> list[Array]:
        """Views of the learners' own arrays, so that what shared memory still does."""
        shape, dtype, count = sizes[: kind.ndim], np.dtype(kind.dtype), len(self._subjects)
        if not math.prod(shape):
            return [np.empty(shape, dtype) for _ in range(count)]
        found = next((x for x in self._arrays if _holds(x.used, address)), None)
        found = found or self._copied_out(kind, block)
        spread = self.width if found.lanes else 1
        offset = (address - found.used.__array_interface__["data"][0]) // spread
        strides = tuple(stride * dtype.itemsize // spread for stride in sizes[kind.ndim :])
        return [_view(own, offset, shape, strides) for own in _for_each(found.own, self._subjects)]

    def _copied_out(self, kind: View, block: int) -> _Memory:
        address, size = memory.extent(block)
        dtype, spread = np.dtype(kind.dtype), self.width if kind.lanes else 1
        place = {"data": (address, True), "shape": (size // dtype.itemsize,), "typestr": dtype.str}
        used = np.asarray(SimpleNamespace(__array_interface__=place))
        own = [used[lane % spread :: spread].copy() for lane in range(len(self._subjects))]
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


def _free(registers: Ints, blocks_at: list[int], others: list[int]) -> None:
    for block in {*registers[blocks_at].tolist(), *others} - {0}:
        memory.free(block)
