"""What cannot be compiled is refused with its line, and what goes wrong is Python's own error."""

import gc
import re
import signal
import threading
import traceback
import tracemalloc

import attrs
import numpy as np
import pytest

import rlsim
from rlsim.compiler.running import SideBySide
from rlsim_plugins.learners.batch_td import BatchTD
from tests.compiler.snippets import agree, compiled, defined, in_python, learner_with
from tests.control.examples import Corridor
from tests.helpers import close, refused, table

ABOVE = """
import collections, functools, random
TOTALS, RNG, NAMES = np.zeros(3), np.random.default_rng(0), []
def again(n):
    return again(n - 1) + 1 if n > 0 else 0
@functools.cache
def remembered(n):
    return n
class Set(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.seen, self.counts, self.queue = [], {}, collections.deque()
        self.small, self.whole = np.zeros(3, np.float32), np.zeros(3, int)
        self.fixed, self.chain = np.broadcast_to(1.0, 3), None
        self.windows = np.lib.stride_tricks.sliding_window_view(np.ones(4), 2, writeable=True)
    @functools.cached_property
    def later(self):
        return self.values.copy()
"""
REFUSED = {
    "self.seen.append(self.values)": "would hold a 1-dimensional array .* keep its state's index",
    "self.seen.append((t.state, self.values))": "would hold a 1-dimensional array",
    "self.seen.append([t.state])": "would hold a list; .* keep a tuple",
    "self.queue.append(t); self.queue.append(0.5)": "this deque would hold a Transition .* float",
    "self.queue.rotate(1)": "rotate is not among the functions",
    "x = self.queue[1:]": r"cannot slice a deque either; put list\(\) round it",
    "x = self.queue * 2": "use np.array",
    "self.seen[:] = [1]": "one at a time",
    "NAMES.append(1)": "all learners and runs share NAMES",
    "del self.counts[t.state]": "only the items of a list or a deque",
    "self.counts[t.state] = 1": "self.counts is of the type dict; .* indexed by state",
    "x = self.small[0]": "float64, int64 or bool",
    "x = np.zeros(3, np.float32)": "arrays hold float, int or bool",
    "self.whole += 0.5": "NumPy cannot put",
    "self.fixed[0] = 2.0": "self.fixed is read-only",
    "TOTALS[0] += 1": "all learners and runs share TOTALS",
    "x = RNG.random()": "draw from self.rng",
    "x = np.random.rand()": "draw from self.rng",
    "x = random.random()": "draw from self.rng",
    "print(t)": "compiled=False",
    "x = np.linalg.pinv(np.eye(2))": "pinv is not among the functions .* use np.linalg.solve",
    "x = np.linalg.eigvals(np.eye(2))": "use np.linalg.solve, np.linalg.inv or @",
    "x = np.linalg.norm(np.eye(2), 2)": "singular values",
    "x = np.subtract.outer(self.values, self.values)": r"subtract.outer .* a\[:, None\] - b",
    "x = np.quantile(self.values, 0.5)": "use np.interp on what np.sort gives",
    "x = np.sum(v for v in self.values)": "square brackets",
    "x = np.array([max(0, t.reward), 1])": "a float only at some times",
    "x = self.whole * (t.reward if t.action else 0)": "a float only at some times",
    "x = self.values[0] > 0 if t.action else 0; x += x": "flags and Python's add up differently",
    "x = self.values[t.terminated if t.action else 0]": "may be a flag",
    "x = np.eye(2).T * 2; x.ravel()[1] = 0": r"may or may not copy .* use .flatten\(\)",
    "x = np.arange(0, 1, 0.1)": "use np.linspace",
    "x = np.linspace(self.values, 1.0, 3)": "a number is needed here",
    "x = self.values[t.state, ...]": "an array with no axes; leave out",
    "x = y = np.where(t.action, 1.0, 2.0); x *= 0.5": "an array with no axes; put float",
    "x = y = np.asarray(t.reward); x *= 0.5": "an array with no axes; put float",
    "x = np.bool_((1, 0))": "a number is needed here",
    "x = np.amax(self.values)": "use np.max",
    "self.windows += 1": "the elements of self.windows overlap",
    "x = self.values.sum(dtype=int)": "does not take these arguments",
    "x = self.values[t.reward]": r"may be a float; put int\(\) round it",
    "x = self.values[t.terminated]": "may be a flag",
    "x = self.values[0, 1]": "too many indices",
    "x = 1 if self.values else 0": r"use .any\(\)",
    "x = ~t.terminated": "write not",
    "x = [1.0] * 3": "use np.array",
    "x = 10**30 + t.state": "64 bits",
    "x = remembered(1)": "turn it into numbers or arrays",
    "x = self.later": "assign it in on_run_start",
    "x = (self.values if t.action else 0.0) * 2": "keep to one kind of value",
    "self.whole = self.whole * 0.5": "array of ints and .* array of floats; keep to one kind",
    "self.values.shape = (1, -1)": "only self, and objects of your own classes",
    "global TOTALS": "keep the value on self",
    "x = lambda: 0": "define it as a method",
    "self.chain = (t.state, self.chain)": "a tuple and one that holds it",
    "x = t.state in self.counts": "self.counts is of the type dict",
    "x = {}": "use numbers, tuples and arrays",
}


