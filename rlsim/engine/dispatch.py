"""Delivers events to some plugins, and says which one failed if any does."""

import traceback
from collections.abc import Coroutine, Generator, Mapping, Sequence
from typing import Any

import pandas as pd

from rlsim.core.errors import InputError
from rlsim.core.transitions import Transition, Transitions
from rlsim.engine import hooks, marks
from rlsim.events import Episode


class Dispatcher:
    """One run's learners, or its recorders."""

    def __init__(self, plugins: Sequence[object], labels: Sequence[str], run_index: int) -> None:
        self.plugins, self.labels, self._run_index = plugins, labels, run_index
        self.subscribed = hooks.subscriptions(map(type, plugins))
        self._bound: dict[str, list[hooks.Bound]] = {}
        self.on_transition = [call for _, call in self._bind("on_transition")]
        self.on_episode_end = [call for _, call in self._bind("on_episode_end")]
        self.on_transitions = [call for _, call in self._bind("on_transitions")]
        self._keeps_episodes = any(each.takes_event for each in self.subscribed["on_episode_end"])
        self._open_episode: list[Transitions] = []
        self.step = 0
        """How many steps the plugins have had."""

    def call(self, hook: str, event: object) -> list[tuple[int | None, Any]]:
        """Call a hook, and return each result that is not None with its plugin's position."""
        results: list[tuple[int | None, Any]] = []
        try:
            for position, call in self._bind(hook):
                result = call(event)
                if position is None:
                    results.extend((None, each) for each in result)
                elif result is not None:
                    results.append((position, result))
            if hook in ("on_run_start", "on_run_end"):
                marks.refuse_assigned(self.plugins)
            if hook == "on_run_start":
                refuse_lost([result for _, result in results], hook)
        except Exception as error:
            self._blame(error, f"step {self.step}")
            raise
        return results

    def feed(self, batch: Transitions) -> None:
        """Deliver consecutive steps by whichever hooks each plugin uses."""
        try:
            for call in self.on_transitions:
                if (result := call(batch)) is not None:
                    refuse_lost(result, "on_transitions")
        except Exception as error:
            self._blame(error, f"steps {self.step + 1} to {self.step + len(batch)}")
            raise
        if self.on_transition or self.on_episode_end:
            self._walk(batch)
        self.step += len(batch)

    def feed_one(self, transition: Transition) -> None:
        """Deliver one step, without making a batch of it unless a plugin needs one."""
        if self.on_transitions or self._keeps_episodes:
            self.feed(Transitions.listed([transition]))
            return
        self.step += 1
        try:
            for call in self.on_transition:
                if (result := call(transition)) is not None:
                    refuse_lost(result, "on_transition")
            if transition.terminated or transition.truncated:
                for call in self.on_episode_end:
                    refuse_lost(call(None), "on_episode_end")
        except Exception as error:
            self._blame(error, f"step {self.step}")
            raise

    def _bind(self, hook: str) -> list[hooks.Bound]:
        if not self.subscribed[hook]:
            return []
        if hook not in self._bound:
            self._bound[hook] = hooks.bind(self.plugins, hook, self.subscribed[hook])
        return self._bound[hook]

    def _walk(self, batch: Transitions) -> None:
        on_transition, on_episode_end = self.on_transition, self.on_episode_end
        begin = end = 0
        try:
            for end, transition in enumerate(batch, 1):
                for call in on_transition:
                    if (result := call(transition)) is not None:
                        refuse_lost(result, "on_transition")
                if on_episode_end and (transition.terminated or transition.truncated):
                    episode = self._close(batch[begin:end], transition)
                    begin = end
                    for call in on_episode_end:
                        refuse_lost(call(episode), "on_episode_end")
        except Exception as error:
            self._blame(error, f"step {self.step + end}")
            raise
        if self._keeps_episodes and begin < end:
            self._open_episode.append(batch[begin:])

    def _close(self, steps: Transitions, last: Transition) -> Episode:
        if self._open_episode:
            steps = Transitions.join([*self._open_episode, steps])
            self._open_episode = []
        return Episode(steps, last.terminated, last.truncated)

    def _blame(self, error: Exception, when: str) -> None:
        """Add a note that names the innermost of these plugins in the traceback."""
        labels = {
            id(plugin): label for plugin, label in zip(self.plugins, self.labels, strict=True)
        }
        culprit = " or ".join(self.labels)
        for frame, _ in traceback.walk_tb(error.__traceback__):
            culprit = labels.get(id(frame.f_locals.get("self")), culprit)
        blame(error, culprit, self._run_index, when)


def blame(error: Exception, culprit: str, run_index: int, when: str) -> None:
    culprit, when = vars(error).pop("_rlsim_culprit", (culprit, when))
    error.add_note(f"in the plugin {culprit}, run {run_index}, {when}")


def name_culprit(error: BaseException, label: str, step: int) -> None:
    """For a group that knows better than `blame` which setting failed, and when."""
    vars(error)["_rlsim_culprit"] = label, f"step {step}"


def refuse_lost(result: object, hook: str) -> None:
    """A hook may return a number to a subclass that calls it, but nobody would get its columns."""
    if result is None or isinstance(result, float):
        return
    if isinstance(result, list):  # pluggy's, of every plugin
        for each in result:
            refuse_lost(each, hook)
    elif isinstance(result, Mapping | pd.DataFrame):
        raise InputError(
            f"{hook} returns columns, which would be lost: keep them on self, "
            "and return them from on_checkpoint or on_run_end"
        )
    elif isinstance(result, Generator | Coroutine):
        raise InputError(f"the body of {hook} never runs: write it without yield or async")
