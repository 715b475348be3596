"""Lets long work in compiled rules be stopped: by Ctrl-C, or from another thread."""

import threading

import numpy as np

from rlsim.core.arrays import Ints

_NEVER = np.zeros(1, np.int64)
_own = threading.local()


class Stop:
    """Once it is set, the rules in the threads that obey it raise KeyboardInterrupt."""

    def __init__(self) -> None:
        self._word = np.zeros(1, np.int64)

    def set(self) -> None:
        self._word[0] = 1

    def is_set(self) -> bool:
        return bool(self._word[0])

    def watch_in_this_thread(self) -> None:
        """In this thread, from now on."""
        _own.word = self._word


def stop_word() -> Ints:
    """What compiled code in this thread watches."""
    return getattr(_own, "word", _NEVER)