def marked(body, above=ABOVE):
    base = defined(above).get("Set", rlsim.Learner)
    snippet = learner_with(body, above)
    return rlsim.compiled(type("Marked", (snippet, base), {}))


@pytest.mark.parametrize("line", REFUSED)
def test_a_refusal_names_the_file_the_line_and_a_remedy(line):
    def stream(rng):
        pytest.fail("a step was drawn")
        yield

    class Untouched(rlsim.Source):
        def problem(self, task):
            return rlsim.Problem(stream=stream, gamma=1.0, states=range(3))

    with refused(REFUSED[line]) as refusal:
        rlsim.run(Untouched, marked(f"if t.state == 99:\n    {line}"), steps=5)
    number = ABOVE.count("\n") + 11
    assert re.match(rf"<cell -?\d+>, line {number}: ", str(refusal.value))


def test_recursion_is_refused_at_the_helpers_line():
    with refused(r"line 5: .* again calls itself; write a loop"):
        rlsim.run("random-walk", marked("x = again(t.state)"), steps=5)


def test_only_a_plugin_with_a_hook_to_compile_can_be_marked():
    with refused("above a subclass of rlsim.Learner, .* or rlsim.Environment, not Walk"):
        rlsim.compiled(type("Walk", (rlsim.Source,), {}))
    with refused("Deaf has nothing to compile"):
        deaf = rlsim.compiled(type("Deaf", (rlsim.Recorder,), {}))
        rlsim.run("random-walk", "td0", steps=5, recorders=deaf)
    with refused("Idle has nothing to compile"):
        rlsim.run("random-walk", rlsim.compiled(type("Idle", (rlsim.Learner,), {})), steps=5)


def test_an_unmarked_subclass_and_compiled_false_run_as_python():
    chatty = learner_with("self.values[t.state] += len(str(t.state))")
    with refused("str is not among"):
        table("random-walk", chatty, steps=1)
    assert table("random-walk", chatty, steps=1, compiled=False).sum() == 2  # it starts at 10
    assert table("random-walk", type("Sub", (chatty,), {}), steps=1).sum() == 2


@pytest.mark.parametrize("recorders", [(), "td-error"])
def test_an_error_has_pythons_message_line_and_note(recorders):
    body = (
        "self.values[t.state] += 1\nx = self.values[t.state + int(self.alpha * sum(self.values))]"
    )
    errors = []
    for is_compiled in (True, False):
        with pytest.raises(IndexError) as caught:
            rlsim.run(
                "random-walk",
                rlsim.learner(learner_with(body), alpha=[0.0, 0.7]),
                steps=200,
                every=7,
                recorders=recorders,
                compiled=is_compiled,
            )
        last = traceback.extract_tb(caught.value.__traceback__)[-1]
        errors.append((str(caught.value), caught.value.__notes__, last.name, last.line))
    assert errors[0] == errors[1]
    assert errors[0][1][0].startswith("in the plugin Snippet(alpha=0.7), run 0, step ")


def test_a_failed_check_in_lanes_names_its_setting():
    body = 'assert self.alpha < 0.25, f"alpha is {self.alpha:.1f} at {t.state}"'
    with pytest.raises(AssertionError, match=r"alpha is 0\.3 at 10") as caught:
        rlsim.run("random-walk", rlsim.learner(learner_with(body), alpha=[0.1, 0.3, 0.2]), steps=5)
    assert caught.value.__notes__ == ["in the plugin Snippet(alpha=0.3), run 0, step 1"]


