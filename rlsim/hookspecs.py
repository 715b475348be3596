"""Hooks are how a learner or a recorder hears what happens in a run.

To subscribe, write a method with the hook's name and mark it. It may leave out the argument::

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.total += transition.reward

Events are read-only, and learners hear each event before recorders do. Only the checkpoint hooks
and `on_run_end` may return columns. The name of a column or a table must not be taken already, and
a column's must not start with `_`.

A hook may be a plain, static or class method, and may have a decorator that uses `functools.wraps`.
rlsim refuses a hook that could never be called, such as a misspelt or unmarked one, and names the
fix. An unknown hook is ignored if its mark has `optionalhook=True`. To turn off an inherited hook,
set it to `None` in the class.
"""

from collections.abc import Mapping
from typing import Any

import pluggy

from rlsim.core.transitions import Transition, Transitions
from rlsim.events import Checkpoint, Checkpoints, Episode, Run

hookspec = pluggy.HookspecMarker("rlsim")
hookimpl = pluggy.HookimplMarker("rlsim")
"""Marks a method as a hook, as in `@rlsim.hookimpl`. It is pluggy's marker, with its options."""


@hookspec
def on_run_start(run: Run) -> None:
    """Fires before a run's first step. Set up the plugin here.

    A learner already has `self.values`, `self.gamma` and `self.rng`.

    Each run gets new learners and recorders, unless sharing them could change nothing. An instance
    that you pass to `rlsim.run` is copied with all its attributes, and its converters and
    `__attrs_post_init__` do not run again. So make locks, open files and random generators here.
    """


@hookspec(firstresult=True)
def choose_action(state: int) -> int:
    """For a controller: fires before each step, and returns the index of the action to take.

    The state must have that action. `rlsim.Controller`'s own is ε-greedy.
    """
    raise NotImplementedError


@hookspec
def on_transition(transition: Transition) -> None:
    """Fires at each step.

    A recorder on this hook or on `on_episode_end` slows the run unless it is compiled, since the
    learners must stop for it. It finds in `run.values` the tables after this step and, at an
    episode's last step, after the episode's end.
    """


@hookspec
def on_episode_end(episode: Episode) -> None:
    """Fires after an episode's last step, whether it terminated or was cut.

    The end of a run that is counted in steps cuts the open episode. Leave out `episode` if you do
    not read it, so that rlsim need not keep a copy of the steps.
    """


@hookspec
def on_transitions(batch: Transitions) -> None:
    """Fires for each batch of consecutive steps, for code that works on whole arrays.

    A batch has any length from one up, and runs across episode ends but never across a checkpoint.
    A learner that uses this hook cannot also use `on_transition` or `on_episode_end`.
    """


@hookspec
def on_checkpoint(checkpoint: Checkpoint) -> Mapping[str, Any] | None:
    """Fires at each checkpoint, to report numbers. A run always ends with a checkpoint.

    A recorder returns `{column: a number, or one for each learner}` for `result.metrics`.

    A learner takes no argument, since it must not see the truth or other learners. It returns
    `{column: a number}` for `result.metrics`, or `{column: one for each state}` for
    `result.values`.
    """


@hookspec
def on_checkpoints(checkpoints: Checkpoints) -> Mapping[str, Any] | None:
    """Lets a recorder measure many checkpoints in one call, which is faster.

    It fires for each batch, after the learners have taken all of it. It returns the columns of
    `on_checkpoint`, each with a first axis over the batch's checkpoints.

    If the class that defines this hook also has `on_transitions` or `on_checkpoint`, this hook
    replaces them. They are then used only in a subclass, beside a per-step hook of that recorder,
    or under a pluggy wrapper. The results are the same to the bit, unless your code makes NumPy add
    in another order. A wrapper of `on_checkpoint` sees every recorder's columns, from either hook.
    """


@hookspec
def on_run_end(run: Run) -> Mapping[str, Mapping[str, Any]] | None:
    """Fires after the last checkpoint, to return any tables for `result.tables`.

    Return `{name: {column: values}}` or `{name: DataFrame}`. Each table gains the column `run`, and
    a learner's table gains its label and parameters. In a recorder's table, a column `learner` of
    positions in `run.learners` becomes those labels and parameters. Tables become files, so their
    names must differ by more than case.
    """
