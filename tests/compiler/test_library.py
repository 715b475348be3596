"""Each function and operator means what Python and NumPy say it means, alone and in lanes."""

import builtins
import collections
import inspect
import itertools
import math
import operator
import re

import numpy as np
import pytest

import rlsim
from rlsim.compiler.translation.code import NotInLanes
from rlsim.compiler.translation.expressions import OPERATORS
from rlsim.compiler.translation.replacements import REPLACEMENTS
from tests.compiler.snippets import agree, compiled, in_python

FLOATS = [0.0, -0.0, 1.0, -1.0, 2.5, -7.25, 0.1, 1e300, math.inf, -math.inf, math.nan]
WHOLES = [0, 1, -1, 2, -7, 5, 63]
OPERANDS = {
    "floats": (FLOATS, FLOATS),
    "numpy's floats": (FLOATS, [*map(np.float64, FLOATS)]),
    "whole numbers": (WHOLES, WHOLES),
}
SCALARS = """a + b; a * b; a / b; a // b; a % b; a ** b; b ** 2; -b; a < b <= 2; a == b; a and b;
    a or b; not b; min(a, b); max(a, b, 0); np.maximum(a, b); np.sign(b); abs(b); int(b); round(b);
    math.floor(b); math.sqrt(b); math.log(b); math.exp(b); math.pow(a, b); np.log(b); np.tanh(b);
    np.isclose(a, b); np.nan_to_num(b); np.clip(a, -2, b); math.isfinite(b); (a > 0) * b"""


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("kind", OPERANDS)
def test_single_numbers_give_pythons_result_or_an_error(kind):
    expressions = [each.strip() for each in SCALARS.split(";")]
    body = "a, b = self.a, self.b\n" + "".join(
        f"if self.k == {k}:\n    self.out = {each}\n" for k, each in enumerate(expressions)
    )
    compared = 0
    for (k, expression), a, b in itertools.product(enumerate(expressions), *OPERANDS[kind]):
        ours, pythons = (play(body, {"a": a, "b": b, "k": k}) for play in (compiled, in_python))
        beyond_words = isinstance(pythons, list) and isinstance(pythons[0], complex)
        if beyond_words or (isinstance(ours, OverflowError) and (abs(a) > 2**53 or abs(b) > 2**53)):
            assert isinstance(ours, Exception)
        else:
            assert agree(ours, pythons), (expression, a, b, ours, pythons)
            compared += 1
    assert compared > 1500


def test_whole_numbers_are_exact_or_an_error():
    body = """
        a, b = self.a, self.b
        self.out = a * b, a - b, a // b, a % b, a ** 3, a << 2, a >> 1, a ^ ~b
    """
    assert compiled(body, {"a": -(2**20) - 1, "b": 2**41 + 3}) == in_python(
        body, {"a": -(2**20) - 1, "b": 2**41 + 3}
    )
    for a, b in [(2**21, 1), (2**20, 2**43), (-(2**63), -1)]:
        assert isinstance(compiled(body, {"a": a, "b": b}), OverflowError)
    assert isinstance(compiled("self.out = 3 ** self.k % 7", {"k": 50}), OverflowError)


def arrays(seed):
    rng = np.random.default_rng(seed)
    shapes = {"x": 5, "y": 5, "m": (3, 5), "cube": (2, 3, 5), "one": 1, "none": 0}
    floats = {name: rng.normal(size=shape) for name, shape in shapes.items()}
    floats["gap"] = np.where(np.arange(5) == 2, np.nan, floats["x"])
    return floats | {"c": rng.normal(), "at": np.array([3, -1, 0, 3]), "n": np.arange(5) - 2}


