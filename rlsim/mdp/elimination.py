"""Gaussian elimination that never subtracts (Grassmann, Taksar and Heyman).

To eliminate a state is to send whatever entered it on to where it leads, its leak included. A
pivot is then the sum of all that leaves a state, not one minus what stays, so no digit is lost
however long the episodes are.
"""

import heapq
from typing import Any

import attrs
import numpy as np
from scipy import sparse
from scipy.sparse import linalg as sparse_linalg

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Floats, Ints
from rlsim.mdp.graphs import Matrix

_MOST_ENTRIES = 300_000_000
_PER_ENTRY = 20
_NEGLIGIBLE = float(np.finfo(float).tiny)


@attrs.frozen(eq=False)
class Factors:
    """I − W = (D − L) D⁻¹ (D − U), with the states in `order` and the `pivots` as D."""

    order: Ints
    rows: Matrix
    """L + U, with each row's entries of L before its entries of U."""
    pivots: Floats

    def transposed(self) -> "Factors":
        return Factors(self.order, self.rows.T.tocsr().sorted_indices(), self.pivots)

    def solve(self, rewards: Floats) -> Floats:
        rows, values = self.rows, np.empty(len(rewards))
        values[self.order] = _substitute(
            rows.indptr, rows.indices, rows.data, self.pivots, rewards[self.order]
        )
        return values


@attrs.frozen(eq=False)
class DenseFactors:
    """The same, with L, D and U in one array."""

    entries: Floats

    def transposed(self) -> "DenseFactors":
        return DenseFactors(self.entries.T.copy())

    def solve(self, rewards: Floats) -> Floats:
        return _substitute_dense(self.entries, rewards.copy())


def dense_factors(weights: Floats, leaks: Floats) -> DenseFactors:
    return DenseFactors(_eliminate_dense(weights.copy(), leaks.copy()))


def factors(weights: Matrix, leaks: Floats, order: Ints, allowed: float = 1e4) -> Factors | None:
    """Eliminate the states of a CSR matrix in `order`.

    It gives up after `allowed` multiplications, and a few more for each entry that it has reached.
    """
    n, order = len(leaks), order.astype(np.int64, copy=False)
    given = weights.indptr, weights.indices, weights.data
    room = n + int(min(n * n, allowed + _PER_ENTRY * weights.nnz, _MOST_ENTRIES))
    weight, to, first = np.empty(room), np.empty(room, np.int32), np.zeros(n + 1, np.int32)
    pivots = np.empty(n)
    if not _eliminate(*given, leaks, order, allowed, weight, to, first, pivots):
        return None
    rows = sparse.csr_array((weight[: first[-1]], to[: first[-1]], first), (n, n))
    return Factors(order, rows, pivots)


def affordable_order(weights: Matrix, allowed: float) -> Ints | None:
    """An order of elimination that adds few entries, unless even that costs more than allowed."""
    n = weights.shape[0]
    links = sparse.csr_array(weights + weights.T != 0)
    # SciPy offers COLAMD only as part of a factorization, so this one is made to drop everything.
    dominant = sparse.csc_array(links + 2.0 * n * sparse.eye_array(n))
    order = np.argsort(sparse_linalg.spilu(dominant, 1, 1, permc_spec="COLAMD").perm_c)
    links = links[order][:, order]
    return order if _affordable(links.indptr, links.indices, allowed) else None


@kernel
def _affordable(first: Ints, to: Ints, allowed: float) -> bool:
    """Count the multiplications for a symmetric pattern, by climbing its elimination tree."""
    n = len(first) - 1
    parent, last_row, entries = np.full(n, -1), np.full(n, -1), np.zeros(n)
    total = 0
    for i in range(n):
        for e in range(first[i], first[i + 1]):
            k = np.int64(to[e])
            while k < i and last_row[k] != i:
                allowed -= 2 * entries[k] + 1
                last_row[k], entries[k], total = i, entries[k] + 1, total + 2
                if parent[k] < 0:
                    parent[k] = i
                k = parent[k]
        if allowed < 0 or total > _MOST_ENTRIES:
            return False
    return True


