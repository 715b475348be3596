"""The function being emitted: its blocks, its checks, and what earlier passes have found out."""

import ast
import collections
import contextlib
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple, NoReturn

import attrs
from llvmlite import ir

from rlsim.compiler.marking import is_trusted
from rlsim.compiler.translation.values import (
    NOT_SET,
    Buffer,
    Conflict,
    Emitted,
    Items,
    Maybe,
    Value,
    View,
    join,
    join_items,
    parts,
)
from rlsim.core.errors import InputError

INT, FLOAT, FLAG, BYTE = ir.IntType(64), ir.DoubleType(), ir.IntType(1), ir.IntType(8)
TEMPLATE, STOP, STEP, LANE, DETAILS, HEADER = 0, 1, 2, 3, 4, 10
"""The first registers point to a template and the `stop_word`, and describe a failed check."""
_DEEPEST, _WORK = 6, 2**24


class Place(NamedTuple):
    """Where in the user's code something happens."""

    function: Any
    node: Any

    def __str__(self) -> str:
        code = self.function.__code__
        return f"{code.co_filename}, line {getattr(self.node, 'lineno', code.co_firstlineno)}"


MAY_BE_NONE = "or_none"
"""Names a gap in a message that takes two details: a number, and one that is not 0 for None."""
TEXT = "text"
"""Names one whose detail stands for a string."""


class Failure(NamedTuple):
    """An error that the compiled code may raise. Its details fill the gaps in its message."""

    error: type[BaseException]
    message: str
    details: tuple[type, ...]
    places: tuple[Place, ...]


class Refusal(InputError):
    """Something in a rule cannot be compiled."""

    places: tuple[Place, ...] = ()


class AlreadyRefused(Exception):
    """This uses the value of a line that was refused, so there is nothing new to say of it."""


class NeedsPython(Exception):
    """The rule is sound, but uses a plugin that stays Python. The argument says which."""


class Interrupted(BaseException):
    """A stop was asked for, or else a signal's handler raised the error that is in the details."""


class NotInLanes(Exception):
    """These settings would branch, index or store unlike each other."""


class DeadEnd(Exception):
    """No code after this point is reached: it has returned, raised or jumped."""


@attrs.frozen
class ItemsOf:
    """A key among the inferred kinds. Only the origins of buffers have one."""

    origin: Hashable


@attrs.define
class Inferred:
    """What passes have found out. The last pass finds nothing new."""

    kinds: dict[Hashable, Value] = attrs.Factory(dict)
    in_lanes: set[Hashable] = attrs.Factory(set)
    """The origins of the arrays that differ between settings."""
    changed: set[Hashable] = attrs.Factory(set)
    """The origins of the arrays that are written to after they have been made."""

    first_paths: dict[int, tuple[Any, object]] = attrs.Factory(dict)
    """By the identity of an object in Python: the first path that led to it, and the object."""

    tags: dict[Value, int] = attrs.Factory(dict)
    """By which a `Choice` knows its options."""
    shares_methods: bool = True
    """Whether one translation of a method serves all the objects of a `Choice` that have it."""
    reads_unknown_items: bool = True
    """If not, a line that reads a list of no one kind of item is passed over."""
    keeps_rows_sparse: bool = True
    """If not, a state's features are a whole vector."""

    def of_numbers(self) -> dict[Hashable, Value]:
        """Leaves out what may have come of taking a float for a whole number."""
        return {
            key: kind for key, kind in self.kinds.items() if not any(map(_is_unsure, parts(kind)))
        }


def _depth(kind: Value) -> int:
    kind = kind.inner if isinstance(kind, Maybe) else kind
    return 1 + max(map(_depth, kind.items), default=0) if isinstance(kind, Items) else 0


def _is_unsure(kind: Value) -> bool:
    return isinstance(kind, Conflict) or (isinstance(kind, View) and kind.dtype is not float)


