"""What a source is asked for, and what it answers."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

import attrs
import numpy as np

from rlsim.arrays import Array, Floats, Mask
from rlsim.errors import InputError
from rlsim.states import States
from rlsim.transitions import Transitions

if TYPE_CHECKING:
    from rlsim.mdp.model import Model


@attrs.frozen(kw_only=True, eq=False)
class Task:
    """The discount and the policies of an experiment, as the user gave them."""

    gamma: float
    policy: Any = None
    behaviour: Any = None

    def refuse_policies(self, source: str) -> None:
        """For sources that choose their own actions."""
        if self.policy is not None or self.behaviour is not None:
            raise InputError(
                f"{source} chooses its own actions, so it takes no policy or behaviour"
            )


@attrs.frozen(kw_only=True, eq=False)
class Problem:
    """A source under fixed policies: how to draw its stream, and all that is known about it."""

    stream: Callable[[np.random.Generator], Iterable[Transitions]]
    """Draws one run's batches, for as long as they are asked for."""
    gamma: float
    states: States = attrs.field(factory=States)
    """Empty where the labels are found only as each run unfolds."""
    terminal: Mask = attrs.field()
    reachable: Mask = attrs.field()
    """The non-terminal states that the stream can reach. Errors are measured over these."""
    start: Mask = attrs.field()
    """The states in which an episode can start."""
    true_values: Floats | None = None
    model: Model | None = None

    actions: Array | None = None
    """The actions' labels."""
    policy: Floats | None = None
    """The policy being evaluated, shaped [state, action]."""
    behaviour: Floats | None = attrs.field()
    """The policy that draws the actions."""
    off_policy: bool = False

    continuing: bool = False
    """An episode may never end."""
    episode_length: Callable[[], float] | None = None
    """Computes the mean number of steps in an episode, where a model can tell."""
    time_limit: int | None = None
    """Episodes are cut at this length."""
    irregular_cuts: bool = False
    """Episodes may be cut at lengths that nobody can tell in advance."""

    size: tuple[int, int] | None = None
    """For recorded data, its number of episodes and of steps."""
    resampled: bool = False
    """Each run is a bootstrap sample of the recorded data, not a replay of it."""
    data: tuple[Any, ...] = ()
    """What the stream is made from. A saved experiment resumes only if this is unchanged."""
    releases_gil: bool = False
    """The stream is drawn by compiled code, so threads can share the work."""

    @terminal.default
    def _none_terminal(self) -> Mask:
        return np.zeros(len(self.states), bool)

    @reachable.default
    def _all_reachable(self) -> Mask:
        return ~self.terminal

    @start.default
    def _start_anywhere(self) -> Mask:
        return self.reachable

    @behaviour.default
    def _on_policy(self) -> Floats | None:
        return self.policy


def checked_gamma(gamma: object) -> float:
    if isinstance(gamma, bool) or not (isinstance(gamma, numbers.Real) and 0 <= float(gamma) <= 1):
        raise InputError(f"gamma must be a number from 0 to 1, not {gamma!r}")
    return float(gamma)
