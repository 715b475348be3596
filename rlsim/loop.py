"""The loop: when each hook fires, for prediction and for control.

Experience comes in blocks: consecutive steps, with the checkpoints that fall among them. A block
is cut into stretches by pauses. There is one at each checkpoint, and also at each episode's end if
a recorder has `on_episode_end`, and at each step if one has `on_transition`.

    on_run_start                  learners, then recorders
    for each block:
        for each stretch:
            all its steps         learners, then recorders; see `emit`
            on_checkpoint         learners, then recorders, if the stretch ends at one
        on_checkpoints            recorders, in place of their on_transitions and on_checkpoint
    on_run_end                    learners, then recorders

So at an episode's last step, learners hear the step and the end before a recorder hears either.
In control the one learner has `choose_action` before each step, and hears that step at once.

A compiled recorder needs no pauses. It hears each block after the learners, which have written
their tables down wherever it reads them. `engine/compiled/rules.py` has the compiled loops.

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
    """The source draws the steps, and all the learners hear the same ones.

    Compiled learners take a whole block in one call, ahead of the rest, unless another plugin's
    hook might look at them or change what they read. `tables` has room for every learner's values
    at each checkpoint: they write theirs now, and the rest on reaching that checkpoint.
    """
    runs, pauses = start(learners, recorders, runs)
    for block in recorders.with_sights(stream.blocks(runs, pauses)):
        tables = learners.learn_ahead(block)
        for steps, checkpoint in block.stretches(pauses):
            learners.hear(steps, tables)  # `emit`, for those that have not gone ahead
            watch(steps, checkpoint, block, tables, learners, recorders)
        record(block, tables, recorders)
    finish(learners, recorders)


@_QUIETLY
def control(controller: Actor, recorders: Recorders, runs: Sequence[int]) -> None:
    """One controller makes the steps, and learns from each as it goes.

    It ends a block at any pause where another plugin might look at it.
    """
    runs, pauses = start(controller, recorders, runs)
    with controller.environment(runs, pauses):
        while not controller.is_done:
            block, tables = controller.act(recorders.sights)  # `take_step`, over and over
            for steps, checkpoint in block.stretches(pauses):
                watch(steps, checkpoint, block, tables, controller, recorders)
            record(block, tables, recorders)
    finish(controller, recorders)


def emit(steps: Transitions, to: Audience) -> None:
    """Tell some plugins of consecutive steps, by whichever hooks each has."""
    heard = 0
    try:
        for hook in to.on_transitions:
            if (returned := hook(steps)) is not None:
                to.check_returned(returned, "on_transitions")
        if to.on_transition or to.on_episode_end:
            for heard, transition in enumerate(steps, 1):
                for hook in to.on_transition:
                    if (returned := hook(transition)) is not None:
                        to.check_returned(returned, "on_transition")
                if to.on_episode_end and (transition.terminated or transition.truncated):
                    # It is put together only if some hook takes the argument.
                    episode = to.episodes.ended_by(steps, heard) if to.episodes else None
                    for hook in to.on_episode_end:
                        if (returned := hook(episode)) is not None:
                            to.check_returned(returned, "on_episode_end")
    except Exception as error:
        to.blame(error, heard if heard else range(1, len(steps) + 1))  # one step, or the batch
        raise
    if to.episodes:
        to.episodes.keep_unfinished(steps)


def take_step(acting: Acting, controller: Audience) -> tuple[Transition, bool]:
    """Return the step, and whether a pause follows it."""
    action = controller.choose_action(acting.observe())
    transition, pauses = acting.take(action)
    emit(OneStep(acting.as_seen(transition)), controller)  # some states may look alike to it
    return transition, pauses


def start(
    learners: Learners, recorders: Recorders, runs: Sequence[int]
) -> tuple[Sequence[int], Pauses]:
    """Start the first run. Return the runs to play now, and their pauses; the caller has the rest.

    That is the first run alone, unless the learners are known to start every run alike, whatever
    the recorders do, and to need no `on_run_end`. They then go back to a copy of their first state
    between runs, in place of hearing those two hooks, and one block may hold many runs.
    """
    learners.start()  # on_run_start
    recorders.start()  # on_run_start
    pauses = learners.pauses_beside(recorders.pauses)
    runs = learners.span(runs, recorders.are_sealed)
    recorders.expect(runs)
    return runs, pauses


def watch(
    steps: Transitions,
    checkpoint: int | None,
    block: Block,
    tables: Tables,
    learners: Learners,
    recorders: Recorders,
) -> None:
    """What follows a stretch that the learners have heard."""
    recorders.hear(steps, block, tables)  # `emit`
    if checkpoint is not None:
        learners.checkpoint(tables, checkpoint)  # on_checkpoint
        recorders.checkpoint(block, tables, checkpoint)  # on_checkpoint


def record(block: Block, tables: Tables, recorders: Recorders) -> None:
    recorders.record(block, tables)  # on_checkpoints
    if block.another_run_follows and not recorders.span_runs:
        recorders.replace(block)  # on_run_end, and then on_run_start for new recorders


def finish(learners: Learners, recorders: Recorders) -> None:
    learners.finish()  # on_run_end
    recorders.finish()  # on_run_end
