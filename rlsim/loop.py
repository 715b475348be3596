"""The loop: when each hook fires, for prediction and for control.

Experience comes in blocks. A block is some consecutive steps, with the checkpoints that fall
among them. Learners hear of every event before recorders do, in this order:

    on_run_start
    for each step:      choose_action (a controller's), on_transition,
                        and on_episode_end if the step ends its episode
    at each checkpoint: on_checkpoint
    on_run_end

`on_transitions` and `on_checkpoints` are the same events in bulk. Compiled code keeps this order
too, but where no other plugin could tell, it takes a whole block before the others hear any of it.
`engine/playing.py` makes the objects that these functions are given.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from rlsim.core.transitions import OneStep, Transition, Transitions
from rlsim.streams.blocks import Block, Pauses

if TYPE_CHECKING:
    from rlsim.engine.audience import Audience
    from rlsim.engine.control.actor import Actor
    from rlsim.engine.learners import Learners
    from rlsim.engine.recorders import Recorders
    from rlsim.engine.stream import Stream
    from rlsim.engine.tables import Tables
    from rlsim.streams.acting import Acting


_QUIETLY = np.errstate(over="ignore", invalid="ignore")  # divergence is reported in the frames


@_QUIETLY
def predict(stream: Stream, learners: Learners, recorders: Recorders, runs: Sequence[int]) -> None:
    """The source draws the steps, and all the learners hear the same ones."""
    runs, pauses = start(learners, recorders, runs)
    for block in stream.blocks(runs, pauses):
        tables = learners.learn_ahead(block)
        deliver(block, pauses, tables, learners, recorders)
    finish(learners, recorders)


@_QUIETLY
def control(controller: Actor, recorders: Recorders, runs: Sequence[int]) -> None:
    """One controller makes the steps, and learns from each before it chooses the next action.

    It stops at every pause, so a recorder hears each event with the table as it stood then.
    """
    runs, pauses = start(controller, recorders, runs)
    with controller.environment(runs, pauses):
        while not controller.is_done:
            block, tables = controller.act()  # by `act` below, or by its compiled form
            deliver(block, pauses, tables, controller, recorders)
    finish(controller, recorders)


def start(
    learners: Learners, recorders: Recorders, runs: Sequence[int]
) -> tuple[Sequence[int], Pauses]:
    """Start the first run. Return the runs that this set-up will serve, and where they pause.

    That is the first run alone, unless every learner is known to start each run in the same way.
    Learners are then restored between the runs, and their hooks for a run's start and end are
    not called again.
    """
    learners.start()  # on_run_start
    pauses = learners.pauses_beside(recorders.pauses)
    runs = learners.span(runs, recorders.are_sealed)
    recorders.start(runs)  # on_run_start
    return runs, pauses


def deliver(
    block: Block, pauses: Pauses, tables: Tables, learners: Learners, recorders: Recorders
) -> None:
    """Take the learners that have not had this block through it, in step with the recorders."""
    for steps, checkpoint in block.stretches(pauses):
        learners.hear(steps)  # by `emit` below
        recorders.hear(steps)  # by `emit` below
        if checkpoint is not None:
            learners.checkpoint(tables, checkpoint)  # on_checkpoint
            recorders.checkpoint(block, tables, checkpoint)  # on_checkpoint
    recorders.record(block, tables)  # on_checkpoints
    if block.restarts:
        recorders.restart(block)  # on_run_end, and the next run's on_run_start


def finish(learners: Learners, recorders: Recorders) -> None:
    learners.finish()  # on_run_end
    recorders.finish()  # on_run_end


def emit(steps: Transitions, to: Audience) -> None:
    """Tell some plugins of consecutive steps, by whichever hooks each has."""
    heard = 0
    try:
        for hook in to.on_transitions:
            if (returned := hook(steps)) is not None:
                to.refuse_lost(returned, "on_transitions")
        for heard, transition in enumerate(steps if to.hears_each_step else (), 1):
            for hook in to.on_transition:
                if (returned := hook(transition)) is not None:
                    to.refuse_lost(returned, "on_transition")
            if to.on_episode_end and (transition.terminated or transition.truncated):
                episode = to.episodes and to.episodes.ended_by(steps, heard)
                for hook in to.on_episode_end:
                    to.refuse_lost(hook(episode), "on_episode_end")
    except Exception as error:
        to.blame(error, heard or range(1, len(steps) + 1))
        raise
    if to.episodes:
        to.episodes.keep_rest(steps)


def act(acting: Acting, controller: Audience) -> tuple[Transition, bool]:
    """Take one step. Return it, and whether a checkpoint or a pause follows it."""
    action = controller.choose_action(acting.observe())
    transition, stops = acting.take(action)
    emit(OneStep(acting.as_seen(transition)), controller)
    return transition, stops
