"""Lists and deques that change, as rings of items. `library/buffers.py` has their methods.

A buffer's block has the fields below, and owns the ring, whose capacity is a power of two.
"""

from collections.abc import Callable, Sequence

import numpy as np
from llvmlite import ir

from rlsim.compiler.translation import memory, words
from rlsim.compiler.translation.code import BYTE, FLAG, INT, Code, ItemsOf, Refusal
from rlsim.compiler.translation.paths import Path
from rlsim.compiler.translation.values import (
    NONE,
    NOT_SET,
    Buffer,
    Conflict,
    Constant,
    Emitted,
    Items,
    Maybe,
    Number,
    Series,
    Value,
    as_buffer,
    described,
    kind_of_scalar,
    parts,
)

CAPACITY, HEAD, LENGTH, MAXLEN, CHANGES = range(memory.OWNED + 1, memory.OWNED + 6)
"""`MAXLEN` is -1 for none. `CHANGES` counts what a loop over a deque must not meet."""
_FIRST_CAPACITY = 8
_REMEDY = (
    "a list or deque that changes holds one kind of item: numbers, transitions, or tuples of "
    "those. For a list, keep a tuple. For an array, keep its state's index, or else work on "
    "the arrays in a for loop"
)


def of(code: Code, value: Value) -> Buffer | None:
    """None unless it is a list or a deque. The next pass makes it a buffer, if it is none yet."""
    if isinstance(value, Buffer) or (buffer := as_buffer(value)) is None:
        return as_buffer(value)
    for item in value.items if isinstance(value, Items) else ():
        item_kind(code, buffer, item)
    code.item_kind(buffer)
    code.settled = False
    return Buffer(buffer.cls, buffer.origins, INT(0))


def written_out(code: Code, items: Sequence[Value]) -> Value:
    """A list, which takes no memory unless it is changed."""
    origin = code.site()
    if ItemsOf(origin) not in code.inferred.kinds:
        return Items(list, tuple(items), frozenset([origin]))
    buffer = new(code, list, INT(-1), origin)
    for item in items:
        code.call(list.append, buffer, item)
    return buffer


def new(code: Code, cls: type, maxlen: Emitted, origin: object) -> Buffer:
    b, buffer = code.builder, Buffer(cls, frozenset([origin]), memory.new_block(code, INT(0)))
    code.inferred.kinds.setdefault(ItemsOf(origin), NOT_SET)
    has_ring = b.icmp_signed("!=", get(code, buffer, memory.OWNED), INT(0))
    capacity = b.select(has_ring, get(code, buffer, CAPACITY), INT(0))
    for name, word in {CAPACITY: capacity, MAXLEN: maxlen}.items():
        b.store(word, memory.field(b, buffer.block, name))
    for name in (HEAD, LENGTH, CHANGES):
        b.store(INT(0), memory.field(b, buffer.block, name))
    return buffer


def get(code: Code, buffer: Buffer, name: int) -> Emitted:
    return code.builder.load(memory.field(code.builder, buffer.block, name))


def move_ends(code: Code, buffer: Buffer, front: Emitted, back: Emitted) -> None:
    """Move each end on by so many items. There must be room."""
    b = code.builder
    _note_changed(code, buffer)
    for name, change in {HEAD: front, LENGTH: b.sub(back, front), CHANGES: INT(1)}.items():
        b.store(b.add(get(code, buffer, name), change), memory.field(b, buffer.block, name))


def item_kind(code: Code, buffer: Buffer, item: Value = NOT_SET) -> Value:
    """`NOT_SET` if nothing is ever put in it."""
    for part in parts(item):
        is_number = isinstance(part, Number) and part.dtype is not np.random.Generator
        if not (is_number or isinstance(part, Constant)):
            raise _cannot_hold(code, buffer, described(part))
    if _holds_a_list(item):
        raise _cannot_hold(code, buffer, "a list")
    kind = code.item_kind(buffer, _as_numbers(item))
    if isinstance(kind, Conflict):
        if item == NOT_SET:
            code.note_unknown_items()
        raise _cannot_hold(code, buffer, kind.between)
    return kind


def load(code: Code, buffer: Buffer, i: Emitted) -> Value:
    if (kind := item_kind(code, buffer)) == NOT_SET:
        code.note_unknown_items()
        code.fail(IndexError, f"{buffer.cls.__name__} index out of range")
    pointer = _pointers(code, buffer, kind, i)
    return words.assembled(code, kind, lambda each: words.loaded(code.builder, pointer(each), each))


