"""Translates some methods of some objects, and links the result into a numba kernel."""

import copy
import functools
import hashlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import attrs
import numba
import numpy as np
from llvmlite import binding, ir
from numba.extending import intrinsic

from rlsim.compiler import library  # noqa: F401 (it fills the replacements)
from rlsim.compiler.kernels import kernel, untimed
from rlsim.compiler.marking import is_compiled
from rlsim.compiler.reads import is_followed
from rlsim.compiler.translation import attributes, calls, flow
from rlsim.compiler.translation.code import (
    INT,
    AlreadyRefused,
    Code,
    Failure,
    Inferred,
    ItemsOf,
    NeedsPython,
    NotInLanes,
    Place,
    Refusal,
)
from rlsim.compiler.translation.kinds import DTYPES, has_kind
from rlsim.compiler.translation.paths import BESIDE, SELF, Path, Subjects, from_object
from rlsim.compiler.translation.slots import Fixes, Slot, Slots
from rlsim.compiler.translation.values import Constant, Items, Value, View

_MOST_KEPT = 32
"""Translations of one class. A global that keeps changing would else make them pile up."""


class Rule(NamedTuple):
    """What to compile: `function(subject, beside, *constants, *arrays)`, and all that it calls.

    So the function says which methods of which objects are compiled, and when each is called.
    """

    function: Callable[..., Any]
    cls: type
    """The subjects'."""
    is_built_in: Callable[[str], bool]
    """Whether a module is rlsim's own, so that its code and its globals never change."""
    constants: tuple[Hashable, ...] = ()
    arrays: tuple[tuple[Any, int], ...] = ()
    """The dtype and the number of axes of each that a call gives. A flat one is contiguous."""
    fixes: Fixes = None


@attrs.frozen(eq=False)
class Program:
    """It serves any subjects in which the paths `seen` lead to the same kinds, shared alike."""

    seen: dict[Path, Value]
    first_paths: dict[Path, Path]
    sharing: set[tuple[int, ...]]
    buffers: dict[Path, Value | None]
    obstacle: Exception | None
    """Why there is no code for such subjects, if there is none."""
    text: str = ""
    """LLVM's code."""
    exposed: Sequence[Path] = ()
    """Those of the paths at which other code might put something else."""
    slots: dict[Path, Slot] = attrs.Factory(dict)
    item_kinds: dict[Hashable, Value] = attrs.Factory(dict)
    """By the origin of a buffer."""
    written: dict[Hashable, Place] = attrs.Factory(dict)
    failures: Sequence[Failure] = ()
    n_registers: int = 0
    block_registers: Sequence[int] = ()
    notes: dict[str, Any] = attrs.Factory(dict)

    def serves(self, subjects: Subjects) -> bool:
        buffers = self.buffers.get
        is_alike = all(has_kind(path, kind, subjects, buffers) for path, kind in self.seen.items())
        return is_alike and subjects.sharing(list(self.first_paths)) == self.sharing


def program_for(rule: Rule, subjects: Subjects, width: int, overlapping: bool) -> Program:
    """Raises `Refusal`, `NeedsPython`, or `NotInLanes` if they cannot run side by side."""
    known = _programs(rule, width, overlapping)
    program = next((each for each in known if each.serves(subjects)), None)
    if program is None:
        with untimed():
            program = _translated(rule, subjects, width, overlapping)
        known[:] = program, *known[: _MOST_KEPT - 1]
    if program.obstacle:
        raise copy.copy(program.obstacle)
    return program


@functools.lru_cache(maxsize=256)
def _programs(rule: Rule, width: int, overlapping: bool) -> list[Program]:
    return []


def _translated(rule: Rule, subjects: Subjects, width: int, overlapping: bool) -> Program:
    inferred, tried = Inferred(), list[object]([{}])
    n_words = sum(1 + 2 * ndim for _, ndim in rule.arrays)
    earlier_refusals: list[Refusal] = []
    while True:
        code = Code(width, inferred, n_words, Place(rule.function, None))
        slots = Slots(code, subjects, overlapping, rule.fixes)
        code.call = functools.partial(calls.call, code, slots)
        code.attribute = functools.partial(attributes.get_attribute, code, slots)
        try:
            given = slots.read(SELF), slots.read(BESIDE), *map(Constant, rule.constants)
            with flow.up_to_dead_end(code):
                code.call(rule.function, *given, *_arguments(code, rule))
        except (NotInLanes, NeedsPython) as obstacle:
            return _program(rule, code, slots, copy.copy(obstacle))
        except (Refusal, AlreadyRefused) as error:
            code.refusals += [error] if isinstance(error, Refusal) else []
        afresh = functools.partial(Inferred, keeps_rows_sparse=inferred.keeps_rows_sparse)
        if code.settled and code.refusals and inferred.tags and inferred.shares_methods:
            inferred, tried = afresh(shares_methods=False), [{}]
        elif code.settled and code.refusals and code.has_sparse_rows and inferred.keeps_rows_sparse:
            inferred, tried = Inferred(keeps_rows_sparse=False), [{}]
        elif code.settled and code.refusals and code.has_read_unknown_items:
            # A refused line may have been the one to fill that list, and others blamed or hidden.
            earlier_refusals = code.refusals
            inferred, tried = afresh(shares_methods=False, reads_unknown_items=False), [{}]
        elif code.settled:
            code.refusals = code.refusals or earlier_refusals
            return _program(rule, code, slots, _all_refusals(code, rule))
        elif (sure := inferred.of_numbers()) not in tried:
            inferred.kinds = dict(sure)
            tried.append(sure)


