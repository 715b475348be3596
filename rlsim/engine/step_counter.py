"""Which run and step some plugins have reached, for the note on an error."""

from collections.abc import Sequence

import numpy as np

from rlsim.core.arrays import Ints, Mask

_NO_STOPS, _NO_RESTARTS = np.empty(0, int), np.empty(0, bool)


class StepCounter:
    def __init__(self, run: int) -> None:
        self.runs: Sequence[int] = [run]
        """Those of the span."""
        self._blamed: tuple[BaseException, int] | None = None
        self.set(0, 0)

    def set(
        self, run: int, step: int, stops: Ints = _NO_STOPS, restarts: Mask = _NO_RESTARTS
    ) -> None:
        """To the start of a block, which comes after so many runs and steps."""
        self._run, self._step, self._stops, self._restarts = run, step, stops, restarts
        self.passed = 0
        """How many steps the plugins have had since."""

    def blame(self, error: BaseException, culprit: str, steps: int | range = 0) -> int:
        """Note where an error came from, unless that is done. Return its first step in the block.

        `steps` are counted on from those that have passed.
        """
        if self._blamed and error is self._blamed[0]:
            return self._blamed[1]
        first, last = (steps, steps) if isinstance(steps, int) else (steps.start, steps.stop - 1)
        self._blamed = error, self.passed + first
        (run, step), (last_run, last_step) = self._after(first), self._after(last)
        if isinstance(steps, int):
            when = f"run {run}, step {step}"
        elif run == last_run:
            when = f"run {run}, steps {step} to {last_step}"
        else:
            when = f"runs {run} to {last_run}"
        error.add_note(f"in the plugin {culprit}, {when}")
        return self._blamed[1]

    def _after(self, steps: int) -> tuple[int, int]:
        place, ends = self.passed + steps, self._stops[self._restarts]
        if ended := int(ends.searchsorted(place)):
            return self.runs[self._run + ended], place - ends.item(ended - 1)
        return self.runs[self._run], self._step + place
