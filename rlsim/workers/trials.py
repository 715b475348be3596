"""Trial runs, which a worker and the caller both play, to check that they get the same results."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlsim.storage.parts import Job, Part
from rlsim.workers import comparison


class UnusablePool(Exception):
    """Why some workers cannot be used."""


class Trials:
    """The caller's side: its own plays of the trials."""

    def __init__(self, play: Callable[[Job], Part]) -> None:
        self.jobs: list[Job] = []
        self.played: dict[Job, Part] = {}
        self._repeated: set[Job] = set()
        self._play, self._comparer = play, comparison.Comparer()

    def play_twice(self) -> None:
        """The second shows any state that runs carry over, which each worker would start anew."""
        with _extra_plays():
            for job in self.jobs:
                if job not in self.played:
                    self.played[job] = self._play(job)
                if job not in self._repeated:
                    self._comparer.repeat(self.played[job], functools.partial(self._play, job))
                    self._repeated.add(job)

    def verify(self, trial_parts: Sequence[Part], tolerance: float) -> None:
        with _extra_plays():
            for job, part in zip(self.jobs, trial_parts, strict=True):
                replay = functools.partial(self._play, job)
                if found := self._comparer.changes(part, self.played[job], replay, tolerance):
                    table, column = min(each[:2] for each in found)
                    raise UnusablePool(
                        f"a worker gets another {column!r} in the {table} of run {job[1]}"
                    )


@contextlib.contextmanager
def _extra_plays() -> Iterator[None]:
    """They leave the global generators as they were, so that a script's own seed still holds."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        yield
    except comparison.Unrepeatable as error:
        raise UnusablePool(f"a run never repeats ({error})") from None
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
