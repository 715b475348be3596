"""Emits the loop round a class's hooks: over the steps that it is given, or that it takes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import attrs

from rlsim.compiler.translation import attributes, flow, fusion, memory, numbers
from rlsim.compiler.translation.code import BYTE, INT, STEP, Code, Place
from rlsim.compiler.translation.lanes import word_type
from rlsim.compiler.translation.paths import BESIDE, DTYPES, SELF
from rlsim.compiler.translation.slots import Slots
from rlsim.compiler.translation.values import Emitted, Items, Number, Value, View
from rlsim.core.errors import InputError
from rlsim.core.transitions import ROW, Transition

_FIELDS: Any = ROW.fields


class Rule(NamedTuple):
    """What to compile of a class."""

    cls: type
    on_transition: tuple[tuple[str, bool], ...] = ()
    """Each method's name, and whether it takes the transition."""
    on_episode_end: tuple[str, ...] = ()
    writes_tables: bool = False
    """Whether the kernel itself copies out `values` at checkpoints."""
    choose_action: tuple[tuple[str, bool], ...] = ()
    """A controller's method."""
    is_built_in: bool = False
    """Its classes and globals never change, so only the learners need be looked at again."""
    on_run_start: tuple[tuple[str, bool], ...] = ()
    """Translated alone, and never run: that shows all that it reads and changes."""


def emit_batch(code: Code, slots: Slots, rule: Rule) -> None:
    code.builder.store(INT(0), code.register(STEP, INT))
    if rule.on_run_start:
        with flow.up_to_dead_end(code):
            for method, takes_run in rule.on_run_start:
                _call_hook(code, slots, rule, method, *[slots.read(BESIDE)][:takes_run])
    else:
        (_emit_acting if rule.choose_action else _emit_learning)(code, slots, rule)


def _emit_learning(code: Code, slots: Slots, rule: Rule) -> None:
    """Play the rows up to each stop, write the table there, and then play the rest."""
    b, given = code.builder, code.arguments
    with code.each(b.add(given["n_stops"], INT(1))) as stop:
        is_stop, end = b.icmp_signed("<", stop, given["n_stops"]), code.entry.alloca(INT)
        b.store(given["n_rows"], end)
        with b.if_then(is_stop):
            b.store(b.load(_stop_at(code, stop)), end)
        with code.each(b.load(end), b.load(code.register(STEP, INT))) as row:
            _learn(code, slots, rule, _loaded(code, row), row)
        if rule.writes_tables:
            flow.branch(code, Number(bool, word=is_stop), lambda: _write(code, slots, stop), dict)


def _emit_acting(code: Code, slots: Slots, rule: Rule) -> None:
    """Fill the rows with steps, and write the table at each stop, until either is used up.

    With no rows, it writes the table as it is.
    """
    b, given, ((method, takes_state),) = code.builder, code.arguments, rule.choose_action
    slots.fixes_rows = True  # it is all rows of actions, and it has no lanes to hide their cost
    written = code.entry.alloca(INT)
    b.store(INT(0), written)

    def act(name: str, *arguments: Value) -> Any:
        code.stack[:] = [Place(getattr(rule.cls, method), None)]
        acting = slots.read(BESIDE)
        return code.call(attributes.get_attribute(code, slots, acting, name), *arguments)

    def write() -> flow.Names:
        code.stack[:] = [Place(getattr(rule.cls, method), None)]
        _write(code, slots, stop := b.load(written))
        b.store(done := b.add(stop, INT(1)), written)
        with b.if_then(b.icmp_signed(">=", done, given["n_stops"])):
            b.ret(INT(0))
        return {}

    def stop_here() -> flow.Names:
        b.store(b.load(code.register(STEP, INT)), _stop_at(code, b.load(written)))
        return write()

    flow.branch(code, Number(bool, word=b.icmp_signed("==", given["n_rows"], INT(0))), write, dict)
    with code.each(given["n_rows"]) as row:
        _assume_indices(code, state := act("observe"))
        chosen = _call_hook(code, slots, rule, method, *[state][:takes_state])
        forgotten = InputError, "choose_action returned None; it must return an action's index"
        flow.branch(code, numbers.is_absent(code, chosen), lambda: code.fail(*forgotten), dict)
        step, is_stop = act("take", Number(int, word=numbers.whole(code, chosen))).items
        for (_, pointer), field in zip(_fields(code, row), step.items, strict=True):
            b.store(b.zext(numbers.number(code, field).word, pointer.type.pointee), pointer)
        seen = act("as_seen", step)
        named = Transition(*seen.items)
        _assume_indices(code, named.state, named.action, named.next_state)
        _learn(code, slots, rule, seen, row)
        flow.branch(code, numbers.truth(code, is_stop), stop_here, dict)


