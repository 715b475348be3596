"""Runs some settings of a compiled class side by side, and raises what their Python would."""

import ast
import ctypes
import operator
import string
from collections.abc import Iterator
from typing import Any

from rlsim.compiler.library.callbacks import CallbackFailed, error_of
from rlsim.compiler.program import Rule, kernel_for, program_for
from rlsim.compiler.store import Store
from rlsim.compiler.translation.code import (
    DETAILS,
    LANE,
    MAY_BE_NONE,
    STEP,
    TEXT,
    Failure,
    Interrupted,
    NotInLanes,
    Place,
)
from rlsim.compiler.translation.kinds import LONGEST_TUPLE
from rlsim.compiler.translation.lanes import width_for
from rlsim.compiler.translation.paths import Subjects
from rlsim.compiler.translation.values import TEXTS
from rlsim.core.arrays import Array, Ints


class Failed(Exception):
    """A check has failed in one of the subjects, at the step that the rule had reached."""

    def __init__(self, error: BaseException, subject: Any, steps: int) -> None:
        self.error, self.subject, self.steps = error, subject, steps


class SideBySide:
    """Holds the subjects' state until `store.write_back`. It raises what `program_for` does."""

    def __init__(self, rule: Rule, subjects: Subjects) -> None:
        self.subjects, width = subjects, width_for(len(subjects))
        for overlapping in (False, True):
            self.program = program_for(rule, subjects, width, overlapping)
            self.store = Store(self.program, subjects, width)
            if not self.store.overlaps:
                break
            if width > 1:
                raise NotInLanes
        self._kernel = kernel_for(self.program.text, rule.arrays)
        self._as_packed = self._held_elsewhere()

    @property
    def is_stale(self) -> bool:
        """Whether something that other code can reach, such as a global, has been replaced."""
        if not (self.program.exposed or self.store.buffers.stored):
            return False
        self.subjects.forget()
        now, then = self._held_elsewhere(), self._as_packed
        is_same = len(now) == len(then) and all(map(operator.is_, now, then))
        return not is_same or self.store.buffers.have_changed_in_python

    def _held_elsewhere(self) -> list[Any]:
        held = [found for path in self.program.exposed for found in self.subjects.at(path)]
        for found in held:  # which grows, to take in what is nested
            if isinstance(found, list | tuple) and len(found) <= LONGEST_TUPLE:
                held += found
        return held

    def play(self, *arrays: Array) -> int:
        """Call the rule's function, and return the step that it reached."""
        registers = self.store.registers
        if status := self._kernel(registers, arrays):
            subject = self.subjects[min(registers[LANE], len(self.subjects) - 1)]
            error = _error(self.program.failures[status - 1], registers[DETAILS:])
            raise Failed(error, subject, registers.item(STEP))
        reached: int = registers.item(STEP)
        return reached


def _error(failure: Failure, registers: Ints) -> BaseException:
    """With a traceback through the user's lines."""
    details = [registers[i : i + 1].view(kind)[0].item() for i, kind in enumerate(failure.details)]
    message = "".join(_filled(failure.message, iter(details)))
    if failure.error is Interrupted:
        error = _of_signal(*registers[:3].tolist())
    elif failure.error is CallbackFailed:
        return error_of(details[0])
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
            number = TEXTS[next(details)] if gap == TEXT else next(details)
            yield "None" if gap == MAY_BE_NONE and next(details) else format(number, form or "")


def _raising_code(place: Place) -> Any:
    statement = ast.copy_location(ast.Raise(ast.Name("error", ast.Load())), place.node)
    module = ast.fix_missing_locations(ast.Module([statement], []))
    code = compile(module, place.function.__code__.co_filename, "exec")
    return code.replace(co_name=place.function.__name__)
