"""Memory for the arrays and buffers that a rule makes. Each block counts its references.

A block starts with that count, its size in bytes, and the address of any more memory that it owns.
An array that Python owns, or that is on the stack, has the block 0.
"""

import ctypes
import functools
from collections.abc import Sequence

from llvmlite import ir

from rlsim.compiler.translation.code import BYTE, FLAG, INT, TEMPLATE, Code
from rlsim.compiler.translation.paths import Path
from rlsim.compiler.translation.values import Buffer, Emitted, Value, View, parts

_ALIGNMENT, _SMALL = 64, 512
OVERHEAD = 24 + _ALIGNMENT
COUNT, _SIZE, OWNED = range(3)
TOO_LARGE = MemoryError, "there is not enough memory for this array or list"
_MOST_BYTES = 2.0**48
RELEASE = -1
"""In place of a copy's size: let go of the block whose address is kept there."""


def item_size(dtype: type) -> int:
    return 1 if dtype is bool else 8


def blocks_in(value: Value) -> list[Emitted]:
    return [
        part.block
        for part in parts(value)
        if isinstance(part, View | Buffer) and not _outlives_the_rule(part)
    ]


def _outlives_the_rule(part: View | Buffer) -> bool:
    return all(isinstance(each, Path) for each in part.origins)


def hand_over(code: Code, old: Sequence[Emitted], new: Sequence[Emitted]) -> None:
    if not new:
        return
    b = code.builder
    differ = functools.reduce(b.or_, map(functools.partial(b.icmp_signed, "!="), old, new))
    with b.if_then(differ):
        for change, blocks in ((1, new), (-1, old)):
            for block in blocks:
                b.call(_counter(code), [block, INT(change)])


def keep(code: Code, *values: Value) -> None:
    """Keep these values' arrays until this point is next reached."""
    blocks = [block for value in values for block in blocks_in(value)]
    holders = [_holder(code) for _ in blocks]
    hand_over(code, [code.builder.load(holder) for holder in holders], blocks)
    for block, holder in zip(blocks, holders, strict=True):
        code.builder.store(block, holder)


def new_array(code: Code, dtype: type, shape: Sequence[Emitted], lanes: bool = False) -> View:
    b, origin = code.builder, code.site()
    lanes = lanes or origin in code.inferred.in_lanes
    strides, bound = [INT(code.width if lanes else 1)], ir.DoubleType()(8.0 * code.width)
    for length in reversed(shape):
        positive = b.icmp_signed(">=", length, INT(0))
        code.require(positive, ValueError, "negative dimensions are not allowed")
        strides.insert(0, b.mul(strides[0], length))
        bound = b.fmul(bound, b.sitofp(length, bound.type))
    code.require(b.fcmp_ordered("<", bound, bound.type(_MOST_BYTES)), *TOO_LARGE)
    size, origins = b.mul(strides.pop(0), INT(item_size(dtype))), frozenset([origin])
    place = _in_a_block if lanes or code.may_keep(origins) else _on_the_stack_if_small
    return View(dtype, len(shape), lanes, origins, *place(code, size), shape, strides)


def _in_a_block(code: Code, size: Emitted) -> tuple[Emitted, Emitted]:
    """The block, and the address of its numbers."""
    b, block = code.builder, new_block(code, size)
    return block, b.and_(b.add(block, INT(OVERHEAD)), INT(-_ALIGNMENT))


