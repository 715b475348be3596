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
_WORTH_SETTING_UP = 20
"""But a task's runs should take this many times as long as their set-up."""
_MOST_PIECES = 32
"""A task's tables are one piece at most or, to be worth its set-up, up to so many."""


class Pace:
    """It starts with one run to a task, and learns from the time that each task takes."""

    def __init__(self, bytes_of_a_run: Callable[[int], int]) -> None:
        """That function tells about how large a run's tables are, on each source."""
        self._expected_bytes, self._bytes = bytes_of_a_run, dict[int, float]()
        self.seconds_a_run, self._set_ups = _TASK_SECONDS, collections.deque[float](maxlen=3)

    def note(self, reply: Reply) -> None:
        n_runs = len(reply.jobs)
        self._set_ups.append(reply.set_up)
        self._bytes[reply.jobs[0][0]] = reply.parts.n_bytes / n_runs
        self.seconds_a_run = max((reply.seconds - reply.set_up) / n_runs, 1e-7)

    def take(self, waiting: collections.deque[Job], workers: int, started: int = 0) -> list[Job]:
        """The next task, all on one source, after so many that these workers have `started`.

        The last ones shrink, so that the workers end together. Where a set-up costs too much for
        that, each worker gets as many tasks.
        """
        left = len(waiting)
        usual = min(_TASK_SECONDS / self.seconds_a_run, left / (2 * workers - 1))
        tasks = max(left // max(self._worth_setting_up, 1), math.ceil(left / self._room(waiting)))
        tasks += -(started + tasks) % workers
        return self.take_up_to(waiting, max(math.floor(usual), math.ceil(left / tasks)))

    def take_up_to(self, waiting: collections.deque[Job], most: int) -> list[Job]:
        """On one source, and no more than memory should hold. `waiting` is in order."""
        most = min(most, len(waiting), self._room(waiting))
        count = bisect.bisect(waiting, (waiting[0][0] + 1,), hi=most)
        return [waiting.popleft() for _ in range(count)]

    def _room(self, waiting: collections.deque[Job]) -> int:
        """For runs in the next task."""
        source = waiting[0][0]
        to_a_piece = parts.PIECE_BYTES / (self._bytes.get(source) or self._expected_bytes(source))
        room = min(max(to_a_piece, 2 * self._worth_setting_up), _MOST_PIECES * to_a_piece)
        return max(int(room), 1)

    @property
    def _worth_setting_up(self) -> int:
        """In runs. A set-up that was held up by something else must not swell the next task."""
        return int(_WORTH_SETTING_UP * min(self._set_ups, default=0.0) / self.seconds_a_run)
