"""Arithmetic on single numbers, as Python and NumPy do it. What 64 bits cannot hold is an error."""

import functools

import attrs
from llvmlite import ir

from rlsim.compiler.translation import buffers, flow, lanes, sparse
from rlsim.compiler.translation.code import FLAG, FLOAT, INT, AlreadyRefused, Code, NotInLanes
from rlsim.compiler.translation.messages import remedy
from rlsim.compiler.translation.values import (
    ABSENT,
    NONE,
    NOT_SET,
    NUMERIC,
    REFUSED,
    Buffer,
    Conflict,
    Constant,
    Emitted,
    Items,
    Maybe,
    Number,
    Outside,
    Value,
    described,
    join,
    kind_of_scalar,
    widest,
    word_for,
)
from rlsim.compiler.translation.words import flag_of, literal, widened, word_as

_INTRINSICS = ("sqrt", "fabs", "floor", "ceil", "trunc", "rint", "copysign")
TOO_LARGE = "a whole number has outgrown the 64 bits of compiled code; use a float"


def present(code: Code, value: Value) -> Value:
    """The value, for a use in which None is an error."""
    if value is REFUSED:
        raise AlreadyRefused
    if isinstance(value, Conflict):
        raise code.refusal(f"this may be either of {value.between}; keep to one kind of value")
    if value == NONE:
        code.fail(TypeError, "None cannot be used here")
    if isinstance(value, Maybe):
        given = code.builder.icmp_signed("==", value.tag, INT(0))
        code.require(given, TypeError, "None cannot be used here")
        return present(code, value.inner)
    if isinstance(value, Outside):
        return buffers.of(code, value) or value
    return sparse.whole(code, value)


def is_absent(code: Code, value: Value, absent: Constant = NONE) -> Number | bool:
    if isinstance(value, Conflict):
        present(code, value)
    if not isinstance(value, Maybe):
        return value == absent
    return Number(bool, word=code.builder.icmp_signed("==", value.tag, INT(ABSENT[absent])))


def checked_set(code: Code, value: Value, error: type[Exception], message: str) -> Value:
    """The value of a name or an attribute, which may not have been assigned yet."""
    if value == NOT_SET:
        code.fail(error, message)
    if isinstance(value, Maybe):
        assigned = code.builder.icmp_signed("!=", value.tag, INT(ABSENT[NOT_SET]))
        code.require(assigned, error, message)
        return value if value.is_ever_none else value.inner
    return value


def scalar(code: Code, value: Value) -> Value:
    """A constant number or string as a word. Anything else stays as it is."""
    is_scalar = isinstance(value, Constant) and kind_of_scalar(value.value)
    return literal(code, value.value) if is_scalar else value  # type: ignore[union-attr]


def number(code: Code, value: Value) -> Number:
    value = scalar(code, present(code, value))
    if not (isinstance(value, Number) and value.dtype in NUMERIC):
        raise code.refusal(remedy(value) or f"a number is needed here, not {described(value)}")
    return value


def whole(code: Code, value: Value) -> Emitted:
    """An index or a length, which all lanes must share."""
    value = number(code, value)
    if value.dtype is not int or value.at_times:
        other = "a float" if value.dtype is float else "a flag"
        raise code.refusal(
            f"a whole number is needed here, and this may be {other}; put int() round it"
        )
    if value.lanes:
        raise NotInLanes
    return value.word


def truth(code: Code, value: Value) -> Number | bool:
    b = code.builder
    value = present(code, value) if isinstance(value, Outside) else value
    match value:
        case Buffer():
            length = buffers.get(code, value, buffers.LENGTH)
            return Number(bool, word=b.icmp_signed("!=", length, INT(0)))
        case Maybe(Buffer() as buffer, tag):  # which has no length to read while it is None
            given = Number(bool, word=b.icmp_signed("==", tag, INT(0)))
            is_filled = flow.choose(code, given, lambda: code.call(bool, buffer), lambda: given)
            return number(code, is_filled)
        case Constant(constant):
            return bool(constant)
        case Items(_, items):
            return bool(items)
        case Maybe(inner, tag):
            given, held = Number(bool, word=b.icmp_signed("==", tag, INT(0))), truth(code, inner)
            return held and given if isinstance(held, bool) else bitwise(code, given, held, "and_")
        case Number(dtype) if dtype is str:
            return Number(bool, word=b.icmp_signed("!=", value.word, INT(word_for(""))))
    if not isinstance(value, Number | Conflict):
        advice = remedy(value) or "use .any(), .all(), len() or `is None`"
        raise code.refusal(f"{described(value)} is no condition; {advice}")
    return flavoured(compare(code, number(code, value), literal(code, False), "!="), False)


def flavoured(value: Number, numpy: bool) -> Number:
    return attrs.evolve(value, numpy=numpy, mutable=False)


def converted(code: Code, value: Number, dtype: type) -> Number:
    """As `bool`, `int` or `float` would, but one of NumPy's scalars stays one."""
    b, value = code.builder, value.narrowed_to(value.dtype)
    if dtype is bool:
        return compare(code, value, literal(code, False), "!=")
    if dtype is int and value.dtype is float:
        is_number = b.fcmp_ordered("ord", value.word, value.word)
        code.require(is_number, ValueError, "cannot convert float NaN to integer")
        size = in_c(code, "fabs", value)
        code.require(
            compare(code, size, literal(code, 2.0**63), "<").word, OverflowError, TOO_LARGE
        )
        return attrs.evolve(value, dtype=int, word=b.fptosi(value.word, lanes.like(size.word, INT)))
    return attrs.evolve(value, dtype=dtype, word=word_as(code, value, dtype))