def store(code: Code, buffer: Buffer, i: Emitted, item: Value) -> None:
    _note_changed(code, buffer)
    kind = item_kind(code, buffer, item)
    pointer = _pointers(code, buffer, kind, i)
    for word in words.words_of(words.widened(code, item, kind)):
        words.put(code.builder, word, pointer(word.type))


def make_room(code: Code, buffer: Buffer) -> None:
    """For one more item. A full ring doubles, and has its items in both halves."""
    b, size = code.builder, INT(8 * n_words(code.item_kind(buffer), code.width))
    capacity = get(code, buffer, CAPACITY)
    with b.if_then(b.icmp_signed("==", get(code, buffer, LENGTH), capacity), likely=False):
        is_new = b.icmp_signed("==", capacity, INT(0))
        doubled = b.select(is_new, INT(_FIRST_CAPACITY), b.add(capacity, capacity))
        old = get(code, buffer, memory.OWNED)
        ring = code.external("PyMem_RawRealloc", INT, old, b.mul(doubled, size))
        code.require(b.icmp_unsigned("!=", ring, INT(0)), *memory.TOO_LARGE)
        pointer, half = BYTE.as_pointer(), b.mul(capacity, size)
        copy = code.module.declare_intrinsic("llvm.memcpy", [pointer, pointer, INT])
        ends = (b.inttoptr(each, pointer) for each in (b.add(ring, half), ring))
        b.call(copy, [*ends, half, FLAG(0)])
        b.store(ring, memory.field(b, buffer.block, memory.OWNED))
        b.store(doubled, memory.field(b, buffer.block, CAPACITY))


def series(code: Code, buffer: Buffer, backward: bool = False) -> Series:
    """As in Python, a loop follows a list that changes under it, and fails on such a deque."""
    b, length, changes = code.builder, get(code, buffer, LENGTH), get(code, buffer, CHANGES)

    def place(i: Emitted) -> Emitted:
        return b.sub(b.sub(length, INT(1)), i) if backward else i

    def has(i: Emitted) -> Emitted:
        if buffer.cls is not list:
            is_sound = b.icmp_signed("==", get(code, buffer, CHANGES), changes)
            if backward:
                is_sound = b.or_(is_sound, b.icmp_signed("==", i, length))
            code.require(is_sound, RuntimeError, "deque mutated during iteration")
        return b.icmp_unsigned("<", place(i), get(code, buffer, LENGTH))

    return Series(length, lambda i: load(code, buffer, place(i)), False, has)


def n_words(kind: Value, width: int) -> int:
    """How many of 64 bits an item takes."""
    match kind:
        case Number():
            return (width if kind.lanes else 1) * (2 if kind.numpy is None else 1)
        case Items():
            return sum(n_words(item, width) for item in kind.items)
        case Maybe():
            return 1 + n_words(kind.inner, width)
    return 0


def _pointers(code: Code, buffer: Buffer, kind: Value, i: Emitted) -> Callable[[ir.Type], Emitted]:
    """Gives the address of each of an item's words in turn."""
    b, offsets = code.builder, [0]
    mask = b.sub(get(code, buffer, CAPACITY), INT(1))
    place = b.and_(b.add(get(code, buffer, HEAD), i), mask)
    begin = b.add(get(code, buffer, memory.OWNED), b.mul(place, INT(8 * n_words(kind, code.width))))

    def pointer(word_type: ir.Type) -> Emitted:
        address = b.add(begin, INT(8 * sum(offsets)))
        offsets.append(getattr(word_type, "count", 1))
        return b.inttoptr(address, words.as_kept(word_type).as_pointer())

    return pointer


def _cannot_hold(code: Code, buffer: Buffer, what: str) -> Refusal:
    return code.refusal(f"this {buffer.cls.__name__} would hold {what}; {_REMEDY}")


def _note_changed(code: Code, buffer: Buffer) -> None:
    for origin in buffer.origins:
        if isinstance(origin, Path) and origin.root is not None:
            raise code.refusal(f"all learners and runs share {origin}; keep a copy on self")
        code.note_written(origin)


def _holds_a_list(item: Value) -> bool:
    item = item.inner if isinstance(item, Maybe) else item
    return isinstance(item, Items) and (item.cls is list or any(map(_holds_a_list, item.items)))


def _as_numbers(kind: Value) -> Value:
    """A constant becomes a word, as it is when it comes back from Python."""
    match kind:
        case Constant(value) if kind not in (NONE, NOT_SET):
            return kind_of_scalar(value) or Conflict(described(kind))
        case Items():
            items = tuple(map(_as_numbers, kind.items))
            return next((x for x in items if isinstance(x, Conflict)), Items(kind.cls, items))
        case Maybe():
            inner = _as_numbers(kind.inner)
            return inner if isinstance(inner, Conflict) else Maybe(inner)
    return kind
