"""Primitives: the operators, conversions, and C's functions of numbers."""

import functools
import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir

from rlsim.compiler.translation import flow, numbers
from rlsim.compiler.translation.code import INT, Code
from rlsim.compiler.translation.fusion import elementwise
from rlsim.compiler.translation.kinds import DTYPES
from rlsim.compiler.translation.messages import for_arguments, remedy
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import (
    NONE,
    Array,
    Buffer,
    Choice,
    Constant,
    Items,
    Maybe,
    Number,
    Outside,
    Value,
    described,
    widest,
)
from rlsim.compiler.translation.words import flag_of, literal

_IN_BOTH = """sqrt fabs exp expm1 exp2 log log1p log2 log10 cbrt sin cos tan sinh cosh tanh
asin acos atan asinh acosh atanh atan2 hypot copysign"""


def pointwise(operation: Any, arity: int, numpy: bool = False, **settings: Any) -> Primitive:
    """An operation on numbers, made to take arrays too. With `numpy`, it follows NumPy's rules."""

    def emit(code: Code, *values: Value) -> Value:
        def apply(*operands: Number) -> Value:
            operands = tuple(numbers.flavoured(x, True) for x in operands) if numpy else operands
            if isinstance(operation, Primitive):
                return operation.emit(code, *operands, **settings)
            return numbers.whole_with(
                numbers.number(code, code.call(operation, *operands)), *operands
            )

        if len(values) != arity:
            raise code.refusal(for_arguments(f"it takes {arity}"))
        return elementwise(code, apply, *values)

    return Primitive(emit)


def replace_both(python: Any, ufunc: np.ufunc, operation: Any, **settings: Any) -> None:
    """Of a Python operator or function, and the ufunc that does the same."""
    replaces(python)(pointwise(operation, ufunc.nin, **settings))
    replaces(ufunc)(pointwise(operation, ufunc.nin, numpy=True, **settings))


def value_of(flag: Number | bool) -> Value:
    return Constant(flag) if isinstance(flag, bool) else flag


@Primitive
def require(code: Code, holds: Value, error: Constant, message: Constant, *shown: Value) -> Value:
    """An `if` and a `raise` with no branch, so that lanes may differ."""
    details = (numbers.number(code, each).word for each in shown)
    word = numbers.number(code, value_of(numbers.truth(code, holds))).word
    code.require(word, error.value, message.value, *details)
    return NONE


@Primitive
def refuse(code: Code, reason: Constant) -> Value:
    raise code.refusal(reason.value)


@Primitive
def is_numpy(code: Code, x: Number) -> Value:
    return Number(bool, x.lanes and x.numpy is None, word=flag_of(x))


@Primitive
def in_any_lane(code: Code, flag: Number) -> Value:
    b = code.builder
    bits = b.bitcast(flag.word, ir.IntType(code.width if flag.lanes else 1))
    return Number(bool, word=b.icmp_unsigned("!=", bits, bits.type(0)))


@Primitive
def as_dtype(code: Code, x: Value, dtype: Constant) -> Value:
    """Unlike `int` and `float`, it leaves one of NumPy's scalars so."""
    return numbers.converted(code, numbers.number(code, x), DTYPES[np.dtype(dtype.value)])


@Primitive
def in_c(code: Code, name: Constant, *given: Value) -> Value:
    return numbers.in_c(code, name.value, *(numbers.number(code, each) for each in given))


@Primitive
def c_remainder(code: Code, x: Number, y: Number) -> Value:
    return numbers.divide(code, x, y, "rem")


@Primitive
def c_quotient(code: Code, x: Number, y: Number) -> Value:
    """Of whole numbers, once `c_remainder` has checked them."""
    x, y = (numbers.converted(code, each, int) for each in (x, y))
    return numbers.bitwise(code, x, y, "sdiv")


@Primitive
def c_shift(code: Code, x: Value, y: Value, name: Constant) -> Value:
    x, y = (numbers.number(code, each) for each in (x, y))
    x = numbers.converted(code, x, int) if x.dtype is bool else x
    return numbers.bitwise(code, x, y, name.value)


