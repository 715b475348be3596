"""What to write in place of what cannot be compiled."""

import ast
import collections
import numbers
from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from rlsim.compiler.translation.values import Items, Outside, Value

_A_LOOP = "write a for loop"
_ELSEWHERE = "or do this in a hook that stays Python, such as on_checkpoint"
_STEPS = "keep what it holds in an array made in on_run_start, with a counter for its length"
_BY_STATE = "keep what it holds in an array made in on_run_start, indexed by state"

_SYNTAX = {
    **dict.fromkeys((ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp), _A_LOOP),
    **dict.fromkeys((ast.Lambda, ast.FunctionDef), "define it as a method, or outside the class"),
    **dict.fromkeys((ast.Global, ast.Nonlocal), "keep the value on self"),
    **dict.fromkeys((ast.Import, ast.ImportFrom), "import at the top of the file"),
    **dict.fromkeys((ast.Yield, ast.YieldFrom), "write a plain function that returns"),
    **dict.fromkeys((ast.Dict, ast.Set), f"use numbers, tuples and arrays, {_ELSEWHERE}"),
    ast.Try: "test for the case with if",
    ast.With: "leave it out; NumPy gives no warnings in compiled code",
    ast.Match: "write if and elif",
    ast.NamedExpr: "assign on a line of its own",
    ast.Delete: "assign None",
    ast.JoinedStr: f"build strings only for raise and assert, {_ELSEWHERE}",
}
_FUNCTIONS = {
    **{f"a{name}": f"use np.{name}" for name in ("min", "max")},
    **dict.fromkeys(
        ("finfo", "iinfo", "isinstance", "type", "getattr"),
        "work that out in on_run_start, and keep the answer on self",
    ),
    "sort": "write x[:] = np.sort(x)",
}
_TYPES: dict[Any, str] = {
    np.ndarray: "arrays must have an axis, and hold aligned float64, int64 or bool, so make it "
    "with .astype(float) or .astype(int) in on_run_start, or keep a plain number",
    numbers.Number: "make it a plain number with float() or int() in on_run_start",
    np.random.Generator | np.random.RandomState: "draw from self.rng",
    list | tuple | collections.deque: _STEPS,
    Mapping | Set: _BY_STATE,
    object: f"turn it into numbers or arrays in on_run_start, {_ELSEWHERE}",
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
        return "draw from self.rng, with one of the methods that docs/compiled.md lists"
    name = getattr(function, "__name__", "it")
    advice = _FUNCTIONS.get(name, f"{_A_LOOP}, {_ELSEWHERE}")
    return f"{name} is not among the functions that docs/compiled.md lists; {advice}"


def remedy(value: Value) -> str | None:
    """For an object that compiled code cannot use in this way."""
    if isinstance(value, Items) and value.cls is list:
        return f"a list can only be read; {_STEPS}"
    if not isinstance(value, Outside):
        return None
    advice = next(text for cls, text in _TYPES.items() if issubclass(value.cls, cls))
    return f"{value.path} is of the type {value.cls.__name__}; {advice}"