@kernel
def _eliminate_dense(entries: Floats, leaks: Floats) -> Floats:
    for k in range(len(leaks)):
        onward = entries[k, k + 1 :]
        entries[k, k] = leaks[k] + onward.sum()
        for i in range(k + 1, len(leaks)):
            if entries[i, k] != 0.0:
                share, row = entries[i, k] / entries[k, k], entries[i, k + 1 :]
                leaks[i] += share * leaks[k]
                for j in range(len(row)):
                    row[j] += share * onward[j]
    return entries


@kernel
def _substitute_dense(entries: Floats, values: Floats) -> Floats:
    n = len(values)
    for i in range(n):
        total = values[i]
        for j in range(i):
            total += entries[i, j] * values[j]
        values[i] = total / entries[i, i]
    for i in range(n - 1, -1, -1):
        total = 0.0
        for j in range(i + 1, n):
            total += entries[i, j] * values[j]
        values[i] += total / entries[i, i]
    return values


@kernel
def _eliminate(
    given_first: Ints,
    given_to: Ints,
    given: Floats,
    given_leaks: Floats,
    order: Ints,
    allowed: float,
    weight: Floats,
    to: Ints,
    first: Ints,
    pivots: Floats,
) -> bool:
    """Row by row: each of a state's steps to an earlier one is sent on, the earliest first."""
    n = len(order)
    rank = np.empty(n, np.int32)
    for i in range(n):
        rank[order[i]] = i
    row, leaks = np.zeros(n), np.empty(n)
    middle, later = np.empty(n, np.int32), np.empty(n, np.int32)
    earlier, most_saved = [np.int32(0)][:0], allowed + 4 * n

    def add(i: int, j: Any, amount: float, n_later: int) -> int:
        """Add to entry j of row i, and list it if it is new. A step that stays is left out."""
        if row[j] != 0.0:
            row[j] += amount
        elif j != i and amount >= _NEGLIGIBLE:
            row[j] = amount
            if j < i:
                heapq.heappush(earlier, j)
            else:
                later[n_later] = j
                n_later += 1
        return n_later

    for i, state in enumerate(order):
        begin, end = given_first[state], given_first[state + 1]
        allowed = min(allowed, most_saved) + _PER_ENTRY * (end - begin)
        count, n_later, leak = first[i], 0, given_leaks[state]
        for e in range(begin, end):
            n_later = add(i, rank[given_to[e]], given[e], n_later)
        while len(earlier) > 0:
            k = heapq.heappop(earlier) if len(earlier) > 1 else earlier.pop()
            weight[count], to[count], count = row[k], k, count + 1
            share, row[k] = row[k] / pivots[k], 0.0
            leak += share * leaks[k]
            allowed -= 1 + first[k + 1] - middle[k]
            for e in range(middle[k], first[k + 1]):
                n_later = add(i, to[e], share * weight[e], n_later)
        middle[i], leaks[i], pivots[i] = count, leak, leak
        for e in range(n_later):
            j = later[e]
            weight[count], to[count], count = row[j], j, count + 1
            pivots[i] += row[j]
            row[j] = 0.0
        first[i + 1] = count
        if allowed < 0 or count + n > len(to):
            return False
    return True


@kernel
def _substitute(first: Ints, to: Ints, weight: Floats, pivots: Floats, values: Floats) -> Floats:
    for i in range(len(values)):
        total, e = values[i], first[i]
        while e < first[i + 1] and to[e] < i:
            total, e = total + weight[e] * values[to[e]], e + 1
        values[i] = total / pivots[i]
    for i in range(len(values) - 1, -1, -1):
        total, e = 0.0, first[i + 1] - 1
        while e >= first[i] and to[e] > i:
            total, e = total + weight[e] * values[to[e]], e - 1
        values[i] += total / pivots[i]
    return values
