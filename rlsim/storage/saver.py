"""Saves parts in a thread of its own, so that neither a slow run nor Ctrl-C can hold that up."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable

from rlsim.core.signals import ctrl_c_deferred
from rlsim.storage import parts
from rlsim.storage.lessons import SavedPart

_PAUSE_SECONDS = 0.25
"""Between saves. The runs that finish meanwhile are saved together."""
_NAP_SECONDS = 0.002


class Saver:
    """It shares only a `SimpleQueue` with its caller, which no interrupt can leave locked."""

    def __init__(self, save: Callable[[list[SavedPart]], None]) -> None:
        self._save = save
        self._waiting: queue.SimpleQueue[SavedPart] = queue.SimpleQueue()
        self._calls: queue.SimpleQueue[bool] = queue.SimpleQueue()
        """Each ends the pause, and says whether to close."""
        self._added_bytes = self._taken_bytes = 0
        """Each thread writes only one of them."""
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        with ctrl_c_deferred():
            self._thread.start()

    def add(self, saved: SavedPart) -> None:
        """If much is waiting, so does the caller, or a slow disk would fill the memory."""
        self._raise_failure()
        self._waiting.put(saved)
        self._added_bytes += saved.part.n_bytes
        if self._is_behind:
            self._calls.put(False)
        while self._is_behind and self._thread.is_alive():
            time.sleep(_NAP_SECONDS)

    def close(self) -> None:
        """Wait until all that was added is on disk."""
        with ctrl_c_deferred():
            self._calls.put(True)
            self._thread.join()
        self._raise_failure()

    @property
    def _is_behind(self) -> bool:
        return 2 * (self._added_bytes - self._taken_bytes) > parts.PIECE_BYTES

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _work(self) -> None:
        is_closing = False
        try:
            while not is_closing:
                with contextlib.suppress(queue.Empty):
                    is_closing = self._calls.get(timeout=_PAUSE_SECONDS)
                self._save(self._take())
        except Exception as error:
            self._failure = error

    def _take(self) -> list[SavedPart]:
        taken = [self._waiting.get() for _ in range(self._waiting.qsize())]
        self._taken_bytes += sum(saved.part.n_bytes for saved in taken)
        return taken