@Primitive
def pick(code: Code, condition: Value, x: Value, y: Value) -> Value:
    """As `np.where` for numbers: no branch, and the wider of the two types."""
    condition, x, y = (numbers.number(code, each) for each in (condition, x, y))
    return numbers.select(code, condition, x, y).narrowed_to(widest(x.narrowest, y.narrowest))


@Primitive
def _negative(code: Code, x: Number) -> Value:
    if x.narrowest is bool and x.numpy is not False:
        raise code.refusal("NumPy has no minus for flags; put int() round it")
    return numbers.arithmetic(code, literal(code, -1), x, "mul")


@Primitive
def _inverted(code: Code, x: Number) -> Value:
    if x.narrowest is bool and not (x.numpy and x.dtype is bool):
        raise code.refusal("~ turns Python's True into -2; write not")
    return numbers.bitwise(code, x, literal(code, True if x.dtype is bool else -1), "xor")


@replaces(operator.not_)
@Primitive
def _not(code: Code, value: Value) -> Value:
    holds = numbers.truth(code, value)
    if isinstance(holds, bool):
        return Constant(not holds)
    return numbers.bitwise(code, holds, literal(code, True), "xor")


@replaces(operator.is_)
@Primitive
def _is(code: Code, a: Value, b: Value) -> Value:
    if isinstance(a, Outside | Choice) and isinstance(b, Outside | Choice):
        tags = (x.tag if isinstance(x, Choice) else INT(code.tag_of(x)) for x in (a, b))
        return Number(bool, word=code.builder.icmp_signed("==", *tags))
    if NONE not in (a, b):
        raise code.refusal("only None and objects can be tested with `is`; write ==")
    return value_of(numbers.is_absent(code, b if a == NONE else a))


def _equality(code: Code, a: Value, b: Value, *, symbol: str) -> Value:
    """Unlike an order, it also takes None, strings and tuples."""
    unequal = Constant(symbol == "!=")
    if isinstance(b, Maybe) and not isinstance(a, Maybe):
        a, b = b, a
    if isinstance(a, Maybe):
        held = a.inner
        return flow.choose(
            code,
            numbers.is_absent(code, a),
            lambda: _equality(code, NONE, b, symbol=symbol),
            lambda: _equality(code, held, b, symbol=symbol),
        )
    if isinstance(a, Constant) and isinstance(b, Constant):
        return Constant(a.value != b.value if unequal.value else a.value == b.value)
    a, b = numbers.scalar(code, a), numbers.scalar(code, b)
    if not (isinstance(a, Array) or isinstance(b, Array)):
        texts = [x for x in (a, b) if isinstance(x, Number) and x.dtype is str]
        if len(texts) == 2:
            return numbers.compare(code, texts[0], texts[1], symbol)
        if isinstance(a, Items) and isinstance(b, Items) and a.cls is b.cls:
            pairs = zip(a.items, b.items, strict=False)
            same = [_equality(code, x, y, symbol="==") for x, y in pairs]
            equal = _combined(code, [Constant(len(a.items) == len(b.items)), *same], "and_")
            return _not.emit(code, equal) if unequal.value else equal
        if not all(isinstance(x, Number) or x == NONE for x in (a, b)) and NONE not in (a, b):
            raise code.refusal(
                f"{described(a)} cannot be compared with {described(b)} here; "
                "for objects, write `is`"
            )
        if texts or NONE in (a, b):
            return unequal
    return elementwise(code, functools.partial(numbers.compare, code, symbol=symbol), a, b)


@replaces(operator.contains)
@Primitive
def _contains(code: Code, container: Value, item: Value) -> Value:
    container = numbers.present(code, container)
    if isinstance(container, Items):
        found = [_equality(code, each, item, symbol="==") for each in container.items]
        return _combined(code, [Constant(False), *found], "or_")
    if isinstance(container, Buffer):
        return code.call(operator.gt, code.call(list.count, container, item), Constant(0))
    if not isinstance(container, Array):
        raise code.refusal(
            remedy(container) or "only a tuple, a list or an array can follow `in` here"
        )
    return code.call(bool, code.call(np.any, _equality(code, container, item, symbol="==")))


