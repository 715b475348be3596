"""How many runs to hand out at once."""

import bisect
import collections
import math
from collections.abc import Callable

from rlsim.storage import parts
from rlsim.storage.parts import Job
from rlsim.workers.pools import Reply

_TASK_SECONDS = 0.1
"""Short runs travel together, in tasks of about this length."""
_WORTH_SETTING_UP = 10
"""But a task's runs should take this many times as long as their set-up."""
_MOST_PIECES = 16
"""A task's tables are one piece at most or, to be worth its set-up, up to so many."""


class Pace:
    """It starts with one run to a task, and learns from the time that each task takes."""

    def __init__(self, bytes_of_a_run: Callable[[int], int]) -> None:
        """That function tells about how large a run's tables are, on each source."""
        self._expected_bytes, self._bytes = bytes_of_a_run, dict[int, float]()
        self.seconds_a_run, self._set_up = _TASK_SECONDS, 0.0

    def note(self, reply: Reply) -> None:
        n_runs, self._set_up = len(reply.jobs), reply.set_up
        self._bytes[reply.jobs[0][0]] = reply.parts.n_bytes / n_runs
        self.seconds_a_run = max((reply.seconds - reply.set_up) / n_runs, 1e-7)

    def take(self, waiting: collections.deque[Job], workers: int) -> list[Job]:
        """The next task, all on one source. The last ones shrink, so workers end together."""
        usual = min(_TASK_SECONDS / self.seconds_a_run, len(waiting) / (2 * workers - 1))
        return self.take_up_to(
            waiting, math.floor(max(usual, min(self._worth_setting_up, len(waiting) / workers)))
        )

    def take_up_to(self, waiting: collections.deque[Job], most: int) -> list[Job]:
        """On one source, and no more than memory should hold. `waiting` is in order."""
        source = waiting[0][0]
        to_a_piece = parts.PIECE_BYTES / (self._bytes.get(source) or self._expected_bytes(source))
        room = min(max(to_a_piece, self._worth_setting_up), _MOST_PIECES * to_a_piece)
        most = max(min(most, len(waiting), int(room)), 1)
        return [waiting.popleft() for _ in range(bisect.bisect(waiting, (source + 1,), hi=most))]

    @property
    def _worth_setting_up(self) -> float:
        """In runs."""
        return _WORTH_SETTING_UP * self._set_up / self.seconds_a_run
