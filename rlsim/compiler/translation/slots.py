"""Gives whatever a rule reads from Python, or assigns to `self`, a place in the frame."""

from collections.abc import Sequence
from typing import Any

import attrs
from llvmlite import ir

from rlsim.compiler.translation import lanes, memory
from rlsim.compiler.translation.code import FLAG, INT, Code, NotInLanes
from rlsim.compiler.translation.paths import SELF, UNLIKE, Path, kind_at
from rlsim.compiler.translation.values import Emitted, Items, Value, View, parts
from rlsim.compiler.translation.words import assembled, widened, words_of


@attrs.frozen
class Slot:
    kind: Value
    offset: int
    assigned: bool


class Slots:
    """A slot has a cell for each of its words in turn, and for each lane of a word."""

    def __init__(self, code: Code, learners: Sequence[Any], overlapping: bool) -> None:
        """With `overlapping`, any two of the learner's arrays may share memory."""
        self._code, self.learners, self._overlapping = code, learners, overlapping
        self.seen: dict[Path, Value] = {}
        """The translation holds for any learners in which these paths lead to these kinds."""
        self.slots: dict[Path, Slot] = {}
        self._cells: dict[Path, list[Emitted]] = {}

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
            old, new = self._loaded(path), widened(code, value, slot.kind)
            memory.hand_over(code, memory.blocks_in(old), memory.blocks_in(new))
            for word, cell in zip(words_of(new), self._cells[path], strict=True):
                code.builder.store(code.builder.zext(word, cell.type.pointee), cell, align=8)

    def _loaded(self, path: Path) -> Value:
        b, cells = self._code.builder, iter(self._cells[path])
        return assembled(
            self._code, self.slots[path].kind, lambda kind: _load(b, next(cells), kind)
        )

    def _slot(self, path: Path) -> Slot:
        if path in self.slots:
            return self.slots[path]
        code, cells = self._code, self._cells.setdefault(path, [])
        self.seen[path] = kind_at(path, self.learners)
        if UNLIKE in parts(self.seen[path]):
            raise NotInLanes
        kind = self._as_found(self.seen[path])
        kind = code.joined(kind, code.findings.kinds.get(path, kind))

        def load(word_type: ir.Type) -> Emitted:
            is_flag = word_type == lanes.like(word_type(None), FLAG)
            cells.append(code.new_cell(lanes.like(word_type(None), INT) if is_flag else word_type))
            return _load(code.entry, cells[-1], word_type)

        offset = code.n_cells
        self.slots[path] = Slot(assembled(code, kind, load), offset, path in code.findings.kinds)
        return self.slots[path]

    def _as_found(self, kind: Value) -> Value:
        if isinstance(kind, Items):
            return Items(kind.cls, tuple(map(self._as_found, kind.items)))
        if not isinstance(kind, View):
            return kind
        in_lanes = kind.lanes or bool(kind.origins & self._code.findings.in_lanes)
        origins = kind.origins | {SELF} if self._overlapping else kind.origins
        return attrs.evolve(kind, lanes=in_lanes, origins=origins)


def _load(builder: ir.IRBuilder, cell: Emitted, word_type: ir.Type) -> Emitted:
    return builder.trunc(builder.load(cell, align=8), word_type)
