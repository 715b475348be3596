"""Runs some settings of a compiled class side by side, and raises what their Python would."""

import ast
import ctypes
import operator
import string
from collections.abc import Iterator
from typing import Any

from rlsim.compiler.batches import Rule
from rlsim.compiler.program import kernel_for, program_for
from rlsim.compiler.store import Store
from rlsim.compiler.translation.code import (
    DETAILS,
    LANE,
    MAY_BE_NONE,
    STEP,
    Failure,
    Interrupted,
    NotInLanes,
    Place,
)
from rlsim.compiler.translation.lanes import width_for
from rlsim.compiler.translation.paths import LONGEST_TUPLE, Subjects
from rlsim.compiler.translation.values import Items
from rlsim.core.arrays import Array, Floats, Ints, Mask


class Failed(Exception):
    """A check has failed in one of the learners, after so many steps of the batch."""

    def __init__(self, error: BaseException, learner: Any, steps: int) -> None:
        self.error, self.learner, self.steps = error, learner, steps


class SideBySide:
    """Holds the learners' state until `store.write_back`. Unlike learners raise `NotInLanes`."""

    def __init__(self, rule: Rule, learners: Subjects) -> None:
        self.learners, width = learners, width_for(len(learners))
        for overlapping in (False, True):
            self.program = program_for(rule, learners, width, overlapping)
            self.store = Store(self.program, learners, width)
            if not self.store.overlaps:
                break
            if width > 1:
                raise NotInLanes
        self._kernel = kernel_for(self.program.text)
        self._shared = [
            path
            for path, kind in self.program.seen.items()
            if not rule.is_built_in
            and (path.root or len(path.steps) > 1 or isinstance(kind, Items))
        ]
        self._as_packed = self._held_elsewhere()

    @property
    def is_stale(self) -> bool:
        """Whether something that other code can reach, such as a global, has been replaced."""
        now, then = self._held_elsewhere(), self._as_packed
        return len(now) != len(then) or any(map(operator.is_not, now, then))

    def _held_elsewhere(self) -> list[Any]:
        held = [found for path in self._shared for found in path.follow(self.learners)]
        for found in held:  # which grows, to take in what is nested
            if isinstance(found, list | tuple) and len(found) <= LONGEST_TUPLE:
                held += found
        return held

    def learn(self, rows: Array, stops: Ints, out: Floats, restarts: Mask) -> None:
        """Play the rows, and write the tables to `out[k]` after `stops[k]` of them.

        Where `restarts[k]`, it then makes the copies of the store's template.
        """
        registers = self.store.registers
        if status := self._kernel(registers, rows, stops, out, restarts):
            learner = self.learners[min(registers[LANE], len(self.learners) - 1)]
            error = _error(self.program.failures[status - 1], registers[DETAILS:])
            raise Failed(error, learner, int(registers[STEP]) + 1)

    def act(self, rows: Array, stops: Ints, out: Floats, restarts: Mask) -> int:
        """For a controller: fill `rows`, or `stops` and `out`. Return the number of steps."""
        self.learn(rows, stops, out, restarts)
        return int(self.store.registers[STEP])


def _error(failure: Failure, registers: Ints) -> BaseException:
    """With a traceback through the user's lines."""
    details = [registers[i : i + 1].view(kind)[0].item() for i, kind in enumerate(failure.details)]
    message = "".join(_filled(failure.message, iter(details)))
    if failure.error is Interrupted:
        error = _of_signal(*registers[:3].tolist())
    else:
        error = failure.error(message) if message else failure.error()
    for place in reversed({p.function: p for p in failure.places if p.node}.values()):
        try:
            exec(_raising_code(place), {"error": error})
        except BaseException:
            error.with_traceback(error.__traceback__ and error.__traceback__.tb_next)
    return error


def _of_signal(*fetched: int) -> BaseException:
    """What `PyErr_Fetch` took from a handler. It is all 0 where another thread asked for a stop."""
    try:
        ctypes.pythonapi.PyErr_Restore(*map(ctypes.c_void_p, fetched))
    except BaseException as raised:
        return raised
    return KeyboardInterrupt()


def _filled(message: str, details: Iterator[Any]) -> Iterator[str]:
    for text, gap, form, _ in string.Formatter().parse(message):
        yield text
        if gap is not None:
            number = next(details)
            yield "None" if gap == MAY_BE_NONE and next(details) else format(number, form or "")


def _raising_code(place: Place) -> Any:
    statement = ast.copy_location(ast.Raise(ast.Name("error", ast.Load())), place.node)
    module = ast.fix_missing_locations(ast.Module([statement], []))
    code = compile(module, place.function.__code__.co_filename, "exec")
    return code.replace(co_name=place.function.__name__)