def _arguments(code: Code, rule: Rule) -> Iterator[View]:
    words = iter(code.words)
    for number, (dtype, ndim) in enumerate(rule.arrays):
        address, *sizes = (next(words) for _ in range(1 + 2 * ndim))
        strides = sizes[ndim:] if ndim > 1 else [INT(1)]
        origins = frozenset([from_object(number, "an array that rlsim has lent")])
        held = DTYPES.get(np.dtype(dtype), int)  # records are read by primitives of their own
        yield View(held, ndim, False, origins, INT(0), address, sizes[:ndim], strides)


def _program(rule: Rule, code: Code, slots: Slots, obstacle: Exception | None) -> Program:
    subjects = slots.subjects
    seen = {path: kind for path, kind in slots.seen.items() if not _is_fixed(path, rule)}
    sharing = subjects.sharing(list(slots.first_paths))
    if len(sharing) > 1:
        obstacle = NotInLanes()
    program = Program(seen, slots.first_paths, sharing, slots.buffers, obstacle)
    if obstacle:
        return program
    kinds = code.inferred.kinds.items()
    return attrs.evolve(
        program,
        text=code.finish(),
        exposed=[path for path, kind in seen.items() if _is_exposed(path, kind, subjects, rule)],
        slots=slots.slots,
        item_kinds={key.origin: kind for key, kind in kinds if isinstance(key, ItemsOf)},
        written=code.written,
        failures=code.failures,
        n_registers=code.n_registers,
        block_registers=code.block_registers,
        notes=code.notes,
    )


def _is_fixed(path: Path, rule: Rule) -> bool:
    """Whether it starts from rlsim's own code or a library's, which are taken as they stand."""
    if path.root is None:
        return False
    root = path.root.value
    module = getattr(root, "__module__", None) or getattr(root, "__name__", "")
    return rule.is_built_in(module) or not is_followed(module)


def _is_exposed(path: Path, kind: Value, subjects: Subjects, rule: Rule) -> bool:
    """The attributes of rlsim's objects and of compiled ones are taken to be their own affair."""
    if path.root or path.before is None or path == BESIDE:
        return bool(path.root)
    owner = type(subjects.at(path.before)[0])
    return not (rule.is_built_in(owner.__module__) or owner is np.ndarray) and (
        isinstance(kind, Items) or not is_compiled(owner)
    )


def _all_refusals(code: Code, rule: Rule) -> Refusal | None:
    """One for each of the user's lines. Code in another module may not be theirs to change."""
    by_line: dict[str, str] = {}
    for refusal in code.refusals:
        places = refusal.places
        theirs = [place for place in places if not rule.is_built_in(place.function.__module__)]
        if by_line and not (theirs and places[-1].node):  # it comes of going on after the others
            continue
        modules = rule.cls.__module__, *(place.function.__module__ for place in places)
        home = next((module for module in modules if not rule.is_built_in(module)), None)
        own = [place for place in places if place.function.__module__ == home]
        way = f"is reached from {own[-1]}" if own else f"is compiled with {rule.cls.__name__}"
        remedy = f". That code {way}; if it is not yours to change, remove @rlsim.compiled"
        text = str(refusal) if own[-1:] == [places[-1]] else f"{refusal}{remedy}"
        by_line.setdefault(str((theirs or places)[-1]), text)
    return Refusal("\n".join(by_line.values())) if by_line else None


@functools.cache
def kernel_for(text: str, arrays: tuple[tuple[Any, int], ...]) -> Callable[..., int]:
    """It takes the store and a tuple of arrays, and returns 0 or the number of a failed check.

    The disk cache knows it by `text`.
    """
    name = f"rlsim_{hashlib.sha256(text.encode()).hexdigest()[:32]}"

    @intrinsic  # type: ignore[untyped-decorator]
    def enter(_: Any, store: Any, given: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            module = binding.parse_assembly(text.replace('@"play"', f'@"{name}"'))
            module.triple = builder.module.triple
            context.active_code_library.add_llvm_module(module)
            words = _words(context, builder, store, arguments[0])[:1]
            for i, kind in enumerate(given):
                words += _words(context, builder, kind, builder.extract_value(arguments[1], i))
            play = ir.Function(builder.module, ir.FunctionType(INT, [INT] * len(words)), name)
            return builder.call(play, words)

        return numba.int64(store, given), emit

    @kernel
    def play(store: Any, given: Any) -> int:
        status: int = enter(store, given)
        return status

    kinds = [
        numba.types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "CA"[ndim > 1], readonly=True)
        for dtype, ndim in arrays
    ]
    play.compile((numba.int64[::1], numba.types.Tuple(kinds)))  # type: ignore[attr-defined]
    play.disable_compile()  # type: ignore[attr-defined]
    return play


def _words(context: Any, builder: Any, kind: Any, value: Any) -> list[Any]:
    """One of numba's arrays: its address, its shape, and its strides in numbers."""
    array = context.make_array(kind)(context, builder, value)
    shape, strides = (
        [builder.extract_value(each, axis) for axis in range(kind.ndim)]
        for each in (array.shape, array.strides)
    )
    strides = [builder.sdiv(stride, array.itemsize) for stride in strides]
    return [builder.ptrtoint(array.data, INT), *shape, *strides]
