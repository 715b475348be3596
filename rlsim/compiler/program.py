"""Translates a class for the learners at hand, and links the result into a numba kernel."""

import functools
import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import attrs
import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic

from rlsim.compiler import library  # noqa: F401 (it fills the replacements)
from rlsim.compiler.batches import Rule, emit_batch
from rlsim.compiler.kernels import kernel, untimed
from rlsim.compiler.translation import calls
from rlsim.compiler.translation.code import (
    INT,
    Code,
    Failure,
    Inferred,
    NotInLanes,
    Place,
    Refusal,
)
from rlsim.compiler.translation.paths import Path, has_kind
from rlsim.compiler.translation.slots import Slot, Slots
from rlsim.compiler.translation.values import Value
from rlsim.core.arrays import Array, Floats, Ints, Mask
from rlsim.core.transitions import ROW

_MOST_KEPT = 32
"""Translations of one class. A global that keeps changing would else make them pile up."""


@attrs.frozen(eq=False)
class Program:
    seen: dict[Path, Value]
    """It serves any learners in which these paths lead to these kinds."""
    text: str | None = None
    """LLVM's code, or None if such learners cannot share lanes."""
    slots: dict[Path, Slot] = attrs.Factory(dict)
    written: dict[Hashable, Place] = attrs.Factory(dict)
    failures: Sequence[Failure] = ()
    n_registers: int = 0
    block_registers: Sequence[int] = ()

    def serves(self, learners: Sequence[Any]) -> bool:
        return all(has_kind(path, kind, learners) for path, kind in self.seen.items())


def program_for(rule: Rule, learners: Sequence[Any], width: int, overlapping: bool) -> Program:
    """Raises `NotInLanes` if these learners cannot run side by side."""
    known = _programs(rule, width, overlapping)
    program = next((each for each in known if each.serves(learners)), None)
    if program is None:
        with untimed():
            program = _translated(rule, learners, width, overlapping)
        known[:] = program, *known[: _MOST_KEPT - 1]
    if program.text is None:
        raise NotInLanes
    return program


@functools.lru_cache(maxsize=256)
def _programs(rule: Rule, width: int, overlapping: bool) -> list[Program]:
    return []


def _translated(rule: Rule, learners: Sequence[Any], width: int, overlapping: bool) -> Program:
    inferred, tried = Inferred(), list[object]([{}])

    def watched() -> dict[Path, Value]:
        return {
            path: kind for path, kind in slots.seen.items() if not (rule.is_built_in and path.root)
        }

    while True:
        code = Code(width, inferred)
        slots = Slots(code, learners, overlapping)
        code.call = functools.partial(calls.call, code, slots)
        try:
            emit_batch(code, slots, rule)
        except NotInLanes:
            return Program(watched())
        except Refusal as refusal:
            if code.settled:
                raise Refusal(f"{refusal}{_if_not_own(code.places, rule.cls)}") from None
        if code.settled:
            layout = code.n_registers, code.block_registers
            return Program(
                watched(), code.finish(), slots.slots, code.written, code.failures, *layout
            )
        if (sure := inferred.of_numbers()) not in tried:
            inferred.kinds = dict(sure)
            tried.append(sure)


def _if_not_own(places: Sequence[Place], cls: type) -> str:
    """The end of a refusal of code in another module, which the user may be unable to change."""
    own = [place for place in places if place.function.__module__ == cls.__module__]
    if not places or own[-1:] == [places[-1]]:
        return ""
    path = f"is reached from {own[-1]}" if own else f"is inherited by {cls.__name__}"
    return f". That code {path}; if it is not yours to change, remove @rlsim.compiled"


@functools.cache
def kernel_for(text: str) -> Callable[[Ints, Array, Ints, Floats, Mask], int]:
    """It returns 0, or the number of the check that failed. The disk cache knows it by `text`."""
    name = f"rlsim_{hashlib.sha256(text.encode()).hexdigest()[:32]}"

    @intrinsic  # type: ignore[untyped-decorator]
    def enter(_: Any, words: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            module = binding.parse_assembly(text.replace('@"play"', f'@"{name}"'))
            module.triple = builder.module.triple
            context.active_code_library.add_llvm_module(module)
            play = ir.Function(builder.module, ir.FunctionType(INT, [INT] * words.count), name)
            return builder.call(
                play, [builder.extract_value(*arguments, i) for i in range(words.count)]
            )

        return numba.int64(words), emit

    @kernel
    def play(store: Ints, rows: Array, stops: Ints, out: Floats, restarts: Mask) -> int:
        status: int = enter(
            (
                *(np.int64(store.ctypes.data), np.int64(rows.ctypes.data), len(rows)),
                *(np.int64(stops.ctypes.data), len(stops), np.int64(out.ctypes.data)),
                *(out.shape[1], out.shape[2]),
                *(out.strides[0] // 8, out.strides[1] // 8, out.strides[2] // 8),
                np.int64(restarts.ctypes.data),
            )
        )
        return status

    rows = numba.types.Array(numba.from_dtype(ROW), 1, "C", readonly=True)
    stops = numba.types.Array(numba.int64, 1, "C", readonly=True)
    signature = (numba.int64[::1], rows, stops, numba.float64[:, :, :], numba.bool_[::1])
    play.compile(signature)  # type: ignore[attr-defined]
    play.disable_compile()  # type: ignore[attr-defined]
    return play
