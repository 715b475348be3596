"""Workers prove themselves by playing trial runs, which the caller plays too."""

import contextlib
import functools
import random
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rlsim.experiment import comparison
from rlsim.storage.parts import Job, Part


class Unfit(Exception):
    """Why some workers cannot be used."""


class Proof:
    """The caller's side: its own plays of the trials."""

    def __init__(self, play: Callable[[Job], Part]) -> None:
        self.trials: list[Job] = []
        self.played: dict[Job, Part] = {}
        self._repeated: set[Job] = set()
        self._play, self._judge = play, comparison.Judge()

    def play_trials(self) -> None:
        """Twice, since what one run leaves behind for the next would start anew in each worker."""
        with _extra_plays():
            for job in self.trials:
                if job not in self.played:
                    self.played[job] = self._play(job)
                if job not in self._repeated:
                    self._judge.repeat(self.played[job], functools.partial(self._play, job))
                    self._repeated.add(job)

    def verify(self, evidence: Sequence[Part], tolerance: float) -> None:
        with _extra_plays():
            for job, part in zip(self.trials, evidence, strict=True):
                replay = functools.partial(self._play, job)
                if found := self._judge.changes(part, self.played[job], replay, tolerance):
                    table, column = min(each[:2] for each in found)
                    raise Unfit(f"a worker gets another {column!r} in the {table} of run {job[1]}")


@contextlib.contextmanager
def _extra_plays() -> Iterator[None]:
    """They leave the global generators as they were, so that a script's own seed still holds."""
    numpy_state, python_state = np.random.get_state(legacy=False), random.getstate()  # noqa: NPY002
    try:
        yield
    except comparison.Unrepeatable as error:
        raise Unfit(f"a run never repeats ({error})") from None
    finally:
        np.random.set_state(numpy_state)  # noqa: NPY002
        random.setstate(python_state)
