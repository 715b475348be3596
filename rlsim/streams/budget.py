"""How long a run lasts, and where its checkpoints fall."""

import math
from typing import Literal, Self

import attrs

from rlsim.core.errors import InputError
from rlsim.core.problem import Problem

MOST_CHECKPOINTS = 1000
_SPANNING_EPISODES = 100
"""Fewer, for control that is counted in steps: one that spans no episode's end has no return."""
LONGEST_MEAN_EPISODE = 1e10
"""The most steps that an episode may last on average, in a run that is counted in episodes."""
_LONG_EPISODE, _LONGEST_RUN = 1e4, 1e12
_REMEDY = "give steps in place of episodes, or give the source a time_limit"


@attrs.frozen
class Budget:
    """A run lasts `total` units, with a checkpoint after every `every` and at the end."""

    unit: Literal["episode", "step"]
    total: int
    every: int
    whole_stream: bool = False
    """The run ends when the recorded data does, which is near `total` if it is resampled."""

    @classmethod
    def settle(
        cls, problem: Problem, episodes: int | None, steps: int | None, every: int | None
    ) -> Self:
        """The budget that the user asked for, refused if the problem cannot supply it."""
        if episodes is not None and steps is not None:
            raise InputError("give episodes or steps, not both")
        unit: Literal["episode", "step"] = "episode" if steps is None else "step"
        asked = episodes if steps is None else steps
        recorded = None if problem.size is None else problem.size[unit == "step"]
        total = asked or recorded
        if total is None:
            raise InputError("say how long each run lasts: give episodes or steps")
        if recorded is not None and total > recorded:
            raise InputError(f"{unit}s={total} is more than the {recorded} that were recorded")
        if asked is not None and problem.resampled:
            raise InputError(f"resampled data is replayed whole; leave out {unit}s")
        if unit == "episode":
            _refuse_unending(problem, total)
        usual = default_every(total, is_spanning=problem.is_control and unit == "step")
        return cls(unit, total, every or usual, asked is None)

    @property
    def n_checkpoints(self) -> int:
        return math.ceil(self.total / self.every)


def default_every(total: int, *, is_spanning: bool) -> int:
    return math.ceil(total / (_SPANNING_EPISODES if is_spanning else MOST_CHECKPOINTS))


def _refuse_unending(problem: Problem, episodes: int) -> None:
    if problem.continuing:
        how = "never ends" if problem.is_control else "may never end under this policy"
        raise InputError(f"an episode of this source {how}; {_REMEDY}")
    length = problem.episode_length() if problem.episode_length else 0.0
    # A rare trap adds little to the mean, but enough episodes will fall into it.
    if length > LONGEST_MEAN_EPISODE or (
        length > _LONG_EPISODE and episodes * length > _LONGEST_RUN
    ):
        steps = f"about {episodes * length:.2g}" if math.isfinite(length) else "too many"
        raise InputError(
            f"episodes={episodes} would take {steps} steps under this policy; {_REMEDY}"
        )