class Code:
    call: Callable[..., Value]
    """Translates a call of a Python function, given values."""
    attribute: Callable[[Value, str], Value]

    def __init__(self, width: int, inferred: Inferred, n_words: int, entered: Place) -> None:
        """The function takes the store's address, and then so many words."""
        self.width, self.inferred, self.settled = width, inferred, True
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(INT, [INT] * (1 + n_words)), "play")
        self._store, *self.words = function.args
        function.attributes.add("noinline")
        function.attributes.alignstack = 64  # or else a spilled vector may straddle two cache lines
        self.entry, self.builder = (ir.IRBuilder(function.append_basic_block()) for _ in range(2))
        self._first = self.builder.block
        self._work = self.entry.alloca(INT)
        self.entry.store(INT(0), self._work)
        self.n_registers = HEADER
        self.block_registers: list[int] = []
        """The registers of the store that keep an array's memory alive."""
        self.failures: list[Failure] = []
        self.written: dict[Hashable, Place] = {}
        """The origins of the arrays and buffers that are changed."""
        self.read_only: set[Hashable] = set()
        """The origins of the arrays that must not be."""
        self.stack: list[Place] = []
        self.latest = entered
        """The last of the user's functions to be called. It answers for what it has left."""
        self.refusals: list[Refusal] = []
        self.takes_dicts = self.has_read_unknown_items = self.has_sparse_rows = False
        self.notes: dict[str, Any] = {}
        """For primitives to keep what their callers need to know of the translation."""
        self._taken_as_unchanged: set[Hashable] = set()
        self._sites: collections.Counter[Hashable] = collections.Counter()

    def finish(self) -> str:
        self.builder.ret(INT(0))
        self.entry.branch(self._first)
        for block in self.builder.function.blocks:
            if not block.is_terminated:  # nothing leads to it
                ir.IRBuilder(block).unreachable()
        return str(self.module)

    def site(self) -> Hashable:
        """A name for this point of the translation that is the same in every pass."""
        nodes = tuple(place.node for place in self.stack)
        self._sites[nodes] += 1
        return *nodes, self._sites[nodes]

    def tag_of(self, option: Value) -> int:
        return self.inferred.tags.setdefault(option, len(self.inferred.tags))

    def joined(self, a: Value, b: Value) -> Value:
        kind = join(a, b)
        for part in parts(kind):
            if isinstance(part, View) and part.lanes:
                self.put_in_lanes(part)
            if isinstance(part, Buffer):
                self.item_kind(part)
        return kind

    def item_kind(self, buffer: Buffer, also: Value = NOT_SET) -> Value:
        """That of all the buffers that this may be, which must hold `also` too."""
        kinds, keys = self.inferred.kinds, list(map(ItemsOf, buffer.origins))
        kind = also
        for key in keys:
            kind = join_items(kinds.get(key, NOT_SET), kind)
        if _depth(kind) > _DEEPEST:
            kind = Conflict("a tuple and one that holds it")
        self.settled &= all(kinds.get(key) == kind for key in keys)
        kinds.update(dict.fromkeys(keys, kind))
        return kind

    def note_unknown_items(self) -> None:
        """A list that is being read holds nothing, or unlike things: perhaps by a refused line."""
        if not self.inferred.reads_unknown_items:
            raise AlreadyRefused
        self.has_read_unknown_items = True

    def may_keep(self, origins: frozenset[Hashable]) -> bool:
        """Whether an attribute, or a name from a loop's last round, may hold such an array."""
        held = (part for kind in self.inferred.kinds.values() for part in parts(kind))
        return any(isinstance(each, View) and each.origins & origins for each in held)

    def put_in_lanes(self, view: View) -> None:
        self.settled &= view.origins <= self.inferred.in_lanes
        self.inferred.in_lanes |= view.origins

    def note_written(self, origin: Hashable) -> None:
        if origin in self.read_only:
            raise self.refusal(
                "these values are read-only; change a copy, self.weights or a controller's self.q"
            )
        place = self.places[-1]
        self.written.setdefault(origin, place)
        if not (isinstance(origin, tuple) and place.node in origin):  # or else it is being made
            self.inferred.changed.add(origin)
            self.settled &= origin not in self._taken_as_unchanged

    def is_changed(self, view: View) -> bool:
        self._taken_as_unchanged |= view.origins - self.inferred.changed
        return bool(view.origins & self.inferred.changed)

    def fits(self, key: Hashable, kind: Value, value: Value) -> bool:
        """Whether `kind` can hold `value`. If not, the next pass has a wider kind under `key`."""
        wider = self.inferred.kinds[key] = self.joined(self.inferred.kinds.get(key, kind), value)
        if _depth(wider) > _DEEPEST:
            wider = self.inferred.kinds[key] = Conflict("a tuple and one that holds it")
        self.settled &= wider == kind
        return wider == kind

    @property
    def places(self) -> tuple[Place, ...]:
        own = tuple(place for place in self.stack if not is_library(place.function))
        return own or (self.latest,)

    def refusal(self, reason: str) -> Refusal:
        place = self.places[-1]
        node = getattr(place.node, "written", place.node)
        text = ast.unparse(node).partition("\n")[0] if node else ""
        refusal = Refusal(
            f"{place}: cannot compile `{text or place.function.__code__.co_name}`: {reason}"
        )
        refusal.places = self.places
        return refusal

    def require(
        self, holds: Emitted, error: type[BaseException], message: str, *details: Emitted
    ) -> None:
        """Raise `error` at run time unless `holds`, in every lane."""
        b = self.builder
        failing = b.not_(holds)
        if is_vector(holds):
            failing = b.bitcast(failing, ir.IntType(self.width))
        failed, passed = b.append_basic_block(), b.append_basic_block()
        b.cbranch(b.icmp_unsigned("!=", failing, failing.type(0)), failed, passed).set_weights(
            [1, 10**6]
        )
        b.position_at_end(failed)
        lane = b.cttz(b.zext(failing, INT), FLAG(0))
        b.store(lane, self.register(LANE, INT))
        details = tuple(b.extract_element(x, lane) if is_vector(x) else x for x in details)
        for i, detail in enumerate(details):
            b.store(detail, self.register(DETAILS + i, detail.type))
        kinds = tuple({FLOAT: float, FLAG: bool}.get(detail.type, int) for detail in details)
        self.failures.append(Failure(error, message, kinds, self.places))
        b.ret(INT(len(self.failures)))
        b.position_at_end(passed)

    def fail(self, error: type[BaseException], message: str, *details: Emitted) -> NoReturn:
        self.require(FLAG(0), error, message, *details)
        raise DeadEnd

    def register(self, offset: int, word_type: ir.Type) -> Emitted:
        """A pointer into the store, where state is kept between calls."""
        address = self.entry.add(self._store, INT(8 * offset))
        return self.entry.inttoptr(address, word_type.as_pointer())

    def new_register(self, word_type: ir.Type) -> Emitted:
        """Takes one register for each lane."""
        offset = self.n_registers
        self.n_registers += getattr(word_type, "count", 1)
        return self.register(offset, word_type)

    def external(self, name: str, result: ir.Type, *arguments: Emitted, pure: bool = False) -> Any:
        """Call a function of LLVM's or of a C library."""
        if name not in self.module.globals:
            signature = ir.FunctionType(result, [each.type for each in arguments])
            function = ir.Function(self.module, signature, name)
            # `nobuiltin` keeps LLVM from rounding otherwise in lanes than outside them.
            for attribute in ("readnone", "nounwind", "nobuiltin") if pure else ():
                function.attributes.add(attribute)
        return self.builder.call(self.module.globals[name], arguments)

    def count_work(self, rounds: Emitted) -> None:
        self.builder.store(self.builder.add(self.builder.load(self._work), rounds), self._work)

    def poll_interrupt(self) -> None:
        """Look for Ctrl-C and for a stop, if much work has been done since the last look."""
        b, c_int = self.builder, ir.IntType(32)
        with b.if_then(b.icmp_unsigned(">", b.load(self._work), INT(_WORK)), likely=False):
            b.store(INT(0), self._work)
            lock = self.external("PyGILState_Ensure", c_int)
            status = self.external("PyErr_CheckSignals", c_int)
            self.external(
                "PyErr_Fetch", ir.VoidType(), *(self.register(DETAILS + i, INT) for i in range(3))
            )
            self.external("PyGILState_Release", ir.VoidType(), lock)
            stop = b.load_atomic(b.load(self.register(STOP, INT.as_pointer())), "monotonic", 8)
            goes_on = b.icmp_signed("==", b.or_(b.zext(status, INT), stop), INT(0))
            self.require(goes_on, Interrupted, "")

    @contextlib.contextmanager
    def each(self, end: Emitted, begin: Emitted = None) -> Iterator[Emitted]:
        """Emit the body once for each index below `end`."""
        self.count_work(self.builder.sub(end, begin) if begin else end)
        b, before = self.builder, self.builder.block
        head, body, after = (b.append_basic_block() for _ in range(3))
        b.branch(head)
        b.position_at_end(head)
        index = b.phi(INT)
        index.add_incoming(begin or INT(0), before)
        b.cbranch(b.icmp_signed("<", index, end), body, after)
        b.position_at_end(body)
        with contextlib.suppress(DeadEnd):
            yield index
            index.add_incoming(b.add(index, INT(1), flags=["nsw"]), b.block)
            b.branch(head)
        b.position_at_end(after)

    @contextlib.contextmanager
    def unreached(self) -> Iterator[None]:
        """Emit code that never runs, to see what kind of value it gives."""
        block = self.builder.block
        self.builder.position_at_end(self.builder.append_basic_block())
        yield
        self.builder.position_at_end(block)


def is_vector(word: Emitted) -> bool:
    return isinstance(word.type, ir.VectorType)


def is_library(function: Callable[..., Any]) -> bool:
    return (function.__module__ or "").startswith("rlsim.compiler.library.") or is_trusted(function)
