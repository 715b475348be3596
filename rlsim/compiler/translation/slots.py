"""Gives whatever a rule reads from Python, or assigns to `self`, a place in the store."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from llvmlite import ir

from rlsim.compiler.translation import lanes, memory
from rlsim.compiler.translation.code import FLAG, INT, Code, NotInLanes
from rlsim.compiler.translation.paths import SELF, UNLIKE, Path, kind_at
from rlsim.compiler.translation.values import Emitted, Items, Value, View, parts
from rlsim.compiler.translation.words import assembled, widened, words_of

_SHORT_ROW = 8


@attrs.frozen
class Slot:
    kind: Value
    offset: int
    assigned: bool


class Slots:
    """A slot has a register for each of its words in turn, and for each lane of a word."""

    def __init__(self, code: Code, learners: Sequence[Any], overlapping: bool) -> None:
        """With `overlapping`, any two of the learner's arrays may share memory."""
        self._code, self.learners, self._overlapping = code, learners, overlapping
        self.seen: dict[Path, Value] = {}
        """The translation holds for any learners in which these paths lead to these kinds."""
        self.slots: dict[Path, Slot] = {}
        self._registers: dict[Path, list[Emitted]] = {}
        self.fixes_rows = False
        """Whether to translate anew for each length of short rows. Only outside lanes."""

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
            for word, register in zip(words_of(new), self._registers[path], strict=True):
                code.builder.store(
                    code.builder.zext(word, register.type.pointee), register, align=8
                )

    def _loaded(self, path: Path) -> Value:
        b, registers = self._code.builder, iter(self._registers[path])
        return assembled(
            self._code, self.slots[path].kind, lambda kind: _load(b, next(registers), kind)
        )

    def _slot(self, path: Path) -> Slot:
        if path in self.slots:
            return self.slots[path]
        code, registers = self._code, self._registers.setdefault(path, [])
        self.seen[path] = kind_at(path, self.learners)
        if UNLIKE in parts(self.seen[path]):
            raise NotInLanes
        kind = self._as_found(self.seen[path])
        kind = code.joined(kind, code.inferred.kinds.get(path, kind))

        def load(word_type: ir.Type) -> Emitted:
            is_flag = word_type == lanes.like(word_type(None), FLAG)
            registers.append(
                code.new_register(lanes.like(word_type(None), INT) if is_flag else word_type)
            )
            return _load(code.entry, registers[-1], word_type)

        offset = code.n_registers
        value, assigned = assembled(code, kind, load), path in code.inferred.kinds
        if self.fixes_rows and isinstance(value, View) and not assigned:
            value = self._with_fixed_rows(value, path)
        self.slots[path] = Slot(value, offset, assigned)
        return self.slots[path]

    def _with_fixed_rows(self, view: View, path: Path) -> View:
        """With its last stride and a short row's length as constants, so that loops unroll."""
        layout = path.then(_row_length, None, path.name)
        self.seen[layout] = kind_at(layout, self.learners)
        if (length := layout.follow(self.learners)[0]) is None:
            return view
        if not length:
            return attrs.evolve(view, strides=[*view.strides[:-1], INT(1)])
        shape, strides = [*view.shape[:-1], INT(int(length))], [INT(int(length)), INT(1)]
        return attrs.evolve(view, shape=shape, strides=[*view.strides[:-2], *strides])

    def _as_found(self, kind: Value) -> Value:
        if isinstance(kind, Items):
            return Items(kind.cls, tuple(map(self._as_found, kind.items)))
        if not isinstance(kind, View):
            return kind
        in_lanes = kind.lanes or bool(kind.origins & self._code.inferred.in_lanes)
        origins = kind.origins | {SELF} if self._overlapping else kind.origins
        return attrs.evolve(kind, lanes=in_lanes, origins=origins)


def _row_length(array: Any, _: None) -> str | None:
    """As text, which makes it a constant. It is "" for a long row or a vector."""
    if not (isinstance(array, np.ndarray) and array.flags.c_contiguous and array.size):
        return None
    return str(array.shape[-1]) if array.ndim > 1 and array.shape[-1] <= _SHORT_ROW else ""


def _load(builder: ir.IRBuilder, register: Emitted, word_type: ir.Type) -> Emitted:
    return builder.trunc(builder.load(register, align=8), word_type)
