"""What kernels are compiled from: the loops of `rlsim/loop.py`, over a block's arrays.

Python never runs these functions. Each takes a plugin, an object beside it, some constants, and
then the arrays of one call. `rows` has the steps, and `stops[k]` of them come before `tables[k]`.
"""

from collections.abc import Callable
from typing import Any

from rlsim.compiler.library.driving import (
    as_whole,
    assume_indices,
    lent,
    looked_up,
    put_lanes,
    put_step,
    reach,
    start_afresh,
    step_at,
)
from rlsim.compiler.library.operators import require
from rlsim.compiler.marking import trusted
from rlsim.compiler.program import Rule
from rlsim.core.errors import InputError
from rlsim.core.transitions import ROW
from rlsim.engine.compiled.batches import OneStep
from rlsim.engine.compiled.calling import as_table, call_hook, report, show
from rlsim.events import Checkpoint
from rlsim.specs import registry
from rlsim.streams.blocks import AT_ENDS, AT_STEPS

_BLOCK = (ROW, 1), (int, 1), (bool, 1), (bool, 1), (float, 3), (float, 4)
_COUNTS = (int, 1), (int, 1), (int, 2)
_LOOKUP = (int, 1), (float, 2)


def rule_for(function: Callable[..., Any], cls: type, *constants: Any) -> Rule:
    arrays: Any = () if function is start else _BLOCK + _COUNTS if function is record else _BLOCK
    if function is predict:
        arrays += _LOOKUP * len(constants[-1])
    # A controller's work is all on rows of actions, and it has no lanes to hide their cost.
    fixes: Any = "rows" if function is control else None
    return Rule(function, cls, registry.is_built_in, constants, arrays, fixes)


@trusted
def hear(learners: Any, t: Any) -> None:
    """As `loop.emit`, for one step and one learner or several."""
    call_hook(learners, "on_transitions", OneStep(t))
    _hear_step(learners, t)


@trusted
def _hear_step(plugins: Any, t: Any) -> None:
    call_hook(plugins, "on_transition", t)
    if t.terminated or t.truncated:
        call_hook(plugins, "on_episode_end")


@trusted
def start(learner: Any, run: Any) -> None:
    """It is translated and never called: that shows all that the hook reads and changes."""
    call_hook(learner, "on_run_start", run)


@trusted
def predict(
    learner: Any, _: None, writes_tables: bool, reports: bool, in_lanes: Any, *block: Any
) -> None:
    """The fields `in_lanes` differ between the lanes' questions. Each has keys and a table."""
    rows, stops, restarts, are_checkpoints, tables, columns = block[:6]
    begin = checkpoint = 0
    reach(0)
    for k in range(len(stops) + 1):
        end = int(stops[k]) if k < len(stops) else len(rows)
        for row in range(begin, end):
            reach(row + 1)
            hear(learner, looked_up(step_at(rows, row), row, in_lanes, *block[6:]))
        begin = end
        if writes_tables and k < len(stops):
            if reports and are_checkpoints[k]:
                report(learner, columns[checkpoint])
                checkpoint += 1
            _write(learner, tables[k])
            if restarts[k]:
                start_afresh()


@trusted
def control(controller: Any, acting: Any, sights: int, reports: bool, *block: Any) -> None:
    """It fills `rows` and `stops`, until either is used up. With no rows, it stops at once."""
    rows, stops, restarts, are_checkpoints, tables, columns = block
    taken = written = 0
    reach(0)
    for k in range(len(stops)):
        pauses = len(rows) == 0
        while not pauses:
            if taken == len(rows):
                return
            reach(taken + 1)
            step, pauses = _take_step(controller, acting)
            put_step(rows, taken, step)
            taken += 1
            if sights == AT_STEPS or (sights == AT_ENDS and (step.terminated or step.truncated)):
                _write(controller, tables[written])
                written += 1
        stops[k] = taken
        if reports and are_checkpoints[k]:
            report(controller, columns[k])
        _write(controller, tables[written])
        written += 1
        if restarts[k]:
            start_afresh()


@trusted
def _take_step(controller: Any, acting: Any) -> Any:
    state = acting.observe()
    assume_indices(state)
    action = call_hook(controller, "choose_action", state)
    if action is None:
        raise InputError("choose_action returned None; it must return an action's index")
    step, pauses = acting.take(as_whole(action))
    seen = acting.as_seen(step)
    assume_indices(seen.state, seen.action, seen.next_state)
    hear(controller, seen)
    return step, pauses


@trusted
def record(recorder: Any, measurements: Any, reports: bool, *block: Any) -> None:
    """Here the tables are read, and are shaped [stop, learner, entry]."""
    rows, stops, _, are_checkpoints, tables, columns, episodes, steps, visits = block
    begin = done = 0
    reach(0)
    for k in range(len(stops) + 1):
        end = int(stops[k]) if k < len(stops) else len(rows)
        show(tables[k])  # a step that reads it is the last before its stop
        for row in range(begin, end):
            reach(row + 1)
            _hear_step(recorder, step_at(rows, row))
        begin = end
        if reports and k < len(stops) and are_checkpoints[k]:
            counts = int(episodes[done]), int(steps[done]), lent(visits[done])
            event = Checkpoint(lent(tables[k]), measurements.truth, *counts, measurements.scored)
            report(recorder, columns[done], event)
            done += 1


@trusted
def _write(learner: Any, out: Any) -> None:
    table = as_table(learner.values)
    require(len(table) == len(out), InputError, "values must keep the shape ({},)", len(out))
    put_lanes(out, table)
