"""A branch on which lanes may disagree: both arms are worked out, and each lane keeps its own."""

from collections.abc import Callable
from typing import Any

import attrs

from rlsim.compiler.translation.code import Code, DeadEnd, NotInLanes
from rlsim.compiler.translation.values import NOT_SET, Constant, Number, Value
from rlsim.compiler.translation.words import assembled, widened, words_of

_PURE_CALLS = ("llvm.fabs.", "llvm.copysign.")


def selected(
    code: Code, condition: Number, *arms: Callable[[], dict[str, Value]]
) -> dict[str, Value]:
    """The arms may only choose numbers. If one could fail, jump or change anything, lanes part."""
    b = code.builder
    start = b.append_basic_block()
    b.branch(start)
    b.position_at_end(start)
    first = len(b.function.blocks) - 1
    try:
        yes, no = (arm() for arm in arms)
    except DeadEnd:
        raise NotInLanes from None
    for block in b.function.blocks[first:]:
        has_jumped = not (block.is_terminated or block is b.block)
        if has_jumped or any(map(_has_an_effect, block.instructions)):
            raise NotInLanes
    return {
        name: _select(code, condition, yes.get(name, NOT_SET), no.get(name, NOT_SET))
        for name in yes | no
    }


def _has_an_effect(instruction: Any) -> bool:
    if instruction.opname == "call":
        return not instruction.callee.name.startswith(_PURE_CALLS)
    return instruction.opname in ("store", "ret")


def _select(code: Code, condition: Number, yes: Value, no: Value) -> Value:
    if yes is no or isinstance(kind := code.joined(yes, no), Constant):
        return yes
    if not (isinstance(kind, Number) and kind.dtype in (bool, int, float)):
        raise NotInLanes
    kind = attrs.evolve(kind, lanes=True)
    pairs = zip(*(words_of(widened(code, each, kind)) for each in (yes, no)), strict=True)
    return assembled(code, kind, lambda _: code.builder.select(condition.word, *next(pairs)))