def arithmetic(code: Code, x: Number, y: Number, name: str) -> Number:
    """`name` is "add", "sub" or "mul"."""
    if x.narrowest is y.narrowest is bool and not x.numpy is y.numpy is False:
        if x.dtype is y.dtype is bool and (
            name == "mul" or (name == "add" and (x.numpy or y.numpy))
        ):
            return bitwise(code, x, y, "and_" if name == "mul" else "or_")
        raise code.refusal("NumPy's flags and Python's add up differently; put int() round one")
    b, (result, *words) = code.builder, _together(code, widest(x.dtype, y.dtype, int), x, y)
    if result.dtype is float:
        return whole_with(attrs.evolve(result, word=getattr(b, f"f{name}")(*words)), x, y)
    pair = ir.LiteralStructType([words[0].type, lanes.like(words[0], FLAG)])
    outcome = lanes.intrinsic(code, f"s{name}.with.overflow", pair, *words)
    code.require(b.not_(b.extract_value(outcome, 1)), OverflowError, TOO_LARGE)
    return attrs.evolve(result, word=b.extract_value(outcome, 0))


def whole_with(result: Number, *operands: Number) -> Number:
    """Of an operation that gives a whole number in Python whenever its operands are whole."""
    return result.narrowed_to(widest(int, *(each.narrowest for each in operands)))


def divide(code: Code, x: Number, y: Number, name: str = "div") -> Number:
    """`name` is "div", or "rem" for C's remainder, which has the sign of `x`."""
    dtype = float if name == "div" else widest(x.dtype, y.dtype, int)
    b, (result, above, below) = code.builder, _together(code, dtype, x, y)
    if dtype is int or result.numpy is not True:
        fine = compare(code, y, literal(code, False), "!=").word
        if dtype is float:
            fine = b.or_(*(lanes.repeated(code, w, result.lanes) for w in (fine, flag_of(result))))
        code.require(fine, ZeroDivisionError, "division by zero")
    if dtype is float:
        return attrs.evolve(result, word=getattr(b, f"f{name}")(above, below))
    arithmetic(code, literal(code, 0), x, "sub")  # the least integer would trap when divided by -1
    return attrs.evolve(result, word=b.srem(above, below))


def bitwise(code: Code, x: Number, y: Number, name: str) -> Number:
    """`name` is an instruction for integers, such as "xor"."""
    if float in (x.dtype, y.dtype):
        raise code.refusal("this takes flags or whole numbers, and one may be a float")
    result, *words = _together(code, widest(x.dtype, y.dtype), x, y)
    return attrs.evolve(result, word=getattr(code.builder, name)(*words))


def compare(code: Code, x: Number, y: Number, symbol: str) -> Number:
    dtype = str if x.dtype is str else widest(x.dtype, y.dtype, int)
    b, (result, *words) = code.builder, _together(code, dtype, x, y)
    for_floats = b.fcmp_unordered if symbol == "!=" else b.fcmp_ordered
    word = (for_floats if dtype is float else b.icmp_signed)(symbol, *words)
    may_round = {x.dtype, y.dtype} == {int, float} and not _is_small(y if x.dtype is float else x)
    if may_round and not result.numpy:  # Python does not round either
        size = lanes.intrinsic(code, "fabs", words[0].type, words[x.dtype is float])
        exact = b.fcmp_ordered("<", size, lanes.repeated(code, FLOAT(2.0**53), result.lanes))
        code.require(b.or_(exact, b.fcmp_unordered("!=", *words)), OverflowError, TOO_LARGE)
    return attrs.evolve(result, dtype=bool, word=word)


def select(code: Code, condition: Number, x: Number, y: Number) -> Number:
    """`x if condition else y`, with no branch, so that lanes may differ."""
    kind = join(x, y)
    assert isinstance(kind, Number)
    kind = attrs.evolve(kind, lanes=kind.lanes or condition.lanes)
    yes, no = (widened(code, each, kind) for each in (x, y))
    assert isinstance(yes, Number) and isinstance(no, Number)  # noqa: PT018
    pick = functools.partial(code.builder.select, converted(code, condition, bool).word)
    flag = pick(yes.flag, no.flag) if kind.numpy is None else None
    return attrs.evolve(kind, word=pick(yes.word, no.word), flag=flag)


def in_c(code: Code, name: str, *arguments: Number) -> Number:
    """A function of C's mathematics library."""
    result, *words = _together(code, float, *arguments)
    if name in _INTRINSICS:
        return attrs.evolve(result, word=lanes.intrinsic(code, name, words[0].type, *words))
    call = functools.partial(code.external, name, FLOAT, pure=True)
    return attrs.evolve(result, word=lanes.lane_by_lane(code, call, FLOAT, words))


def _together(code: Code, dtype: type, *operands: Number) -> tuple[Number, *tuple[Emitted, ...]]:
    """The kind of an operation's result, and its operands' words in that kind."""
    wide = any(each.lanes for each in operands)
    result = Number(dtype, wide, any(each.numpy for each in operands))
    flags = [each.flag for each in operands if each.numpy is None]
    if flags and not result.numpy:
        flag = functools.reduce(code.builder.or_, (lanes.repeated(code, f, wide) for f in flags))
        result = attrs.evolve(result, numpy=None, flag=flag)
    return result, *(lanes.repeated(code, word_as(code, each, dtype), wide) for each in operands)


def _is_small(whole: Number) -> bool:
    """Whether it is written out, and a float holds it exactly."""
    return isinstance(whole.word, ir.Constant) and abs(whole.word.constant) <= 2**53
