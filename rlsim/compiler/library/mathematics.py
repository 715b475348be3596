"""Functions of single numbers. They do not branch on a number, so they all work in lanes."""

import math
import operator
from typing import Any

import numpy as np

from rlsim.compiler.library.operators import (
    as_dtype,
    c_quotient,
    c_remainder,
    c_shift,
    in_c,
    is_numpy,
    pick,
    pointwise,
    refuse,
    replace_both,
    require,
)
from rlsim.compiler.translation import numbers
from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.numbers import TOO_LARGE
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import Constant, Number, Value

_EXACT = 2.0**53
"""Above this, a float may stand for a whole number that Python would hold exactly."""


@Primitive
def _is_float(code: Code, *given: Value) -> Value:
    return Constant(any(numbers.number(code, each).dtype is float for each in given))


@Primitive
def _is_surely_numpy(code: Code, x: Number) -> Value:
    return Constant(x.numpy is True)


@Primitive
def _small_count(code: Code, exponent: Number) -> Value:
    """The exponent, if it is written out as a whole number up to 64. If not, None."""
    written = getattr(exponent.word, "constant", None)
    return Constant(written if type(written) is int and 0 <= written <= 64 else None)


def _modulo(a: Any, b: Any) -> Any:
    rest = c_remainder(a, b)
    if _is_float(rest):
        require(is_numpy(rest) | (not abs(a) >= _EXACT), OverflowError, TOO_LARGE)
    rest = pick((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return pick(rest == 0, in_c("copysign", rest, b), rest) if _is_float(rest) else rest


def _floor_divide(a: Any, b: Any) -> Any:
    if _is_float(a, b):
        rest = c_remainder(a, b)
        require(is_numpy(rest) | (not abs(a) >= _EXACT), OverflowError, TOO_LARGE)
        lower = (rest != 0) & ((rest < 0) != (b < 0))
        return pick(b == 0, a / b, in_c("rint", (a - rest) / b) - lower)
    rest = c_remainder(a, b)
    return c_quotient(a, b) - ((rest != 0) & ((rest < 0) != (b < 0)))


def _power(a: Any, b: Any) -> Any:
    count = _small_count(b)
    if count is not None and not _is_float(a):
        whole = a * 0 + 1
        for _ in range(count):
            whole = whole * a
        return whole
    result = a * a if count == 2 else in_c("pow", a, b)
    if not _is_float(a, b):
        require(b < _EXACT, OverflowError, TOO_LARGE)
        require((b >= 0) | (not is_numpy(result)), ValueError, "integers to negative powers")
        require((b < 0) | (not is_numpy(result)) | (abs(result) < _EXACT), OverflowError, TOO_LARGE)
        if _is_surely_numpy(result):
            return as_dtype(result, int)
    fine = is_numpy(result) | math.isfinite(result) | (not math.isfinite(a) & math.isfinite(b))
    require(fine | (a != 0), ZeroDivisionError, "0.0 cannot be raised to a negative power")
    require(fine | (result == result), ValueError, "the power is a complex number")
    require(fine, OverflowError, "the power is too large for a float")
    return result


def _shift_left(a: Any, count: Any) -> Any:
    require(count >= 0, ValueError, "negative shift count")
    require(count < 63, OverflowError, TOO_LARGE)
    if _is_float(a):
        refuse("a float cannot be shifted")
    return a * c_shift(1, count, "shl")


def _shift_right(a: Any, count: Any) -> Any:
    require(count >= 0, ValueError, "negative shift count")
    return c_shift(a, min(count, 63), "ashr")


def _absolute(x: Any) -> Any:
    return in_c("fabs", x) if _is_float(x) else pick(x < 0, x * -1, x)


def _maximum(a: Any, b: Any) -> Any:
    return pick((a >= b) | (a != a), a, b)


def _minimum(a: Any, b: Any) -> Any:
    return pick((a <= b) | (a != a), a, b)


def _sign(x: Any) -> Any:
    return pick(x > 0, np.int64(1), pick(x < 0, np.int64(-1), x + 0))


def _log_add_exp(a: Any, b: Any) -> Any:
    apart = np.maximum(a, b) + in_c("log1p", in_c("exp", -abs(a - b)))
    return pick(a == b, a + _LOG_2, apart)  # two infinities of one sign are no distance apart


def _is_close(a: Any, b: Any, rtol: Any, atol: Any) -> Any:
    return (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)


@replaces(np.isclose)
def _isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8) -> Any:
    return _CLOSE(a, b, rtol, atol)


def _finite(x: Any, nan: Any) -> Any:
    return pick(x != x, nan, np.clip(x, -_LARGEST, _LARGEST)) if _is_float(x) else x


@replaces(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0) -> Any:
    return _FINITE(x, nan)


@replaces(np.clip, np.ndarray.clip)
def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    above = a if low is None else np.maximum(a, low)
    return np.minimum(above, above) if high is None else np.minimum(above, high)


def _nearest(x: Any) -> Any:
    return np.rint(x) if _is_float(x) else x


@replaces(np.where)
def _where(condition: Any, /, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    chosen = _PICK(condition, *choices)
    return chosen if np.ndim(chosen) else np.asarray(chosen)


@replaces(round)
def _round(number: Any) -> int:
    return int(in_c("rint", number) if _is_float(number) else number)


@replaces(divmod)
def _divmod(a: Any, b: Any) -> tuple[Any, Any]:
    return a // b, a % b


_LOG_2 = math.log(2)
_LARGEST = float(np.finfo(float).max)
_PICK = pointwise(pick, 3, numpy=True)
_FINITE = pointwise(_finite, 2, numpy=True)
_LOG_ADD_EXP = pointwise(_log_add_exp, 2, numpy=True)
_CLOSE = pointwise(_is_close, 4, numpy=True)

replace_both(operator.mod, np.mod, _modulo)
replace_both(operator.floordiv, np.floor_divide, _floor_divide)
replace_both(operator.pow, np.power, _power)
replace_both(pow, np.power, _power)
replace_both(operator.lshift, np.left_shift, _shift_left)
replace_both(operator.rshift, np.right_shift, _shift_right)
replace_both(operator.pos, np.positive, lambda x: x * 1)
replace_both(abs, np.abs, _absolute)
replaces(math.isnan)(lambda x: bool(float(x) != float(x)))
replaces(math.isinf)(lambda x: bool(in_c("fabs", x) == math.inf))
replaces(math.isfinite)(lambda x: bool(in_c("fabs", x) < math.inf))
replaces(math.floor)(lambda x: int(in_c("floor", x) if _is_float(x) else x))
replaces(math.ceil)(lambda x: int(in_c("ceil", x) if _is_float(x) else x))
replaces(math.trunc)(lambda x: int(x))
replaces(np.logaddexp)(lambda a, b: _LOG_ADD_EXP(np.multiply(a, 1.0), np.multiply(b, 1.0)))
replaces(np.round, np.ndarray.round)(pointwise(_nearest, 1, numpy=True))

for _ufunc, _operation in {
    np.maximum: _maximum,
    np.minimum: _minimum,
    np.sign: _sign,
    np.square: lambda x: x * x,
    np.isnan: lambda x: x != x,
    np.isinf: lambda x: in_c("fabs", x) == math.inf,
    np.isfinite: lambda x: in_c("fabs", x) < math.inf,
    np.logical_and: lambda a, b: as_dtype(a, bool) & as_dtype(b, bool),
    np.logical_or: lambda a, b: as_dtype(a, bool) | as_dtype(b, bool),
    np.logical_not: lambda x: x == 0,
}.items():
    replaces(_ufunc)(pointwise(_operation, _ufunc.nin, numpy=True))