IN_LANES = {
    "arithmetic": """c * x + y / 2 - 1; m * x; m[:, :1] - x; one + x; none * 2; -x; abs(x) ** c;
        x // 0.3; x % -0.3; n * 2; n / 2; n ** 2; n % 3; x > y; ~(x > 0) | (y > 0); (x > 0) * y;
        np.exp(x); np.sqrt(x); np.sign(gap); np.minimum(gap, y); np.where(x > 0, x, 0);
        np.clip(x, -0.5, 0.5); x.clip(max=c); np.isnan(gap); np.square(n); np.floor(x);
        np.floor(n); np.round(n); np.round(x); 2 ** (n + 2); np.maximum(n, 0.5);
        np.nan_to_num(n); np.nan_to_num(x > 0); np.nan_to_num(gap, nan=2); np.hypot(x > 0, y);
        np.logical_and(x > 0, n); x * (1, 2, 3, 4, 5); (x > 0) + (y > 0)""",
    "reductions": """x.sum(); np.sum(m * m); cube.mean(); none.sum(); n.sum(); (x > 0).sum();
        m.sum(axis=0); m.mean(1); m.max(axis=-1); np.min(m); gap.max(); gap.argmax(); x.argmin();
        np.argmax(m, axis=1); x.std(); m.var(); x.prod(); (x > 0).any(); np.all(m < 9, axis=0);
        np.count_nonzero(n); np.linalg.norm(x); x.cumsum(); max(x); min(gap);
        max((k for k in none), default=c); sum(row * c for row in m);
        np.mean([k * 2 for k in (x, y)], axis=0); min(x, default=9.0); sum(x); any(n);
        max([c, 0.0]); np.mean([c, x[0]]); 0 in n; x.cumprod(); np.array([x.sum(), y.prod()]);
        sum(c**k * x[k] for k in range(4)); max([a - b for a, b in zip(x, y)]);
        min(rng.random() for _ in x)""",
    "kept axes": """x.sum(keepdims=True); m.max(axis=1, keepdims=True);
        np.mean(m, 0, keepdims=True); np.hypot.reduce(none);
        cube.min(keepdims=True); m.argmax(axis=-1, keepdims=True); np.hypot.reduce(m, initial=0.0);
        np.logaddexp.reduce(x); np.logaddexp.reduce(m, axis=1, keepdims=True);
        np.logaddexp(x, y * 900); np.logaddexp(gap, n); np.logaddexp(-np.inf, [-np.inf, np.inf, c]);
        np.diff(x); np.diff(n); np.diff(m); np.diff(m, axis=0); np.diff(x, prepend=0, append=y);
        np.diff(one); np.diff(none); np.diff(m, axis=-2); np.logaddexp(n, 0)""",
    "linear algebra": """np.inner(x, y); np.inner(m, x); np.inner(x, m); np.inner(m, m);
        np.inner(c, m); np.inner(m, c);
        np.linalg.norm(none, np.inf); np.trace(m); (m.T @ m).trace(); np.diag(m); np.diag(m.T[1:]);
        np.linalg.norm(n, 1); np.linalg.norm(x, np.inf); np.linalg.norm(x, -np.inf);
        np.linalg.norm(n, 0); np.linalg.norm(x, 3); np.linalg.norm(x, 2); np.linalg.norm(m, "fro");
        np.linalg.norm(m, 1); np.linalg.norm(m, np.inf); np.linalg.norm(m, -1, None, True);
        np.linalg.norm(m, axis=1); np.linalg.norm(m, 1, 0, True); np.linalg.solve(m[:, :3], x[:3]);
        np.linalg.solve(m[:, 2:], cube[0]); np.linalg.inv(m[:, 1:4]);
        np.linalg.solve(np.eye(5)[::-1], n)""",
    "looking up": """np.searchsorted(n, x); np.searchsorted(n, n, "right"); n.searchsorted(c);
        np.searchsorted(np.exp(x).cumsum(), m * 4); np.searchsorted(none, c);
        np.searchsorted(np.append(n, np.nan), gap, "right"); np.searchsorted([0, 1, 1, 1, 2], n);
        np.interp(c, n, x); np.interp(m * 3, np.exp(x).cumsum() - 3, y); np.interp(gap, n, y);
        np.interp(n * 2, n, x, -9, 9); np.interp(gap, one, one * 2); np.interp(n, n, gap);
        np.interp(x, n, x / n.clip(0, 1)); np.interp(n / 2, [0, 0, 1], x[:3])""",
    "products": """x @ y; m @ x; m[:, 0] @ m; m @ m.T; np.dot(x - y, n); x.dot(c); n @ n;
        np.outer(x, y - 1); none @ none; (m.T @ m) @ x""",
    "subscripts": """x[-1]; m[1]; m[2, -3]; m[:, 1]; x[1:]; x[::-1]; x[4:1:-2]; x[-9:9]; x[3:1];
        cube[..., 0]; cube[1, ::2, 1:]; x[:, None]; x[at]; m[1, at]; m.T[at]; x[[0, 2]]; x[n > 0];
        (x + y)[2]; x[t.state : t.next_state + 1]; (c, 1.0, 2.0)[t.state - 1]; m.shape; m.size;
        x[None]; m[np.newaxis]; m[at // 2, at]; m[np.arange(3)[:, None], at]""",
    "new arrays": """np.zeros(3); np.ones((2, 1), int); np.full(2, c); np.zeros_like(n); x.copy();
        np.full_like(n, 2.7); np.array([c, 1]); np.array([x, y]); np.eye(2); np.arange(1, 8, 3);
        n.astype(float); (x * 3).astype(int); m.flatten(); m.reshape(5, -1); x.reshape(-1, 1);
        np.concatenate([x, n]); np.append(x, c); np.roll(x, 2); np.roll(m, -1); np.stack((x, y));
        m.T.ravel(); (m.T * 2).reshape(-1); m[:, :2].reshape(2, 3); np.asarray(n, float);
        np.diag(x); np.linspace(0, c, 7); np.linspace(2, 3, 1)""",
    "random numbers": """rng.random(); rng.normal(c, 2.0); rng.uniform(-1, 3); rng.random(3);
        rng.integers(5); rng.integers(-3, 2**40, size=2); rng.standard_normal((2, 2));
        rng.normal(x, 1.0); rng.exponential(); rng.choice(7); rng.choice(3, p=[0.2, 0.5, 0.3]);
        rng.gamma(0.5); rng.beta(2, 3); rng.poisson(40.0); rng.geometric(0.1);
        rng.binomial(100, 0.4, size=3); rng.integers(1, 1, endpoint=True);
        rng.choice(9, 4); rng.choice(3, size=5, p=[0.2, 0.5, 0.3]); rng.random()""",
    "changes in place": """x[1:] += x[:-1]; y[:] = y[::-1]; m -= m[0]; m[:, 1] *= m[:, 2];
        x[at] += 1; y[y < 0] = 0; x[at] = x[:4]; n[0] = 2.9; n += 1; y.fill(c); cube[0] = m;
        m[m > 0] = c; x -= x.mean(); cube[1, 1:] = cube[1, :-1]; x[n > 0] *= 2;
        m.ravel()[7] += 1; m[:, 0].ravel()[1] += 1; m.T.ravel()[1] = 0;
        y[::2].reshape(-1)[1] = 5; x[0] = np.add.at(x, at, y[:4]) or 1""",
}
ALONE = {
    "branches": """x[x > 0]; np.flatnonzero(x > y); np.sort(gap); np.median(m);
        np.argsort(gap); (-y).argsort();
        np.argsort(np.append(n, n) // 2, -1, "stable"); np.argsort(none);
        np.median(x[1:]);
        np.median(gap); y[x.argmax()]; rng.choice(x); x if c > 0 else y; m[m > 0];
        np.nonzero(m > 0); m[np.arange(3), m.argmax(1)];
        np.where(x > 0)[0]; n.nonzero()[0]; rng.permutation(9); rng.permutation(x); rng.random()""",
}