def _on_the_stack_if_small(code: Code, size: Emitted) -> tuple[Emitted, Emitted]:
    """For an array that is out of use before its line is next reached."""
    b, room = code.builder, code.entry.alloca(ir.ArrayType(INT, _SMALL // 8))
    room.align, before = _ALIGNMENT, b.block
    on_the_stack = INT(0), b.ptrtoint(room, INT)
    with b.if_then(b.icmp_unsigned(">", size, INT(_SMALL))):
        in_a_block, after = _in_a_block(code, size), b.block
    block, address = b.phi(INT), b.phi(INT)
    for phi, small, large in zip((block, address), on_the_stack, in_a_block, strict=True):
        phi.add_incoming(small, before)
        phi.add_incoming(large, after)
    return block, address


def new_block(code: Code, size: Emitted) -> Emitted:
    """It is the last one made here, if nothing else still refers to that."""
    b, holder = code.builder, _holder(code)
    block = b.call(_provider(code), [b.load(holder), size])
    b.store(block, holder)
    code.require(b.icmp_unsigned("!=", block, INT(0)), *TOO_LARGE)
    return block


def restore(code: Code) -> None:
    """Make the copies of the store's template. `templates.py` lays them out, after their number."""
    if "restore" not in code.module.globals:
        b, (table, _) = _define(code, "restore", ir.VoidType())
        before, body, done = b.block, b.append_basic_block(), b.append_basic_block()
        b.branch(body)
        b.position_at_end(body)
        row = b.phi(INT)
        row.add_incoming(INT(0), before)
        entry = b.add(table, b.mul(row, INT(5 * 8)))
        fields = [field(b, entry, i) for i in range(1, 6)]
        to, source, size, to_stride, source_stride = map(b.load, fields)
        with b.if_else(b.icmp_signed("==", size, INT(RELEASE))) as (releasing, copying):
            with releasing:
                b.call(_counter(code), [b.load(field(b, to, 0)), INT(-1)])
            with copying:
                pointer = BYTE.as_pointer()
                copy = code.module.declare_intrinsic("llvm.memcpy", [pointer, pointer, INT])
                b.call(copy, [b.inttoptr(to, pointer), b.inttoptr(source, pointer), size, FLAG(0)])
        b.store(b.add(to, to_stride), fields[0])
        b.store(b.add(source, source_stride), fields[1])
        row.add_incoming(following := b.add(row, INT(1)), b.block)
        b.cbranch(b.icmp_signed("<", following, b.load(field(b, table, 0))), body, done)
        ir.IRBuilder(done).ret_void()
    template = code.builder.load(code.register(TEMPLATE, INT))
    code.builder.call(code.module.globals["restore"], [template, INT(0)])


def extent(block: int) -> tuple[int, int]:
    """For Python: the address and the size of a block's numbers."""
    return (block + OVERHEAD) & -_ALIGNMENT, ctypes.c_int64.from_address(block + 8).value


def free(block: int) -> None:
    """For Python, once the compiled code is done with a block."""
    for address in (ctypes.c_int64.from_address(block + 8 * OWNED).value, block):
        ctypes.pythonapi.PyMem_RawFree(ctypes.c_void_p(address))


def _holder(code: Code) -> Emitted:
    code.block_registers.append(code.n_registers)
    return code.new_register(INT)


def _counter(code: Code) -> ir.Function:
    """count(block, change) frees a block whose count reaches 0."""
    if "count" not in code.module.globals:
        b, (block, change) = _define(code, "count", ir.VoidType())
        free = ir.Function(code.module, ir.FunctionType(ir.VoidType(), [INT]), "PyMem_RawFree")
        with b.if_then(b.icmp_unsigned("!=", block, INT(0))):
            count = b.add(b.load(field(b, block, COUNT)), change)
            b.store(count, field(b, block, COUNT))
            with b.if_then(b.icmp_unsigned("==", count, INT(0))):
                b.call(free, [b.load(field(b, block, OWNED))])
                b.call(free, [block])
        b.ret_void()
    return code.module.globals["count"]


def _provider(code: Code) -> ir.Function:
    """provide(block, size) returns that block or a new one, or 0 if memory has run out."""
    if "provide" not in code.module.globals:
        b, (block, size) = _define(code, "provide", INT)
        allocate = ir.Function(code.module, ir.FunctionType(INT, [INT]), "PyMem_RawMalloc")
        with b.if_then(b.icmp_unsigned("!=", block, INT(0))):
            alone = b.icmp_unsigned("==", b.load(field(b, block, COUNT)), INT(1))
            with b.if_then(
                b.and_(alone, b.icmp_unsigned("==", b.load(field(b, block, _SIZE)), size))
            ):
                b.ret(block)
        b.call(_counter(code), [block, INT(-1)])
        new = b.call(allocate, [b.add(size, INT(OVERHEAD))])
        with b.if_then(b.icmp_unsigned("!=", new, INT(0))):
            b.store(INT(1), field(b, new, COUNT))
            b.store(size, field(b, new, _SIZE))
            b.store(INT(0), field(b, new, OWNED))
        b.ret(new)
    return code.module.globals["provide"]


def _define(code: Code, name: str, result: ir.Type) -> tuple[ir.IRBuilder, Sequence[Emitted]]:
    function = ir.Function(code.module, ir.FunctionType(result, [INT, INT]), name)
    function.linkage = "internal"
    function.attributes.add("noinline")  # which would slow compiling more than it speeds a step
    return ir.IRBuilder(function.append_basic_block()), function.args


def field(builder: ir.IRBuilder, block: Emitted, index: int) -> Emitted:
    return builder.gep(builder.inttoptr(block, INT.as_pointer()), [INT(index)])
