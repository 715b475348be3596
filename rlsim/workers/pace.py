"""How many runs to hand out at once."""

import bisect
import collections
import math
from collections.abc import Callable

from rlsim.storage import parts
from rlsim.storage.parts import Job, Part

_TASK_SECONDS = 0.1
"""Short runs travel together, in tasks of about this length."""
_WORTH_SETTING_UP = 10
"""But a task's runs should take this many times as long as their set-up."""


class Pace:
    """It starts with one run to a task, and learns from the time that each task takes."""

    def __init__(self, bytes_of_a_run: Callable[[int], int]) -> None:
        """That function tells about how large a run's tables are, on each source."""
        self._expected_bytes, self._bytes = bytes_of_a_run, dict[int, float]()
        self.seconds_a_run, self._set_up = _TASK_SECONDS, 0.0

    def note(self, part: Part, seconds: float, set_up: float) -> None:
        n_runs = len(part.jobs)
        self._bytes[part.jobs[0][0]] = part.n_bytes / n_runs
        self.seconds_a_run, self._set_up = max((seconds - set_up) / n_runs, 1e-7), set_up

    def take(self, waiting: collections.deque[Job], workers: int) -> list[Job]:
        """The next task, all on one source. The last ones shrink, so workers end together."""
        usual = min(_TASK_SECONDS / self.seconds_a_run, len(waiting) / (2 * workers - 1))
        least = min(_WORTH_SETTING_UP * self._set_up / self.seconds_a_run, len(waiting) / workers)
        return self.take_up_to(waiting, math.floor(max(usual, least)))

    def take_up_to(self, waiting: collections.deque[Job], most: int) -> list[Job]:
        """On one source, and no more than make a piece. `waiting` is in order."""
        source = waiting[0][0]
        size = self._bytes.get(source) or self._expected_bytes(source)
        most = max(min(most, len(waiting), int(parts.PIECE_BYTES / size)), 1)
        return [waiting.popleft() for _ in range(bisect.bisect(waiting, (source + 1,), hi=most))]
