"""Every hook, and when it fires. This file is the hook reference.

A plugin subscribes with a method of the same name, marked `@rlsim.hookimpl`. It may leave the
argument out. Learners always hear of an event before recorders do.
"""

from collections.abc import Mapping
from typing import Any

import pluggy

from rlsim.core.transitions import Transition, Transitions
from rlsim.events import Checkpoint, Checkpoints, Episode, Run

hookspec = pluggy.HookspecMarker("rlsim")
hookimpl = pluggy.HookimplMarker("rlsim")


@hookspec
def on_run_start(run: Run) -> None:
    """Fires before a run's first step, on an instance made for that run.

    Where that is known to change nothing, one instance serves many runs, and hears it once.

    A learner already has `self.values`, `self.gamma` and `self.rng`.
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

    A recorder finds in `run.values` the tables after the learners have taken this step and, if
    it is an episode's last, the episode's end.
    """


@hookspec
def on_episode_end(episode: Episode) -> None:
    """Fires after an episode's last transition, whether it terminated or was cut.

    The end of a step budget cuts the open episode. Leave out `episode` if you do not read it:
    the loop then keeps no copy of the steps, which matters on a continuing stream.
    """


@hookspec
def on_transitions(batch: Transitions) -> None:
    """Fires for each batch of consecutive steps: the fast path.

    A batch has any length from one up, and runs across episode ends but never across a
    checkpoint. A learner uses this hook or the two above, never both.
    """


@hookspec
def on_checkpoint(checkpoint: Checkpoint) -> Mapping[str, Any] | None:
    """Fires at each checkpoint. The last step of a run is always one.

    A recorder returns `{column: a scalar, or one value per learner}` for the metrics frame.

    A learner takes no argument, since it must not see the truth or other learners. It returns
    `{column: a number}` for the metrics frame, or `{column: one value per state}` for the
    values frame.
    """


@hookspec
def on_checkpoints(checkpoints: Checkpoints) -> Mapping[str, Any] | None:
    """For recorders: `on_transitions` and `on_checkpoint` in one, for many checkpoints at once.

    It fires for each batch, after the learners have taken all of it, with however many
    checkpoints fall in the batch: perhaps none. It returns the columns of `on_checkpoint`, each
    with a first axis over the checkpoints.

    It may stand alone. If its class has either of those hooks too, it replaces them, except in a
    subclass, beside a per-step hook, or under a wrapper.
    """


@hookspec
def on_run_end(run: Run) -> Mapping[str, Mapping[str, Any]] | None:
    """Fires after the last checkpoint.

    A recorder may return tables of its own, as `{name: {column: values}}`, for `result.tables`.
    They gain the column `run`, and a column `learner` of row numbers gains the learners' labels
    and parameters.
    """