def _combined(code: Code, flags: list[Value], name: str) -> Value:
    if all(isinstance(flag, Constant) for flag in flags):
        return Constant((any if name == "or_" else all)(numbers.truth(code, x) for x in flags))
    words = (numbers.flavoured(numbers.number(code, flag), False) for flag in flags)
    return functools.reduce(functools.partial(numbers.bitwise, code, name=name), words)


def _conversion(code: Code, value: Value, *, dtype: type, numpy: bool) -> Value:
    if dtype is bool and not numpy:
        value = value_of(numbers.truth(code, value))
    elif isinstance(value, Constant) and isinstance(value.value, str) and dtype is float:
        value = Constant(float(value.value))  # as in float("inf")
    return numbers.flavoured(numbers.converted(code, numbers.number(code, value), dtype), numpy)


@Primitive
def _of_numpy(code: Code, *operands: Number, name: str) -> Value:
    if all(each.narrowest is bool for each in operands):
        raise code.refusal("NumPy would work on flags in 16 bits; multiply them by 1.0 first")
    result = numbers.in_c(code, name, *operands)
    if name in ("floor", "ceil", "trunc") and np.floor(1).dtype == int:  # since NumPy 2.1
        return operands[0] if operands[0].dtype is int else numbers.whole_with(result, *operands)
    return result


def _of_math(code: Code, *given: Value, name: str) -> Value:
    return code.call(checked_math, Constant(name), *given)


def checked_math(name: str, *given: Any) -> Any:
    """Python raises where C gives NaN, or an infinity for finite numbers."""
    if len(given) != (2 if name in ("atan2", "hypot", "copysign", "fmod", "pow") else 1):
        refuse("give it no further argument; for a base, divide by math.log(base)")
    x, y = given[0], given[-1]
    result = float(in_c(name, *given))
    require((result == result) | (x != x) | (y != y), ValueError, "math domain error")
    ordinary = (in_c("fabs", result) != math.inf) | (not math.isfinite(x)) | (not math.isfinite(y))
    require(ordinary | (x != 0) & (abs(x) != 1), ValueError, "math domain error")
    require(ordinary, OverflowError, "math range error")
    return result


def _register() -> None:
    ufunc: np.ufunc
    for name, ufunc in (("add", np.add), ("sub", np.subtract), ("mul", np.multiply)):
        replace_both(getattr(operator, name), ufunc, Primitive(numbers.arithmetic), name=name)
    for name, ufunc in (("and_", np.bitwise_and), ("or_", np.bitwise_or), ("xor", np.bitwise_xor)):
        replace_both(getattr(operator, name), ufunc, Primitive(numbers.bitwise), name=name)
    for python, ufunc, symbol in (
        *((operator.lt, np.less, "<"), (operator.le, np.less_equal, "<=")),
        *((operator.gt, np.greater, ">"), (operator.ge, np.greater_equal, ">=")),
        *((operator.eq, np.equal, "=="), (operator.ne, np.not_equal, "!=")),
    ):
        replace_both(python, ufunc, Primitive(numbers.compare), symbol=symbol)
    for python, symbol in ((operator.eq, "=="), (operator.ne, "!=")):
        replaces(python)(Primitive(functools.partial(_equality, symbol=symbol)))
    replace_both(operator.truediv, np.divide, Primitive(numbers.divide))
    replace_both(operator.neg, np.negative, _negative)
    replace_both(operator.invert, np.invert, _inverted)
    for dtype, numpys in ((bool, np.bool_), (int, np.int64), (float, np.float64)):
        for cls in (dtype, numpys):
            replaces(cls)(
                Primitive(functools.partial(_conversion, dtype=dtype, numpy=cls is numpys))
            )
    for name in f"{_IN_BOTH} erf erfc fmod pow".split():
        replaces(getattr(math, name))(Primitive(functools.partial(_of_math, name=name)))
    for name in f"{_IN_BOTH} floor ceil trunc rint".split():
        ufunc = getattr(np, name)
        replaces(ufunc)(pointwise(_of_numpy, ufunc.nin, numpy=True, name=name))


_register()
