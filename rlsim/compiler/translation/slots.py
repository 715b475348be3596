"""Gives whatever a rule reads from Python, or assigns there, a place in the store."""

import sys
from typing import Any, Literal, TypeAlias

import attrs
import numpy as np
from llvmlite import ir

from rlsim.compiler.marking import is_compiled
from rlsim.compiler.translation import memory, words
from rlsim.compiler.translation.code import INT, Code, ItemsOf, NotInLanes
from rlsim.compiler.translation.kinds import UNLIKE, kind_at
from rlsim.compiler.translation.paths import SELF, Path, Subjects
from rlsim.compiler.translation.values import (
    Buffer,
    Emitted,
    Items,
    Method,
    Outside,
    Value,
    View,
    parts,
)

_SHORT_ROW = 8
Fixes: TypeAlias = Literal["rows", "vectors"] | None
"""A rule is translated anew for each length of its short rows, or of its short vectors too. That
is only for rules with no lanes."""


@attrs.frozen
class Slot:
    kind: Value
    offset: int
    assigned: bool


class Slots:
    """A slot has a register for each of its words in turn, and for each lane of a word."""

    def __init__(self, code: Code, subjects: Subjects, overlapping: bool, fixes: Fixes) -> None:
        """With `overlapping`, any two of a subject's arrays may share memory."""
        self._code, self.subjects = code, subjects
        self._overlapping, self._fixes = overlapping, fixes
        self.seen: dict[Path, Value] = {}
        """The translation holds for any subjects in which these paths lead to these kinds."""
        self.first_paths: dict[Path, Path] = {}
        """For each path to something that can change: the one that stands for all that do."""
        self.buffers: dict[Path, Value | None] = {}
        """What `kind_at` was told of each list."""
        self.slots: dict[Path, Slot] = {}
        self._registers: dict[Path, list[Emitted]] = {}

    def read(self, path: Path) -> Value:
        if not (slot := self._slot(path)).assigned:
            return slot.kind
        value = self._loaded(path)
        memory.keep(self._code, value)  # the attribute may be assigned while this is still in use
        return value

    def write(self, path: Path, value: Value) -> None:
        slot, code = self._slot(path), self._code
        code.settled &= slot.assigned
        if code.fits(path, slot.kind, value) and slot.assigned:
            old, new = self._loaded(path), words.widened(code, value, slot.kind)
            memory.hand_over(code, memory.blocks_in(old), memory.blocks_in(new))
            for word, register in zip(words.words_of(new), self._registers[path], strict=True):
                words.put(code.builder, word, register)

    def _loaded(self, path: Path) -> Value:
        b, registers = self._code.builder, iter(self._registers[path])
        return words.assembled(
            self._code, self.slots[path].kind, lambda kind: words.loaded(b, next(registers), kind)
        )

    def _slot(self, path: Path) -> Slot:
        if path in self.slots:
            return self.slots[path]
        code, registers = self._code, self._registers.setdefault(path, [])
        self.seen[path] = kind_at(path, self.subjects, self._known_items)
        if any(part is UNLIKE for part in parts(self.seen[path])):
            raise NotInLanes
        kind = self._as_found(self.seen[path])
        kind = code.joined(kind, code.inferred.kinds.get(path, kind))

        def load(word_type: ir.Type) -> Emitted:
            registers.append(code.new_register(words.as_kept(word_type)))
            return words.loaded(code.entry, registers[-1], word_type)

        offset = code.n_registers
        value, assigned = words.assembled(code, kind, load), path in code.inferred.kinds
        if self._fixes and isinstance(value, View) and not assigned:
            value = self._with_fixed_rows(value, path)
        self.slots[path] = Slot(value, offset, assigned)
        return self.slots[path]

    def _with_fixed_rows(self, view: View, path: Path) -> View:
        """With its last stride and its short lengths as constants, so that loops unroll."""
        layout = path.then(_short_lengths, self._fixes == "vectors", path.name)
        self.seen[layout] = kind_at(layout, self.subjects, self._known_items)
        if (text := self.subjects.at(layout)[0]) is None:
            return view
        lengths = [INT(int(each)) if each else None for each in text.split(",")]
        shape = [known or length for known, length in zip(lengths, view.shape, strict=True)]
        strides = [*view.strides[:-1], INT(1)]
        if view.ndim > 1 and lengths[-1]:
            strides[-2] = lengths[-1]
        return attrs.evolve(view, shape=shape, strides=strides)

    def _as_found(self, kind: Value) -> Value:
        """Two paths to one object become one, so that each sees what the other changes."""
        match kind:
            case Outside():
                first = self._first(kind.path)
                name = "self" if is_compiled(kind.cls) else first.name  # as its own lines have it
                return Outside(kind.cls, attrs.evolve(first, name=name))
            case Method():
                return Method(kind.function, self._as_found(kind.owner))
            case Items():
                origins = frozenset(map(self._first, kind.origins))
                return Items(kind.cls, tuple(map(self._as_found, kind.items)), origins)
            case Buffer(found=found) if found is not None:
                buffer = Buffer(kind.cls, frozenset(map(self._first, kind.origins)))
                self._code.item_kind(buffer, found)
                return buffer
            case View():
                path: Any = next(iter(kind.origins))
                origins = frozenset([path if path.root else self._first(path)])
                in_lanes = kind.lanes or bool(origins & self._code.inferred.in_lanes)
                origins |= {SELF} if self._overlapping else set()
                return attrs.evolve(kind, lanes=in_lanes, origins=origins)
        return kind

    def _first(self, path: Any) -> Path:
        found = self.subjects.at(path)[0]
        first: Path = self._code.inferred.first_paths.setdefault(id(found), (path, found))[0]
        self.first_paths[first] = self.first_paths[path] = first
        return first

    def _known_items(self, path: Path) -> Value | None:
        known = self.buffers[path] = self._code.inferred.kinds.get(ItemsOf(self._first(path)))
        return known


def _short_lengths(array: Any, of_vectors: bool) -> str | None:
    """As text, which makes it a constant. It is blank for each axis whose length may vary.

    Rows are short where each has a number for each action, and few where each is an action's.
    """
    if not (isinstance(array, np.ndarray) and array.flags.c_contiguous and array.size):
        return None
    lengths = [""] * array.ndim
    if array.shape[-1] <= _SHORT_ROW and (array.ndim > 1 or of_vectors):
        lengths[-1] = str(array.shape[-1])
    elif array.ndim == 2 and len(array) <= _SHORT_ROW:
        lengths[0] = str(len(array))
    return sys.intern(",".join(lengths))  # or else it would seem replaced