@pytest.mark.parametrize(
    "body",
    [
        "if t.action:\n    x = 1\nself.out = x",
        "for i in range(t.action):\n    pass\nself.out = i",
        "x = None if t.state else 1\nself.out = x + 1",
        "self.out = self.alpha / t.action",
        "self.out = missing",
        "if t.state:\n    raise KeyError('no')",
    ],
)
def test_what_python_would_not_run_gives_no_number(body):
    pythons = in_python(body, {})
    assert isinstance(pythons, Exception)
    assert agree(compiled(body, {}), pythons)


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("inside", ["pass", "self.values *= 0.5"])
def test_ctrl_c_stops_a_loop_that_never_ends(inside, workers, monkeypatch):
    endless = learner_with(f"while self.values[0] == 0:\n    {inside}")
    main, learn, timers = threading.main_thread().ident, SideBySide.play, []

    def interrupted(self, rows, *others):
        if len(rows) and not timers:
            timers.append(threading.Timer(0.2, signal.pthread_kill, (main, signal.SIGINT)))
            timers[0].start()
        return learn(self, rows, *others)

    monkeypatch.setattr(SideBySide, "play", interrupted)
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            rlsim.run("random-walk", endless, steps=10**5, every=10**5, runs=4, workers=workers)
    finally:
        signal.signal(signal.SIGINT, usual)


def test_a_whole_number_is_not_rounded_to_equal_a_float():
    assert isinstance(compiled("self.out = self.k == 2.0**53", {"k": 2**53 + 1}), OverflowError)
    assert compiled("self.out = self.k > 0.5", {"k": 2**53 + 1}) == [True]


def test_code_in_another_module_is_refused_with_the_way_there():
    with refused(r".py, line .* is compiled with Mine; .* remove @rlsim.compiled"):
        table("random-walk", rlsim.compiled(type("Mine", (BatchTD,), {})), steps=1)
    with refused(r"is reached from <cell -?\d+>, line 10; .* remove @rlsim.compiled"):
        table("random-walk", learner_with("rlsim.Transitions.listed([t])"), steps=1)


def test_one_refusal_lists_every_line_and_none_that_only_follows_from_them():
    body = """
        a = np.linalg.pinv(np.eye(2))
        b = a @ a
        if np.allclose(b, 0):
            print(b)
        for x in {1, 2}:
            self.values[x] = np.average(self.values)
            break
        self.values[t.state] += helper(t) + 1
        self.values[t.reward] = 0
    """
    above = "def helper(t):\n    return hash(t)"
    with refused("pinv") as refusal:
        table("random-walk", learner_with(body, above), steps=1)
    lines = [
        int(each) for each in re.findall(r"^<cell -?\d+>, line (\d+)", str(refusal.value), re.M)
    ]
    assert lines == [12, 14, 15, 16, 17, 2, 20]


def test_a_validators_error_names_the_plugin():
    names = defined("""
        @rlsim.compiled
        @attrs.define
        class Falls(rlsim.Learner):
            alpha: float = attrs.field(default=0.5, validator=attrs.validators.gt(0))
            @rlsim.hookimpl
            def on_transition(self):
                self.alpha -= 0.2
    """)
    with pytest.raises(ValueError, match="must be > 0") as caught:
        table("random-walk", names["Falls"], steps=3)
    assert caught.value.__notes__ == ["in the plugin Falls, run 0, step 3"]


def test_a_frozen_learner_is_refused():
    with refused("Cold is frozen"):
        table("random-walk", attrs.frozen(type("Cold", (learner_with("pass"),), {})), steps=1)


def test_a_table_of_another_length_is_an_error():
    with refused(r"values must keep the shape \(21,\)"):
        table("random-walk", learner_with("self.values = self.values[1:]"), steps=5)


def test_settings_may_not_change_one_array():
    above = "SHARED = np.zeros(1)\nclass Set(rlsim.Learner):\n    shared = SHARED"
    with refused("change one array, list, object or generator that they all share"):
        table(
            "random-walk",
            rlsim.learner(marked("self.shared[0] += 1", above), alpha=[0, 1]),
            steps=5,
        )


