"""How many runs to hand out at once."""

import bisect
import collections
import math

from rlsim.storage.parts import Job

_TASK_SECONDS = 0.1
"""Short runs travel together, in tasks of about this length."""
_WORTH_SETTING_UP = 10
"""But a task's runs should take this many times as long as their set-up."""


class Pace:
    """It starts with one run to a task, and learns from the time that each task takes."""

    def __init__(self) -> None:
        self.seconds_a_run, self._set_up = _TASK_SECONDS, 0.0

    def note(self, n_runs: int, seconds: float, set_up: float) -> None:
        self.seconds_a_run, self._set_up = max((seconds - set_up) / n_runs, 1e-7), set_up

    def take(self, waiting: collections.deque[Job], workers: int) -> list[Job]:
        """The next task, all on one source. The last ones shrink, so workers end together."""
        usual = min(_TASK_SECONDS / self.seconds_a_run, len(waiting) / (2 * workers - 1))
        least = min(_WORTH_SETTING_UP * self._set_up / self.seconds_a_run, len(waiting) / workers)
        return on_one_source(waiting, max(math.floor(usual), math.floor(least), 1))


def on_one_source(waiting: collections.deque[Job], most: int) -> list[Job]:
    """`waiting` is in order."""
    count = bisect.bisect(waiting, (waiting[0][0] + 1,), hi=min(most, len(waiting)))
    return [waiting.popleft() for _ in range(count)]
