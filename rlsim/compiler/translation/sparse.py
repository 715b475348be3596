"""Rows of features that are mostly 0. A product or an addition visits only those that are on.

`self.features[state]` gives a `Sparse`, whose owner has the methods of `streams.rows.Rows`. Any
use that is not listed here gets the whole vector. If that is not enough, the line is refused, and
the rule is translated again with whole vectors throughout.
"""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.values import (
    NUMERIC,
    Array,
    Constant,
    Items,
    Number,
    Outside,
    Sparse,
    Value,
    View,
)

_ONE, _MINUS_ONE = Constant(1.0), Constant(-1.0)
_PRODUCTS = operator.matmul, np.matmul, np.dot, np.ndarray.dot


class _Term(NamedTuple):
    owner: Value
    state: Value
    factor: Value


def row(code: Code, owner: Outside, state: Value) -> Value:
    """The features of one state."""
    code.has_sparse_rows = True
    value = _sum_of([_Term(owner, code.call(code.attribute(owner, "checked"), state), _ONE)])
    return value if code.inferred.keeps_rows_sparse else _written_out(code, value)


def whole(code: Code, value: Value) -> Value:
    """As an array, if it is sparse. A change to that array would be lost, and so is refused."""
    if not isinstance(value, Sparse):
        return value
    view = _written_out(code, value)
    if code.is_changed(view):
        raise code.refusal("these features are read-only; change a copy")
    return view


def applied(code: Code, function: Any, *given: Value) -> Value | None:
    """The result of one of Python's or NumPy's functions, if it needs no whole vector."""
    match given:
        case Sparse() as x, Sparse() as y if function in (operator.add, operator.sub):
            other = y if function is operator.add else _scaled(code, y, np.multiply, _MINUS_ONE)
            return _sum_of([*_terms(x), *_terms(other)])
        case (Sparse() as x, c) | (c, Sparse() as x) if function is operator.mul and _is_number(c):
            return _scaled(code, x, np.multiply, c)
        case Sparse() as x, c if function is operator.truediv and _is_number(c):
            return _scaled(code, x, np.divide, c)
        case Sparse() as x, Sparse() as y if function in _PRODUCTS and (term := _plain_row(x)):
            value = _product(code, _ask(code, term, "lend"), y)
            _ask(code, term, "take_back")
            return value
        case a, Sparse() as x if function in _PRODUCTS and _has_axes(a := whole(code, a), 1, 2):
            return _product(code, a, x)
        case Sparse() as x, a if function in _PRODUCTS and _has_axes(a, 1, 2):
            return _product(code, code.call(np.transpose, a), x)
        case [Sparse() as x] if function is operator.neg:
            return _scaled(code, x, np.multiply, _MINUS_ONE)
        case [Sparse() as x] if function is len:
            return code.attribute(next(_terms(x)).owner, "width")
        case [Sparse() as x] if function is np.flatnonzero and (term := _plain_row(x)):
            return _ask(code, term, "switched_on")
    return None


def add_in_place(code: Code, target: Value, function: Any, value: Value) -> bool:
    """Do `target += value` or `-=`, and return whether they were of the kinds for it."""
    fits = isinstance(target, View) and (target.dtype, target.ndim) == (float, 1)
    if not (fits and isinstance(value, Sparse) and function in (operator.add, operator.sub)):
        return False
    value = value if function is operator.add else _scaled(code, value, np.multiply, _MINUS_ONE)
    for term in _terms(value):
        _ask(code, term, "add_to", target, term.factor)
    return True


def picked(code: Code, value: Sparse, index: Value, get_item: Callable[..., Value]) -> Value:
    """`value[index]`. A number or an array picks from a vector that is lent, and no copy of it."""
    if not ((term := _plain_row(value)) and (_is_number(index) or isinstance(index, View))):
        return get_item(code, whole(code, value), index)
    found = get_item(code, _ask(code, term, "lend"), index)
    _ask(code, term, "take_back")
    return found


def _written_out(code: Code, value: Sparse) -> View:
    if term := _plain_row(value):
        view = _ask(code, term, "whole")
    else:
        view = code.call(np.zeros, code.call(len, value))
        add_in_place(code, view, operator.add, value)
    assert isinstance(view, View)
    if term or code.inferred.keeps_rows_sparse:
        code.read_only |= view.origins
    return view


def _product(code: Code, array: Value, value: Sparse) -> Value:
    array, total = code.call(np.asarray, array), None
    for term in _terms(value):
        own = _ask(code, term, "product", array)
        own = own if term.factor == _ONE else code.call(np.multiply, term.factor, own)
        total = own if total is None else code.call(np.add, total, own)
    assert total is not None
    return total


def _scaled(code: Code, value: Sparse, operation: np.ufunc, number: Value) -> Sparse:
    return _sum_of(
        [term._replace(factor=code.call(operation, term.factor, number)) for term in _terms(value)]
    )


def _ask(code: Code, term: _Term, method: str, *given: Value) -> Value:
    return code.call(code.attribute(term.owner, method), term.state, *given)


def _sum_of(terms: Sequence[_Term]) -> Sparse:
    return Sparse(Items(tuple, tuple(part for term in terms for part in term)))


def _terms(value: Sparse) -> Iterator[_Term]:
    parts = value.terms.items
    return (_Term(*parts[i : i + 3]) for i in range(0, len(parts), 3))


def _plain_row(value: Sparse) -> _Term | None:
    first, *others = _terms(value)
    return first if first.factor == _ONE and not others else None


def _is_number(value: Value) -> bool:
    if isinstance(value, Constant):
        return isinstance(value.value, int | float)
    return isinstance(value, Number) and value.dtype in NUMERIC


def _has_axes(value: Value, *counts: int) -> bool:
    return isinstance(value, Array) and value.ndim in counts and value.dtype is not bool
