"""A few sums over a run's stream, which show whether a later draw of it is the same."""

import numpy as np

from rlsim.compiler.kernels import kernel
from rlsim.core.arrays import Array, Columns, Floats
from rlsim.streams.blocks import Block

_NAMES = ("gains", "losses", "rho", "discount", "state")


class Totals:
    def __init__(self, is_asked: bool, is_continuous: bool) -> None:
        """Under questions, what the source's own rho and discount are is of no account.

        A continuous state's number says nothing of it, so the action stands in its place.
        """
        self._sums_actions = is_continuous
        self._left_out = ("rho", "discount") if is_asked else ()
        self._sums = [np.zeros(len(_NAMES))]

    def add(self, block: Block) -> None:
        """The blocks of a stream with no data never go on past a run's end."""
        _add(block.batch.rows, self._sums[-1], self._sums_actions)
        if block.another_run_follows:
            self._sums.append(np.zeros(len(_NAMES)))

    def table(self) -> Columns:
        """With a row for each run."""
        columns = zip(_NAMES, np.array(self._sums).T.copy(), strict=True)
        return {name: column for name, column in columns if name not in self._left_out}


@kernel
def _add(rows: Array, sums: Floats, of_actions: bool) -> None:
    gains, losses, rho, discount, state = sums
    for t in rows:  # nothing cancels, so rounding stays small beside each sum
        gains, losses = gains + max(t.reward, 0.0), losses + max(-t.reward, 0.0)
        rho, discount = rho + t.rho, discount + t.discount
        state += t.action if of_actions else t.state
    sums[0], sums[1], sums[2], sums[3], sums[4] = gains, losses, rho, discount, state
