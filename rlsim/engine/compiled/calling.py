"""Primitives by which compiled code calls plugins' hooks, and takes what those return."""

import itertools
from typing import Any

import numpy as np

from rlsim.compiler.library.driving import lent, put_lanes
from rlsim.compiler.library.operators import require
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation import fusion, indexing, numbers
from rlsim.compiler.translation.attributes import Assigned, attribute_path
from rlsim.compiler.translation.code import Code, ItemsOf, NeedsPython
from rlsim.compiler.translation.paths import SELF, Path
from rlsim.compiler.translation.replacements import Primitive
from rlsim.compiler.translation.values import (
    NONE,
    Array,
    Choice,
    Constant,
    Items,
    Keyed,
    Maybe,
    Number,
    Outside,
    Value,
    View,
    parts,
)
from rlsim.core.errors import InputError
from rlsim.engine import hooks
from rlsim.learning.controller import Controller
from rlsim.streams.blocks import AT_ENDS, AT_STEPS

COLUMNS, SIGHTS = "columns", "sights"
"""Among a program's notes: the dtype and the axes of each column that `on_checkpoint` returns, and
how often a recorder reads `run.values`."""
_HOOK, _SHOWN = "hook", "shown"
_SIGHTS = {"on_transition": AT_STEPS, "on_episode_end": AT_ENDS}


@Primitive
def call_hook(code: Code, plugins: Value, hook: Constant, *event: Value) -> Value:
    """Of one plugin or a list of them, in pluggy's order. Return the last result.

    Given no event, it calls nothing if any of the methods needs one: those stay Python.
    """
    given = plugins.items if isinstance(plugins, Items) else [plugins]
    classes = [_class_of(code, each) for each in given]
    subscribed = hooks.subscriptions(classes)[hook.value]
    if not event and any(each.takes_event for each in subscribed):
        return NONE
    result: Value = NONE
    code.notes[_HOOK] = hook.value
    alike = itertools.groupby(subscribed, lambda x: (classes[x.position], x.method, x.takes_event))
    for (_, name, takes_event), own in alike:
        methods = tuple(code.attribute(given[each.position], name) for each in own)
        if len(methods) == 1:
            result = code.call(methods[0], *event[:takes_event])
        else:
            code.call(_call_each, Items(tuple, methods), *event[:takes_event])
    return result


@trusted
def _call_each(methods: Any, *event: Any) -> None:
    """A loop, so that the method is translated once."""
    for method in methods:
        method(*event)


def _class_of(code: Code, plugin: Any) -> type:
    cls, *others = {each.cls for each in getattr(plugin, "options", [plugin])}
    if others or not isinstance(plugin, Outside | Choice):
        raise code.refusal("these children differ in class or number")  # so each is taken apart
    assert isinstance(cls, type)
    return cls


@Primitive
def needs_python(code: Code, reason: Value) -> Value:
    raise NeedsPython(getattr(reason, "value", "one of its children does"))


@Primitive
def as_table(code: Code, values: Value) -> Value:
    table = numbers.present(code, values)
    if not (isinstance(table, Array) and table.ndim == 1):
        raise code.refusal("self.values must stay an array with one number for each state")
    return table


@Primitive
def show(code: Code, tables: View) -> Value:
    """What `shown_tables` gives from here on."""
    code.notes[_SHOWN] = tables
    return NONE


@Primitive
def shown_tables(code: Code, _: Value) -> Value:
    code.notes[SIGHTS] = max(code.notes.get(SIGHTS, 0), _SIGHTS.get(code.notes[_HOOK], 0))
    return lent.emit(code, code.notes[_SHOWN])


@Primitive
def report(code: Code, plugin: Outside, out: View, *event: Value) -> Value:
    """Call `on_checkpoint`, and write its columns to `out`, shaped [column, number, setting]."""
    if len(hooks.subscriptions([plugin.cls])["on_checkpoint"]) > 1:
        raise code.refusal("keep to one method for on_checkpoint")
    by_the_steps, code.takes_dicts = set(code.written), True
    returned = call_hook.emit(code, plugin, Constant("on_checkpoint"), *event)
    for changed in code.written.keys() - by_the_steps:
        if _would_differ_for_python(code, changed):
            raise code.refusal("it changes a list, an object or the type of a number by itself")
    if not (returned == NONE or isinstance(returned, Keyed)):
        raise code.refusal("end it with one return {...}, and with no other return")
    columns = code.notes[COLUMNS] = {}
    for turn, (name, given) in enumerate(getattr(returned, "items", {}).items()):
        held = numbers.scalar(code, given.inner if isinstance(given, Maybe) else given)
        if isinstance(given, Maybe) and not isinstance(held, Number):
            raise code.refusal(f"the column {name!r} may be None, or unset; give it a first value")
        kind = fusion.operand(code, Constant(np.nan) if given == NONE else held)
        if (ndim := getattr(kind, "ndim", 0)) > (not issubclass(plugin.cls, Controller)):
            raise code.refusal(f"the column {name!r} must be a single number here")
        columns[name] = kind.dtype, ndim
        room = indexing.get_item(code, out, Constant(turn))
        if ndim:
            code.call(_put_column, room, kind, Constant(bool(event)))
        else:
            code.call(_put_number, room, given)
    return NONE


def _would_differ_for_python(code: Code, changed: object) -> bool:
    """A list or an object would change too late for it, and a whole number would be a float."""
    if isinstance(changed, Assigned):
        kind = code.inferred.kinds[attribute_path(changed.owner, changed.name)]
        return changed.owner != SELF or any(getattr(x, "at_times", None) for x in parts(kind))
    return isinstance(changed, Path) and ItemsOf(changed) in code.inferred.kinds


@trusted
def _put_number(out: Any, number: Any) -> None:
    put_lanes(out[:1], np.full(1, np.nan if number is None else float(number)))


@trusted
def _put_column(out: Any, column: Any, is_a_recorders: bool) -> None:
    fits = len(column) == len(out) or (len(column) == 1 and not is_a_recorders)
    message = "on_checkpoint must return {{column: a number, or {} of them}}, not {}"
    require(fits, InputError, message, len(out), len(column))
    put_lanes(out, column)
