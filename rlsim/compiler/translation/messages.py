"""What to write in place of what cannot be compiled."""

import ast
import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from rlsim.compiler.translation.values import Constant, Outside, Value, described

_A_LOOP = "write a for loop"
_ELSEWHERE = "or do this in a method that can stay Python, such as on_checkpoint or __init__"
_UNLISTED = "is not among the functions that help(rlsim.compiled) lists"
_BY_STATE = "keep what it holds in an array made beforehand, indexed by state"

_SYNTAX = {
    **dict.fromkeys((ast.SetComp, ast.DictComp), _A_LOOP),
    ast.GeneratorExp: "write it in square brackets, as a list",
    **dict.fromkeys((ast.Lambda, ast.FunctionDef), "define it as a method, or outside the class"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), "keep the value on self"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import at the top of the file"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "write a plain function that returns"),
    **dict.fromkeys((ast.Dict, ast.Set), f"use numbers, tuples and arrays, {_ELSEWHERE}"),
    ast.Try: "test for the case with if",
    ast.With: "leave it out; NumPy gives no warnings in compiled code",
    ast.Match: "write if and elif",
    ast.NamedExpr: "assign on a line of its own",
    ast.JoinedStr: f"build strings only for raise and assert, {_ELSEWHERE}",
}
_IN_PLACE_OF = {
    "amin": "use np.min",
    "amax": "use np.max",
    "finfo iinfo isinstance type getattr": "work that out in on_run_start, and keep it on self",
    "sort": "write x[:] = np.sort(x) for an array, and x = sorted(x) for a list",
    "partition argpartition": "use np.sort or np.argsort",
    "percentile quantile": "use np.interp on what np.sort gives",
    "digitize bisect bisect_left bisect_right": "use np.searchsorted",
    "hstack vstack column_stack": "use np.concatenate or np.stack",
    "einsum tensordot vdot kron": "use @, np.outer, or a product and np.sum",
    "average": "write (x * weights).sum() / weights.sum()",
    "flip flipud": "write x[::-1]",
    "take": "write x[indices]",
    "expand_dims": "write x[:, None] or x[None]",
    "tile repeat broadcast_to": "let it broadcast, as in x[:, None] * np.ones(n)",
    "bincount histogram": "use np.add.at on an array of zeros",
    "fill_diagonal": "add a multiple of np.eye, or write a for loop",
    "pinv lstsq": "use np.linalg.solve on the normal equations, with a small multiple of np.eye",
    "expit": "write 1 / (1 + np.exp(-x))",
    "softmax": "write e = np.exp(x - x.max()), and then e / e.sum()",
    "logsumexp": "use np.logaddexp.reduce",
    "allclose array_equal": "use np.isclose or ==, and then np.all",
    "tolist": "use list()",
    "item": "use float() or int(), on an element",
    "map filter": "write a list comprehension",
    "tuple": "write its items out, as in (x[0], x[1])",
    "islice": "slice a list",
    "set dict": f"use numbers, tuples, lists and arrays; for a table of states, {_BY_STATE}",
}
_FUNCTIONS = {name: advice for names, advice in _IN_PLACE_OF.items() for name in names.split()}
_UFUNC_METHODS = {
    "outer": "let them broadcast, as in a[:, None] - b",
    "accumulate": f"use np.cumsum or np.cumprod, or {_A_LOOP}",
}
_TYPES: dict[Any, str] = {
    np.ndarray: "arrays must have an axis, and hold aligned float64, int64 or bool, so make it "
    "with .astype(float) or .astype(int) in on_run_start, or keep a plain number",
    numbers.Number: "make it a plain number with float() or int() in on_run_start",
    np.random.Generator | np.random.RandomState: "draw from self.rng",
    list | tuple: "make it an array, or a plain list, in on_run_start",
    Mapping | Set: _BY_STATE,
    object: "use its attributes and methods by name, or turn it into numbers or arrays beforehand",
}


def for_syntax(node: ast.AST) -> str:
    return _SYNTAX.get(type(node), f"write it with plain statements, {_ELSEWHERE}")


def for_arguments(fault: object) -> str:
    return f"compiled code does not take these arguments ({fault}); write it out without options"


def for_function(function: Any) -> str:
    module = getattr(function, "__module__", None) or type(function).__module__
    owner = getattr(function, "__self__", None)
    if function is print:
        return "to print while you debug, run with compiled=False"
    if module.startswith("numpy.random") or "random" in (module, type(owner).__module__):
        return "draw from self.rng, with one of the methods that help(rlsim.compiled) lists"
    name = getattr(function, "__name__", "it")
    if name in _FUNCTIONS:
        advice = _FUNCTIONS[name]
    elif "linalg" in module:
        advice = f"use np.linalg.solve, np.linalg.inv or @, {_ELSEWHERE}"
    elif isinstance(function, type):
        advice = "make the object in on_run_start, or use a tuple or a named tuple"
    else:
        advice = f"write it with those that are, {_ELSEWHERE}"
    return f"{name} {_UNLISTED}; {advice}"


def for_attribute(owner: Value, name: str) -> str:
    if isinstance(owner, Constant) and isinstance(owner.value, np.ufunc):
        return f"{owner.value.__name__}.{name} {_UNLISTED}; {_UFUNC_METHODS.get(name, _A_LOOP)}"
    advice = "use float() or int()" if name == "item" else _A_LOOP
    return remedy(owner) or f"{described(owner)} has no {name} here; {advice}"


def remedy(value: Value) -> str | None:
    """For an object that compiled code cannot use in this way."""
    if not isinstance(value, Outside):
        return None
    advice = next(text for cls, text in _TYPES.items() if issubclass(value.cls, cls))
    return f"{value.path} is of the type {value.cls.__name__}; {advice}"