def test_an_attribute_with_a_converter_cannot_be_assigned():
    names = defined("""
        @rlsim.compiled
        @attrs.define
        class Rounds(rlsim.Learner):
            n: int = attrs.field(default=4, converter=int)
            @rlsim.hookimpl
            def on_transition(self):
                self.n *= 0.9
    """)
    with refused("assigning n runs other code"):
        table("random-walk", names["Rounds"], steps=5)


def test_a_formula_is_computed_before_a_call_changes_its_arrays():
    above = "def bumped(v):\n    v += 1\n    return v"
    body = "self.values[:] = self.values * 2 + bumped(self.values)"
    close(table("random-walk", learner_with(body, above), steps=2), np.full(19, 4.0))


def test_a_property_that_is_changed_in_place_is_set():
    above = """
        class Set(rlsim.Learner):
            doubled = property(lambda self: self.values * 2)
            @doubled.setter
            def doubled(self, table):
                self.values = table / 2
    """
    close(table("random-walk", marked("self.doubled += 1", above), steps=3), np.full(19, 1.5))


def test_a_wrapper_that_keeps_a_class_in_python_is_mentioned(caplog):
    class Wraps(rlsim.Learner):
        @rlsim.hookimpl(wrapper=True)
        def on_transition(self):
            return (yield)

    rlsim.run("random-walk", [learner_with("pass"), Wraps], steps=1)
    assert "Snippet will run as Python" in caplog.text


def test_arrays_that_a_rule_makes_are_freed_even_after_an_error():
    body = """
        for _ in range(3):
            self.kept = np.ones(100_000 + t.state)[1:]
        self.values[t.state + 5] = self.kept[0]
    """
    learner = learner_with(body)
    table("random-walk", learner, steps=1)
    tracemalloc.start()
    try:
        for seed in range(3):
            with pytest.raises(IndexError):
                table("random-walk", learner, steps=1000, seed=seed)
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 800_000 < peak < 20 * 800_000


def test_a_message_shows_none_and_formats_as_python_does():
    body = """
        last = None
        if self.known:
            last = 3
        raise ValueError(f"{last} of {self.share:.1f} and {1 / 3:.2f} {{}}")
    """
    for known, shown in ((False, "None"), (True, "3")):
        assert (
            str(compiled(body, {"known": known, "share": 0.26})) == f"{shown} of 0.3 and 0.33 {{}}"
        )


@pytest.fixture
def alarm():
    """Has a signal's handler raise an error soon after compiled code has begun its steps."""
    before, learn = signal.getsignal(signal.SIGUSR1), SideBySide.play

    def arrange(error, patch):
        main, timers = threading.main_thread().ident, []

        def handler(*_):
            raise error

        def interrupted(self, rows, *others):
            if len(rows) and not timers:
                timers.append(threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGUSR1)))
                timers[0].start()
            return learn(self, rows, *others)

        signal.signal(signal.SIGUSR1, handler)
        patch.setattr(SideBySide, "play", interrupted)

    yield arrange
    signal.signal(signal.SIGUSR1, before)


@pytest.mark.parametrize("error", [TimeoutError("too slow"), SystemExit(3)])
def test_a_signals_own_error_leaves_a_rule(error, alarm, monkeypatch):
    alarm(error, monkeypatch)
    with pytest.raises(type(error)) as raised:
        rlsim.run("random-walk", learner_with("while self.values[0] == 0:\n    pass"), steps=1)
    assert raised.value is error


@pytest.mark.parametrize("attempt", range(5))
def test_and_a_controller_that_calls_back_to_python(attempt, alarm, monkeypatch):
    alarm(TimeoutError(), monkeypatch)
    with pytest.raises(TimeoutError):
        rlsim.run(Corridor(listed=True), rlsim.learner("dyna-q", planning=500), steps=10**9)


def clipped(instance, field, value):
    return min(value, 3.0)


@pytest.mark.parametrize(
    "setter", [clipped, [attrs.setters.validate, clipped], attrs.setters.frozen]
)
def test_a_classs_own_setter_is_never_skipped(setter):
    @attrs.define(on_setattr=setter)
    class Counts(rlsim.Learner):
        count: float = 0.0

    @rlsim.compiled
    class Inherits(Counts):
        @rlsim.hookimpl
        def on_transition(self):
            self.count += 1.0

    with refused("assigning count runs other code"):
        table("chain", Inherits, steps=5)
