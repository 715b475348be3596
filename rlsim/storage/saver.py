"""Saves parts in a thread of its own, so that neither a slow run nor Ctrl-C can hold that up."""

import contextlib
import queue
import threading
from collections.abc import Callable

from rlsim.core.signals import ctrl_c_deferred
from rlsim.storage.lessons import SavedPart

_PAUSE_SECONDS = 0.25
"""Between saves. The runs that finish meanwhile are saved together."""


class Saver:
    """It shares only a `SimpleQueue` with its caller, which no interrupt can leave locked."""

    def __init__(self, save: Callable[[list[SavedPart]], None]) -> None:
        self._save = save
        self._waiting: queue.SimpleQueue[SavedPart] = queue.SimpleQueue()
        self._closing: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._work, daemon=True)
        with ctrl_c_deferred():
            self._thread.start()

    def add(self, saved: SavedPart) -> None:
        self._raise_failure()
        self._waiting.put(saved)

    def close(self) -> None:
        """Wait until all that was added is on disk."""
        with ctrl_c_deferred():
            self._closing.put(None)
            self._thread.join()
        self._raise_failure()

    def _raise_failure(self) -> None:
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def _work(self) -> None:
        is_closing = False
        try:
            while not is_closing:
                with contextlib.suppress(queue.Empty):
                    self._closing.get(timeout=_PAUSE_SECONDS)
                    is_closing = True
                self._save([self._waiting.get() for _ in range(self._waiting.qsize())])
        except Exception as error:
            self._failure = error