def body_for(text):
    names = list(arrays(0))
    lines = [f"{name} = self.{name}" for name in (*names, "rng")]
    for each in map(str.strip, text.split(";")):
        is_statement = "= " in each.replace("== ", "").replace("<= ", "") or ".fill(" in each
        lines.append(each if is_statement else f"self.r{len(lines)} = {each}")
        if is_statement:
            lines.append(f"self.r{len(lines)} = x.copy(), y.copy(), m.copy(), n.copy()")
    results = [line.partition(" ")[0] for line in lines if line.startswith("self.r")]
    return "\n".join([*lines, f"self.out = {', '.join(results)}, cube"])


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("topic", [*IN_LANES, *ALONE])
def test_arrays_give_numpys_result(topic):
    body, settings = body_for((IN_LANES | ALONE)[topic]), [arrays(seed) for seed in range(3)]
    (alone,), (pythons,) = compiled(body, settings[0]), in_python(body, settings[0])
    for i, pair in enumerate(zip(alone, pythons, strict=True)):
        assert agree(*pair), (i, *pair)
    if topic in ALONE:
        with pytest.raises(NotInLanes):
            compiled(body, *settings)
    else:
        together = compiled(body, *settings)
        assert agree(together, in_python(body, *settings))
        np.testing.assert_equal(together[0], alone)