def _stop_at(code: Code, stop: Emitted) -> Emitted:
    b = code.builder
    return b.gep(b.inttoptr(code.arguments["stops"], INT.as_pointer()), [stop])


def _assume_indices(code: Code, *indices: Any) -> None:
    """They are never negative, which spares each subscript the test of that."""
    for index in indices:
        code.builder.assume(code.builder.icmp_signed(">=", index.word, INT(0)))


def _learn(code: Code, slots: Slots, rule: Rule, step: Items, row: Emitted) -> None:
    def end_episode() -> flow.Names:
        for method in rule.on_episode_end:
            _call_hook(code, slots, rule, method)
        return {}

    for method, takes_event in rule.on_transition:
        _call_hook(code, slots, rule, method, *[step] * takes_event)
    fields = dict(zip(Transition._fields, step.items, strict=True))
    ends = (numbers.number(code, fields[name]) for name in ("terminated", "truncated"))
    flow.branch(code, numbers.bitwise(code, next(ends), next(ends), "or_"), end_episode, dict)
    code.poll_interrupt()
    code.builder.store(code.builder.add(row, INT(1)), code.register(STEP, INT))


def _call_hook(code: Code, slots: Slots, rule: Rule, method: str, *event: Value) -> Value:
    code.stack[:] = [Place(getattr(rule.cls, method), None)]
    return code.call(attributes.get_attribute(code, slots, slots.read(SELF), method), *event)


def _fields(code: Code, row: Emitted) -> Iterator[tuple[type, Emitted]]:
    """The type and the address of each field of a row, in the order of a `Transition`."""
    b = code.builder
    begin = b.add(code.arguments["rows"], b.mul(row, INT(ROW.itemsize)))
    for name in Transition._fields:
        dtype, offset = DTYPES[ROW[name]], _FIELDS[name][1]
        kept = BYTE if dtype is bool else word_type(code, dtype, False)
        yield dtype, b.inttoptr(b.add(begin, INT(offset)), kept.as_pointer())


def _loaded(code: Code, row: Emitted) -> Items:
    b, fields = code.builder, []
    for dtype, pointer in _fields(code, row):
        word = b.load(pointer)
        word = b.icmp_unsigned("!=", word, BYTE(0)) if dtype is bool else word
        fields.append(Number(dtype, word=word))
    return Items(Transition, tuple(fields))


def _write(code: Code, slots: Slots, stop: Emitted) -> flow.Names:
    """Copy out the table at a stop. If a run ends there, start the next."""
    b, given = code.builder, code.arguments
    taken = b.load(step := code.register(STEP, INT))
    b.store(b.sub(taken, INT(1)), step)  # a failure here belongs to the step before
    table = attributes.get_attribute(code, slots, slots.read(SELF), "values")
    table = numbers.present(code, table)
    if not (isinstance(table, View) and table.ndim == 1):
        raise code.refusal("self.values must stay an array with one number for each state")
    whole = b.icmp_signed("==", table.shape[0], given["states"])
    code.require(whole, InputError, "values must keep the shape ({},)", given["states"])
    address = b.add(given["out"], b.mul(stop, b.mul(given["per_stop"], INT(8))))
    shape, strides = list(table.shape), [given["per_state"]]
    if code.width > 1:  # the lanes, as a second axis
        shape, strides = [*shape, given["settings"]], [*strides, given["per_setting"]]
        by_setting = [*table.strides, INT(int(table.lanes))]
        table = attrs.evolve(table, ndim=2, lanes=False, shape=shape, strides=by_setting)
    fusion.assign(
        code, View(float, len(shape), False, frozenset(), INT(0), address, shape, strides), table
    )
    b.store(taken, step)
    restarts = b.load(b.inttoptr(b.add(given["restarts"], stop), BYTE.as_pointer()))
    with b.if_then(b.icmp_unsigned("!=", restarts, BYTE(0)), likely=False):
        memory.restore(code)
    return {}
