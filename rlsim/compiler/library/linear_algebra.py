"""Products, norms and linear systems. They do not branch on a number, so they work in lanes."""

import operator
from typing import Any

import numpy as np

from rlsim.compiler.library.operators import in_any_lane, pick, refuse, require
from rlsim.compiler.library.shapes import computed, diagonal, uninitialised
from rlsim.compiler.translation.replacements import replaces

_NOT_SOLVABLE = np.linalg.LinAlgError


@replaces(operator.matmul, np.matmul)
def _matmul(a: Any, b: Any, /) -> Any:
    if np.ndim(a) not in (1, 2) or np.ndim(b) not in (1, 2) or np.result_type(a, b) == np.bool_:
        refuse("a product takes vectors and matrices of numbers here, and no flags")
    inner = np.shape(a)[-1], np.shape(b)[0]
    require(
        inner[0] == inner[1], ValueError, "the lengths {} and {} do not match for a product", *inner
    )
    if np.ndim(a) == np.ndim(b) == 1:
        return np.sum(np.multiply(a, b))
    rows, other = (computed(b).T, computed(a)) if np.ndim(a) == 1 else (computed(a), computed(b))
    out = uninitialised((len(rows), *other.shape[1:]), np.result_type(a, b))
    for i, row in enumerate(rows):
        out[i] = row @ other
    return out


@replaces(np.dot, np.ndarray.dot)
def _dot(a: Any, b: Any) -> Any:
    return np.matmul(a, b) if np.ndim(a) and np.ndim(b) else np.multiply(a, b)


@replaces(np.outer)
def _outer(a: Any, b: Any) -> Any:
    if np.ndim(a) != 1 or np.ndim(b) != 1:
        refuse("np.outer takes two vectors here")
    return computed(a)[:, None] * computed(b)


@replaces(np.inner)
def _inner(a: Any, b: Any, /) -> Any:
    return np.dot(a, computed(b).T if np.ndim(a) and np.ndim(b) > 1 else b)


@replaces(np.trace, np.ndarray.trace)
def _trace(a: Any) -> Any:
    if np.ndim(a) != 2:
        refuse("np.trace takes a matrix here")
    return np.sum(diagonal(a))


@replaces(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    sizes = np.abs(np.multiply(x, 1.0))
    of_a_matrix = axis is None and np.ndim(x) > 1
    if ord is None or (of_a_matrix and ord == "fro"):
        return np.sqrt(np.sum(np.square(sizes), axis, keepdims=keepdims))
    if of_a_matrix:
        if np.ndim(x) > 2 or ord in (2, -2, "nuc"):
            refuse('singular values are not worked out here; use ord="fro", 1 or np.inf')
        require(ord in (1, -1, np.inf, -np.inf), ValueError, "Invalid norm order for matrices.")
        sizes = (
            np.sum(sizes, 0, keepdims=True) if ord in (1, -1) else np.sum(sizes, 1, keepdims=True)
        )
        ord = ord * np.inf
    if ord == np.inf and axis is None and not keepdims:
        return np.max(np.append(sizes, 0.0))  # which is 0 for an empty array
    if ord in (np.inf, -np.inf):
        return (
            np.max(sizes, axis, keepdims=keepdims)
            if ord > 0
            else np.min(sizes, axis, keepdims=keepdims)
        )
    if ord == 0:
        return np.sum((sizes != 0) * 1.0, axis, keepdims=keepdims)
    if ord == 1:
        return np.sum(sizes, axis, keepdims=keepdims)
    norm = np.sum(sizes**ord, axis, keepdims=keepdims) ** (1.0 / ord)
    return computed(norm) if np.ndim(norm) else norm


@replaces(np.linalg.solve)
def _solve(a: Any, b: Any) -> Any:
    """Gaussian elimination. Each larger pivot that it meets is swapped in, so the largest is."""
    if np.ndim(a) != 2 or np.ndim(b) not in (1, 2):
        refuse("np.linalg.solve takes a matrix, and a vector or a matrix; write a for loop")
    upper, x, n = np.array(a, float), np.array(b, float), len(a)
    require(upper.shape[1] == n, _NOT_SOLVABLE, "Last 2 dimensions of the array must be square")
    require(len(x) == n, ValueError, "the lengths {} and {} do not match for solve", n, len(x))
    sides = x if x.ndim == 2 else x[:, None]
    for k in range(n):
        for i in range(k + 1, n):
            is_larger = abs(upper[i, k]) > abs(upper[k, k])
            if in_any_lane(is_larger):
                _swap_if(is_larger, upper[i, k:], upper[k, k:])
                _swap_if(is_larger, sides[i], sides[k])
        require(upper[k, k] != 0, _NOT_SOLVABLE, "Singular matrix")
        for i in range(k + 1, n):
            factor = upper[i, k] / upper[k, k]
            _subtract(upper[i, k + 1 :], factor, upper[k, k + 1 :])
            _subtract(sides[i], factor, sides[k])
    for k in range(n - 1, -1, -1):
        sides[k] /= upper[k, k]
        for i in range(k):
            _subtract(sides[i], upper[i, k], sides[k])
    return x


replaces(np.linalg.inv)(lambda a: np.linalg.solve(a, np.eye(len(a))))


def _swap_if(swaps: Any, row: Any, other: Any) -> None:
    for j in range(len(row)):
        row[j], other[j] = pick(swaps, other[j], row[j]), pick(swaps, row[j], other[j])


def _subtract(row: Any, factor: Any, other: Any) -> None:
    """`row -= factor * other`, which would copy `other`, since it is of the same matrix."""
    for j in range(len(row)):
        row[j] -= factor * other[j]
