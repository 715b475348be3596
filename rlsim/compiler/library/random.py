"""The methods of `self.rng`. They call NumPy's own C functions, so they draw the same numbers."""

import ctypes
import functools
from typing import Any

import numpy as np
from llvmlite import binding, ir

from rlsim.compiler.library.operators import refuse, require
from rlsim.compiler.library.shapes import computed
from rlsim.compiler.translation import fusion, lanes, numbers
from rlsim.compiler.translation.code import BYTE, INT, Code, NotInLanes, is_vector
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import NONE, Constant, Emitted, Number, Value, described

Generator = np.random.Generator

_BINOMIAL_MEMORY = ir.ArrayType(INT, 32)
_SIGNATURES = {  # the result's type, and then the parameters'
    **dict.fromkeys(("standard_uniform", "standard_normal"), (float,)),
    **dict.fromkeys(("uniform", "normal", "gamma", "beta"), (float, float, float)),
    **dict.fromkeys(("poisson", "geometric"), (int, float)),
    "exponential": (float, float),
    "binomial": (int, float, int),
    "bounded_uint64": (int, int, int),
    "interval": (int, int),
}


@functools.cache
def _symbol(name: str) -> str:
    """NumPy's guide to extending its generators finds the functions in this way."""
    function = getattr(ctypes.CDLL(np.random._generator.__file__), f"random_{name}")
    binding.add_symbol(f"rlsim_random_{name}", ctypes.cast(function, ctypes.c_void_p).value)
    return f"rlsim_random_{name}"


@Primitive
def _draw(code: Code, rng: Number, name: Constant, size: Value, *given: Value) -> Value:
    dtype, *wanted = _SIGNATURES[name.value]
    result = lanes.word_type(code, dtype, False)

    def in_c(*words: Emitted) -> Emitted:
        if name.value == "binomial":
            words = *words, code.entry.alloca(_BINOMIAL_MEMORY)
            code.entry.store(_BINOMIAL_MEMORY(None), words[-1])
        if name.value == "bounded_uint64":
            words = *words, INT(0), BYTE(0)  # Lemire's method, which needs no mask
        return code.external(_symbol(name.value), result, *words)

    def one(*parameters: Number) -> Number:
        words = [rng.word]
        for parameter, kind in zip(parameters, wanted, strict=False):
            if parameter.dtype is float and kind is int:
                raise code.refusal(f"a whole number is needed here, not {described(parameter)}")
            words.append(numbers.converted(code, parameter, kind).word)
        if not rng.lanes and any(map(is_vector, words)):
            raise NotInLanes  # the one generator would be drawn from once for each lane
        word = lanes.lane_by_lane(code, in_c, result, words)
        return Number(dtype, word.type != result, name.value == "bounded_uint64", word)

    if size == NONE:
        return fusion.computed(code, fusion.elementwise(code, one, *given))
    out = code.call(np.zeros, size, Constant(dtype))
    fusion.assign(code, out, fusion.elementwise(code, one, *given, out))  # type: ignore[arg-type]
    return out


def _check(holds: Any, message: str) -> None:
    require(np.all(holds), ValueError, message)


@replaces(Generator.random)
def _random(rng: Any, size: Any = None) -> Any:
    return _draw(rng, "standard_uniform", size)


@replaces(Generator.standard_normal)
def _standard_normal(rng: Any, size: Any = None) -> Any:
    return _draw(rng, "standard_normal", size)


@replaces(Generator.uniform)
def _uniform(rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    _check(np.isfinite(high - low) & (high >= low), "high - low must be finite, and not negative")
    return _draw(rng, "uniform", size, low, high - low)


@replaces(Generator.normal)
def _normal(rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
    _check(~np.less(scale, 0), "scale < 0")
    return _draw(rng, "normal", size, loc, scale)


@replaces(Generator.exponential)
def _exponential(rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    _check(~np.less(scale, 0), "scale < 0")
    return _draw(rng, "exponential", size, scale)


@replaces(Generator.gamma)
def _gamma(rng: Any, shape: Any, scale: Any = 1.0, size: Any = None) -> Any:
    _check((shape >= 0) & np.isfinite(shape) & (scale >= 0), "shape and scale must be from 0 up")
    return _draw(rng, "gamma", size, shape, scale)


@replaces(Generator.beta)
def _beta(rng: Any, a: Any, b: Any, size: Any = None) -> Any:
    _check((a > 0) & (b > 0) & np.isfinite(a + b), "a and b must be finite, and above 0")
    return _draw(rng, "beta", size, a, b)


@replaces(Generator.poisson)
def _poisson(rng: Any, lam: Any = 1.0, size: Any = None) -> Any:
    _check((lam >= 0) & (lam < 9e18), "lam must be from 0 to 9e18")
    return _draw(rng, "poisson", size, lam)


@replaces(Generator.geometric)
def _geometric(rng: Any, p: Any, size: Any = None) -> Any:
    _check((p > 0) & (p <= 1), "p must be above 0, and at most 1")
    return _draw(rng, "geometric", size, p)


@replaces(Generator.binomial)
def _binomial(rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    _check((n >= 0) & (p >= 0) & (p <= 1), "n must be from 0 up, and p from 0 to 1")
    return _draw(rng, "binomial", size, p, n)


@replaces(Generator.integers)
def _integers(
    rng: Any, low: Any, high: Any = None, size: Any = None, *, endpoint: Any = False
) -> Any:
    if high is None:
        low, high = 0, low
    span = high - low - (not endpoint)
    _check(span >= 0, "low >= high")
    return _draw(rng, "bounded_uint64", size, low, span)


@replaces(Generator.choice)
def _choice(rng: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if np.ndim(a) > 1 or not replace:
        refuse("choice takes a number or a flat array, and replaces; else use rng.permutation")
    count = len(a) if np.ndim(a) else a
    if p is None:
        chosen = rng.integers(count, size=size)
    else:
        sums = np.cumsum(p)
        _check(len(sums) == count, "a and p must have same size")
        is_valid = np.greater_equal(p, 0) & (abs(sums[-1] - 1) <= 2.0**-26)
        _check(is_valid, "p holds NaN or a negative number, or does not sum to 1")
        chosen = np.searchsorted(sums / sums[-1], rng.random(size), "right")
    if np.ndim(a):
        return computed(a)[chosen]
    return int(chosen) if size is None else chosen


@replaces(Generator.shuffle)
def _shuffle(rng: Any, x: Any) -> None:
    if np.ndim(x) != 1:
        refuse("only a flat array can be shuffled here; index it with rng.permutation(len(x))")
    for i in range(len(x) - 1, 0, -1):
        j = _draw(rng, "interval", None, i)
        x[i], x[j] = x[j], x[i]


@replaces(Generator.permutation)
def _permutation(rng: Any, x: Any) -> Any:
    out = np.array(x) if np.ndim(x) else np.arange(x)
    rng.shuffle(out)
    return out
