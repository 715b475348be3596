"""A metric's numbers at the checkpoints of a span, written in place as the blocks come."""

import numpy as np

from rlsim.core.arrays import Array


class MetricColumn:
    """It is blank at the checkpoints that it is not given, and grows beyond the `expected` ones."""

    def __init__(self, expected: int) -> None:
        self._rows: Array = np.empty((expected, 1), bool)
        self.end = 0

    def put(self, first: int, column: Array) -> None:
        """`column` is shaped [checkpoint] or [checkpoint, learner], and none comes twice."""
        if first > self.end:
            self.put(self.end, np.full(first - self.end, np.nan))
        rows, end = self._rows, first + len(column)
        column = column[:, None] if column.ndim == 1 else column
        dtype = np.promote_types(rows.dtype, column.dtype)
        if end > len(rows) or column.shape[1] > rows.shape[1] or dtype != rows.dtype:
            length = 2 * end if end > len(rows) else len(rows)
            self._rows = np.empty((length, max(column.shape[1], rows.shape[1])), dtype)
            self._rows[:first] = rows[:first]
        self._rows[first:end], self.end = column, end

    def up_to(self, count: int) -> Array:
        """Shaped [checkpoint, learner], or [checkpoint, 1] if the learners all have the same."""
        if count > self.end:
            self.put(self.end, np.full(count - self.end, np.nan))
        return self._rows[:count]
