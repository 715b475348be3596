"""A fixed set of episodes, and the base class of sources that replay one."""

import functools
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np

from rlsim.arrays import Array, Floats, Ints, Table
from rlsim.errors import InputError
from rlsim.plugin import Source
from rlsim.problem import Problem, Task
from rlsim.states import States
from rlsim.transitions import Transitions

_BATCH = 16384


@attrs.frozen(slots=False, kw_only=True, eq=False)
class Recording:
    """Episodes end to end. Each one's last step has `terminated` or `truncated` set."""

    columns: Table
    """The arguments of `Transitions.of`, with both flags among them."""
    states: States
    groups: Ints
    """For each episode, the group, such as a game, that is resampled or held out as one."""
    ranks: Ints
    """For each episode, its place in an order that does not depend on the order of the rows."""
    actions: Array | None = None
    policy: Floats | None = None
    """The policy being evaluated, from which `predict="q"` draws the action after a cut."""

    @functools.cached_property
    def bounds(self) -> Ints:
        """Episode i is the steps from `bounds[i]` up to `bounds[i + 1]`."""
        return np.append(
            0, np.flatnonzero(self.columns["terminated"] | self.columns["truncated"]) + 1
        )

    @property
    def cut(self) -> Array:
        """For each episode, whether it was cut."""
        return ~self.columns["terminated"][self.bounds[1:] - 1]

    def select(self, episodes: Ints) -> Self:
        """These episodes, in this order."""
        steps = _spans(self.bounds, episodes)
        columns = {name: column[steps] for name, column in self.columns.items()}
        return attrs.evolve(
            self, columns=columns, groups=self.groups[episodes], ranks=self.ranks[episodes]
        )

    def problem(self, gamma: float, *, resample: bool = False) -> Problem:
        if resample and len(np.unique(self.groups)) < 2:
            raise InputError("resampling needs at least two episodes, or two groups")
        state, n = self.columns["state"], len(self.states)
        return Problem(
            stream=self._resampled if resample else self._replayed,
            gamma=gamma,
            states=self.states,
            reachable=np.bincount(state, minlength=n) > 0,
            start=np.bincount(state[self.bounds[:-1]], minlength=n) > 0,
            actions=self.actions,
            policy=self.policy,
            off_policy="rho" in self.columns and bool((self.columns["rho"] != 1).any()),
            irregular_cuts=bool(self.cut.any()),
            size=(len(self.groups), len(state)),
            resampled=resample,
            data=(self.columns, self.states, self.groups),
        )

    def _replayed(self, rng: np.random.Generator) -> Iterator[Transitions]:
        for begin in range(0, self.bounds[-1], _BATCH):
            yield self._batch(slice(begin, begin + _BATCH))

    def _resampled(self, rng: np.random.Generator) -> Iterator[Transitions]:
        members, bounds = self._by_group
        drawn = rng.integers(len(bounds) - 1, size=len(bounds) - 1)
        steps = _spans(self.bounds, members[_spans(bounds, drawn)])
        for begin in range(0, len(steps), _BATCH):
            yield self._batch(steps[begin : begin + _BATCH])

    def _batch(self, steps: Any) -> Transitions:
        return Transitions.of(**{name: column[steps] for name, column in self.columns.items()})

    @functools.cached_property
    def _by_group(self) -> tuple[Ints, Ints]:
        """The episodes sorted by group, and where each group's begin."""
        sizes = np.unique(self.groups, return_counts=True)[1]
        return np.argsort(self.groups, kind="stable"), np.append(0, sizes.cumsum())


@attrs.define(slots=False, kw_only=True)
class RecordedSource(Source):
    """A source that only has to define `recording`."""

    resample: bool = False
    """Make each run a bootstrap sample of whole groups, so that runs give honest intervals."""

    def recording(self, task: Task) -> Recording:
        raise NotImplementedError(f"{type(self).__name__} must define recording(self, task)")

    def problem(self, task: Task) -> Problem:
        return self.recording(task).problem(task.gamma, resample=self.resample)


def _spans(bounds: Ints, chosen: Ints) -> Ints:
    """The positions covered by the chosen spans, end to end."""
    lengths = bounds[chosen + 1] - bounds[chosen]
    offsets = bounds[chosen] - (lengths.cumsum() - lengths)
    positions: Ints = np.arange(lengths.sum()) + offsets.repeat(lengths)
    return positions
