"""Some plugins with their hooks bound, ready to be told of events."""

import traceback
from collections.abc import Callable, Collection, Coroutine, Generator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks, marks
from rlsim.engine.step_counter import StepCounter
from rlsim.events import Episode
from rlsim.streams.acting import IllegalAction


class Episodes:
    """Puts whole episodes together from the batches that they are spread over."""

    def __init__(self) -> None:
        self._earlier: list[Transitions] = []
        self._begin = 0

    def ended_by(self, batch: Transitions, end: int) -> Episode:
        """The one whose last step is the `end`th of this batch."""
        steps, self._begin = batch[self._begin : end], end
        if self._earlier:
            steps, self._earlier = Transitions.join([*self._earlier, steps]), []
        terminated = steps.terminated.item(-1)
        return Episode(steps, terminated, not terminated)

    def keep_unfinished(self, batch: Transitions) -> None:
        """Keep what follows the batch's last end, for the batches to come."""
        if self._begin < len(batch):
            self._earlier.append(batch[self._begin :] if self._begin else batch)
        self._begin = 0


class Audience:
    """`subscribed` says which of their hooks to use. By default it is all that they have."""

    def __init__(
        self,
        plugins: Sequence[object],
        labels: Sequence[str],
        counter: StepCounter,
        subscribed: hooks.Subscriptions | None = None,
    ) -> None:
        self._plugins, self._labels, self.counter = plugins, labels, counter
        self.subscribed = subscribed or hooks.subscriptions(map(type, plugins))
        self._bound: dict[str, list[hooks.Bound]] = {}
        self.on_transition = self._calls("on_transition")
        self.on_episode_end = self._calls("on_episode_end")
        self.on_transitions = self._calls("on_transitions")
        reads_episodes = any(each.takes_event for each in self.subscribed["on_episode_end"])
        self.episodes = Episodes() if reads_episodes else None

    def __len__(self) -> int:
        return len(self._plugins)

    @property
    def members(self) -> list[tuple[object, str]]:
        """Each plugin, with its label."""
        return list(zip(self._plugins, self._labels, strict=True))

    def without(self, compiled: Mapping[int, Collection[str]]) -> "Audience":
        """The same plugins, less some hooks of those at these positions."""
        subscribed = {
            hook: [each for each in methods if hook not in compiled.get(each.position, ())]
            for hook, methods in self.subscribed.items()
        }
        return Audience(self._plugins, self._labels, self.counter, subscribed)

    def call(
        self,
        hook: str,
        event: object,
        *,
        steps: int | range = 0,
        enclosed: Sequence[Any] = (),
        in_place: Mapping[int, Callable[..., Any]] = {},
    ) -> list[tuple[int | None, Any]]:
        """Call a hook, and return each result that is not None with its plugin's position.

        Under a wrapper the position is None, and the `enclosed` results pass through it too.
        `in_place` has what to call for the plugins at some positions.
        """
        results: list[tuple[int | None, Any]] = []
        try:
            for position, call in self._bind(hook):
                if position is None:
                    results.extend((None, each) for each in call(event, *enclosed))
                elif (result := in_place.get(position, call)(event)) is not None:
                    results.append((position, result))
            if hook in ("on_run_start", "on_run_end"):
                marks.refuse_assigned(self._plugins)
            if hook in ("on_run_start", "on_episode_end"):
                self.check_returned([result for _, result in results], hook)
        except Exception as error:
            self.blame(error, steps)
            raise
        return results

    def choose_action(self, state: int) -> int:
        try:
            ((_, choose),) = self._bind("choose_action")
            action = choose(state)
            if isinstance(action, bool) or not isinstance(action, int | np.integer):
                raise IllegalAction(f"{action!r:.60}")
        except Exception as error:
            self.blame(error, 1)
            raise
        return int(action)

    def blame(self, error: Exception, steps: int | range) -> None:
        """Add a note that names the innermost of these plugins in the traceback."""
        labels = dict(zip(map(id, self._plugins), self._labels, strict=True))
        culprit = " or ".join(self._labels)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            culprit = labels.get(id(frame.f_locals.get("self")), culprit)
        self.counter.blame(error, culprit, steps)

    def check_returned(self, result: object, hook: str) -> None:
        """A hook may return a number to a subclass that calls it, but nobody would get columns."""
        if result is None or isinstance(result, float):
            return
        if isinstance(result, list):  # pluggy's, of every plugin
            for each in result:
                self.check_returned(each, hook)
        elif isinstance(result, Mapping | pd.DataFrame):
            raise InputError(
                f"{hook} returns columns, which would be lost: keep them on self, "
                "and return them from on_checkpoint or on_run_end"
            )
        elif isinstance(result, Generator | Coroutine):
            raise InputError(f"the body of {hook} never runs: write it without yield or async")

    def _calls(self, hook: str) -> list[Callable[..., Any]]:
        return [call for _, call in self._bind(hook)] if self.subscribed[hook] else []

    def _bind(self, hook: str) -> list[hooks.Bound]:
        if hook not in self._bound:
            self._bound[hook] = hooks.bind(self._plugins, hook, self.subscribed[hook])
        return self._bound[hook]