@pytest.mark.slow_after(8)
@pytest.mark.parametrize(
    "mistake",
    [
        *(
            "m[at, at]",
            "x[5]",
            "np.linalg.solve(np.ones((2, 2)), x[:2])",
            "np.linalg.solve(m, x)",
            "np.interp(c, n, one)",
            "np.searchsorted(n, c, 'middle')",
            "x[-6]",
            "m[1, 5]",
            "x[at + 2]",
            "x[n[:3] > 0]",
            "(1, 2)[t.next_state]",
        ),
        *("x + m[:, 0]", "x @ m", "none.max()", "max(none)", "x[::t.action]", "np.zeros(-t.state)"),
        *("m.reshape(4, -1)", "np.array([x, one])", "int(gap[2])", "rng.integers(0)"),
        *("rng.normal(0, -1)", "rng.choice(2, p=[0.5, 0.6])", "np.zeros((2**40, 2**10))"),
        *(
            "x[:2] = y",
            "n[0] = gap[2]",
            "a, b = x",
            "x[7] = 1.0",
            "one += x",
            "self.out = self.typo",
        ),
    ],
)
def test_a_mistake_raises_what_python_raises(mistake):
    body = body_for(mistake)
    pythons = in_python(body, arrays(0))
    assert isinstance(pythons, Exception)
    assert agree(compiled(body, arrays(0)), pythons)


def as_replaced(name, owner):
    found = operator.attrgetter(name)(owner)
    ufunc = getattr(found, "__self__", None)
    return (ufunc, found.__name__) if isinstance(ufunc, np.ufunc) else found


def test_the_docstring_lists_exactly_what_can_be_called():
    owners = {"Python": builtins, "math": math, "np": np, "an array": np.ndarray}
    owners |= {"a list": list, "a deque": collections.deque, "collections": collections}
    owners["self.rng"] = np.random.Generator
    lists = inspect.getdoc(rlsim.compiled).split("can be called::\n\n")[1].split("\n\n")[0]
    listed = {
        as_replaced(name, owners[heading.split(",")[0]])
        for heading, names in re.findall(r"^ +(.+):([^:]+)$", lists, re.M)
        for name in names.split()
    }
    syntax = {*OPERATORS.values(), slice.indices, "_replace", list.__add__}
    syntax |= {list.__getitem__, list.__setitem__, list.__delitem__}
    foreign = {each for each in REPLACEMENTS if "rlsim" not in getattr(each, "__module__", "")}
    assert listed - {hasattr} == foreign - syntax
