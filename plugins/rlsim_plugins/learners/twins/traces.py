"""Lazy eligibility traces, whose cost per step does not grow with the number of states.

All traces decay by one factor, so the trace of a state is `z[state] * factor`, and `total` sums
error times factor over the steps. A state is owed its weight times what `total` has gained since
its `mark`. It is paid only when it is read, and when the factor is rebased to 1.

Paying rounds, so it must not depend on where a batch ends. There the table only shows what is owed,
and the unpaid values are `held` until the next batch puts them back.
"""

import numpy as np

import rlsim
from rlsim import Floats, Ints

REBASE_BELOW = 1e-4
"""A smaller factor would cost digits, since `total` is read by differences."""

FORGET_BELOW = 1e-16

MANY_STATES = 64
"""With about so many, dense traces in vector lanes cost a question as much as lazy ones."""


def new_traces(values: Floats) -> tuple[Floats, Floats, Ints, Floats, Floats]:
    """`z`, `mark`, `live`, `held`, and `carried`.

    `live` starts with the states whose `z` is not 0. `carried` is `total`, and then the factor.
    """
    z, live = np.zeros(len(values)), np.empty(len(values), np.int64)
    carried = np.append(np.zeros(values.shape[1]), 1.0)
    return z, rlsim.aligned_zeros(values.shape), live, np.empty(values.shape), carried


@rlsim.kernel
def put_back(values: Floats, held: Floats, live: Ints) -> None:
    for k, state in enumerate(live):
        for j in range(values.shape[1]):
            values[state, j] = held[k, j]


@rlsim.kernel
def rebase(z: Floats, live: Ints, n_live: int, factor: float) -> int:
    """Fold `factor` into the live traces, drop those too faint to matter, and count the rest."""
    kept = 0
    for i in range(n_live):
        state = live[i]
        faded = z[state] * factor
        alive = faded > FORGET_BELOW
        z[state], live[kept] = faded * alive, state
        kept += alive
    return kept
