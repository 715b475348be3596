"""Lists and deques mean what they mean in Python, alone and in lanes."""

import collections
import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from tests.compiler.snippets import agree, compiled, defined, in_python, learner_with
from tests.helpers import close, refused, table

# One translation takes any script, since the operations are its data.
OF_BOTH = """b.append(item); b.append(item); b.append(item); b.pop(); b.clear(); b.reverse();
    b[k] = item; del b[k]; total += b[k][0]; b.extend(b); b += [item, item];
    b = self.b = b.copy(); total += len(b) + (item in b) + bool(b) + b.count(item);
    total += sum(x[0] * i for i, x in enumerate(b)); total += max(x[0] for x in b);
    total += sum(x[0] - y[0] / 3 for x, y in zip(b, reversed(b)));
    total += np.sum([x[0] for x in b if x[1] > 0]); total += any(x[1] == k for x in b);
    total += all(x[1] < y[1] + 3 for x in b for y in b); self.other = list(b)[k::2];
    for x in b: total += x[0]; for x in b: b.pop(); for x in reversed(b): b.pop();
    for x in b: b[0] = x; for i, x in enumerate(b): b.append(x) if i < k and len(b) < 9 else 0"""
OPERATIONS = {
    list: f"""{OF_BOTH}; b.pop(k); b.insert(k, item); del b[:k]; del b[k:]; del b[1:k];
        b = self.b = b[k:]; b = self.b = b[::-1]; b = self.b = []; b = self.b = [item] + b""",
    collections.deque: f"""{OF_BOTH}; b.popleft(); b.appendleft(item); b.appendleft(item);
        total += b.maxlen or -1; b = self.b = collections.deque(b, abs(int(k)))""",
}


def script_player(cls):
    lines = ["b, total = self.b, 0.0", "for operation, k in self.script:"]
    lines.append("    item = (self.c * k + total % 1, int(k))")
    for number, each in enumerate(OPERATIONS[cls].split(";")):
        lines.append(f"    if operation == {number}:\n        {each.strip()}")
    return "\n".join([*lines, "self.out = total, b, self.other"])


def alike(ours, pythons):
    if isinstance(pythons, Exception) or isinstance(ours, Exception):
        return agree(ours, pythons)
    forms = [
        [(x, type(b), getattr(b, "maxlen", 0), list(b), c) for x, b, c in each]
        for each in (ours, pythons)
    ]
    return all(
        a[1:3] == b[1:3] and agree((a[0], *a[3:]), (b[0], *b[3:]))
        for a, b in zip(*forms, strict=True)
    )


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize("cls", [collections.deque, list])
@settings(max_examples=300)
@given(data=st.data())
def test_any_operations_give_pythons_result_or_its_error(cls, width, data):
    operations = st.integers(0, OPERATIONS[cls].count(";"))
    script = data.draw(st.lists(st.tuples(operations, st.integers(-3, 3)), min_size=1, max_size=25))
    length, limit = data.draw(st.integers(0, 9)), data.draw(st.sampled_from([None, 0, 4, 8]))

    def setting(c):
        items = [(np.float64(c * i) if i % 2 else c + i, i % 3) for i in range(length)]
        own = items if cls is list else cls(items, limit)
        return {"script": np.array(script), "c": c, "b": own, "other": []}

    body = script_player(cls).replace("(item in b) + bool(b) + b.count(item)", "bool(b)", width - 1)
    given = [setting(c) for c in (0.5, -1.25, 3.0)[:width]]
    ours, pythons = compiled(body, *given), in_python(body, *given)
    assert alike(ours, pythons), (ours, pythons)


@pytest.mark.parametrize(
    ("first", "body"),
    [
        ([], "self.b.append(t); self.b.append(t._replace(rho=2.0)); self.out = self.b"),
        ([None, 1.5], "self.b.append(None); self.b.append(t.reward); self.out = self.b[1:]"),
        (["up"], "self.b.append('down'); self.out = self.b, 'up' in self.b"),
        ([True], "self.b.append(t.state > 9); self.out = sum(self.b), self.b"),
        ([3, 1, 2], "self.b.append(1); self.out = sorted(self.b), sorted(self.b, reverse=True)"),
        ([(1, 2.0)], "self.b.append((3, 4.0)); self.out = np.array(self.b), np.mean(self.b, 0)"),
        ([0, 2], "self.b.append(1); x = np.ones(3); x[self.b] += 1; self.out = x * self.b"),
        (list(range(100)), "self.out = self.b[t.state + 70], len(self.b), self.b[-1]"),
        ([], "self.out = np.array(self.b).shape, np.sum(self.b), [x for x in self.b]"),
        (None, "self.b = self.b or [0.5]; self.b.append(1.0); self.out = self.b"),
        ([[1.0], []], "self.b[t.state].append(2.0); self.b[0][0] += 1; self.out = self.b"),
        ([], "x = [1.0]; y = x; y.append(2.0); z = [] if t.state else x; self.out = x, z"),
        ([], "x = 7; y = [x * k for k in range(3) for x in (1, 2)]; self.out = x, y"),
    ],
)
def test_what_it_may_hold(first, body):
    assert agree(compiled(body, {"b": first}), in_python(body, {"b": first}))


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("min((bumped(x)[0] for k in (1, 2) if k > 9), default=bumped(x)[0])", 1),
        ("min((k for k in (1, 2) if bumped(x)[0] < 0), default=x[0])", 0),
        ("sum([bumped(x) for _ in (1, 2)])[0]", 2 + 2),
        ("sum(bumped(x) for _ in (1, 2))[0]", 1 + 2),
        ("sum([x + k for k in (1, 2)], x + 4)[0]", 4 + 1 + 2),
        ("sum((bumped(x)[0] for _ in (1, 2)), bumped(x)[0])", 1 + 2 + 3),
        ("sum([x[0] == k for k in (0, 0)], x[0] == 0)", 1),  # NumPy adds flags by `or`
        ("sum([x == k for k in (0, 0)], x == 0)[0]", 1),
        ("sum([x[0] == k for k in (0, 0)], True)", 1),
        ("sum([k == 0 for k in (0, 0)], True)", 3),
        ("sum((bumped(x) * 1 for _ in (1,)), x)[0]", 1 + 1),
        ("bumped(sum((x for _ in range(0)), x))[0] + x[0]", 1 + 1),
        ("collections.deque((bumped(x)[0] for _ in (1, 2, 3)), 2)[0]", 2),
        ("sorted((bumped(x)[0] for _ in (1, 2, 3)), reverse=t.state >= 0)[0]", 3),
    ],
)
def test_a_comprehension_is_worked_out_in_pythons_order(expression, expected):
    body = f"x = np.zeros(1)\nself.values[1] = {expression}"
    learner = learner_with(body, "def bumped(x):\n    x += 1\n    return x")
    for is_compiled in (True, False):
        assert table("random-walk", learner, steps=1, compiled=is_compiled)[0] == expected


@pytest.mark.parametrize(
    ("body", "blamed"),
    [
        ("b = []\nb.append(self.values)\nself.values = np.mean(b, axis=0)", ["b.append"]),
        ("b = []\nfor i in (1, 2): self.values = np.mean(b, 0); b.append(self.values)", ["b.app"]),
        ("self.values = np.array([self.values for _ in range(t.state)])[0]", ["[self.values"]),
        ("b = []\nb.append(self.values)\nb.append([1])", ["b.append(self", "b.append([1])"]),
        ("b = [np.bincount([i]) for i in range(2)]\nself.values = np.mean(b, 0)", ["np.bincount"]),
        ("x = np.array([])\nx[0.5] = 1", ["x[0.5]"]),
        ("b = []\nb.append({1})\nx = b[-1]\nprint(t)", ["{1}", "print"]),
        ("b = []\nb.append({1})\nx = max(b)\nprint(t)", ["{1}", "print"]),
        ("b = []\nb.append({1})\nx = np.mean(b) + np.sum(b)\nprint(t)", ["{1}", "print"]),
        ("b = []\nb.append({1})\nb.pop()\nprint(t)", ["{1}", "print"]),
        ("b = []\nb.append({1})\nfor x in b: print(t)", ["{1}", "print"]),
        ("b = []\nb.append(1.0)\nb.append(t)\nx = b[0]\nx = sum(b)", ["b.append(1", "b.append(t"]),
    ],
)
def test_a_list_that_a_refused_line_was_to_fill_neither_blames_nor_hides_other_lines(body, blamed):
    with pytest.raises(rlsim.InputError) as refusal:
        table("random-walk", learner_with(body), steps=1)
    for line, start in zip(str(refusal.value).splitlines(), blamed, strict=True):
        assert f"cannot compile `{start}" in line


@pytest.mark.parametrize("name", ["min", "max", "sorted", "list", "any", "all"])
@pytest.mark.parametrize("other", ["1.0", "[1.0]", "self.values", "axis=0"])
def test_an_argument_that_python_does_not_take_after_a_generator_is_refused(name, other):
    learner = learner_with(f"x = {name}((k for k in (1.0, 2.0)), {other})")
    with pytest.raises(TypeError):
        table("random-walk", learner, steps=1, compiled=False)
    with refused("cannot compile"):
        table("random-walk", learner, steps=1)


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [("bound, 3.0", [[0, 2, 3], [1, 2, 3]]), ("0.5, bound", [[0.5, 2, 4], [0.5, 1, 1]])],
)
def test_a_function_chooses_between_arrays_as_the_rule_runs(bounds, expected):
    body = f"bound = self.k if self.k else None\nself.out = np.clip(self.x, {bounds})"
    for k in (0, 1):
        (clipped,) = compiled(body, {"x": np.array([0.0, 2.0, 4.0]), "k": k})
        assert clipped.tolist() == expected[k]


def test_a_sum_of_lists_is_not_taken_for_a_sum_of_arrays():
    with refused("does not work on tuples or lists"):
        table("random-walk", learner_with("x = sum([np.ones(1), np.ones(1)], [2.0])"), steps=1)


def test_two_names_for_one_list_or_one_object_see_each_others_changes():
    body = """
        self.a.append(1.0)
        self.box.count += len(self.b)
        self.same.count *= 2
        self.c = self.b
        self.out = self.box.count, self.a, self.c
    """
    box = defined("class Box:\n    count = 1")["Box"]
    for is_shared in (True, False, True):
        a, one = [5.0], box()
        given = {
            "a": a,
            "b": a if is_shared else [],
            "box": one,
            "same": one if is_shared else box(),
        }
        (ours,) = compiled(body, given)
        assert ours == ((6, [5.0, 1.0], [5.0, 1.0]) if is_shared else (1, [5.0, 1.0], []))
        assert (ours[1] is ours[2]) == is_shared


WINDOW = """
import collections
LOG = []
@rlsim.compiled
@attrs.define
class Window(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_run_start(self):
        self.recent = {first}

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.recent.append(transition.state * self.alpha)
        self.values[transition.state] = np.mean(self.recent)
{more}
"""
TRIMS = """
    @rlsim.hookimpl
    def on_episode_end(self, episode):
        self.recent.append(float(len(episode)))
        self.recent.popleft()
"""


@pytest.mark.parametrize("more", ["", TRIMS])
@pytest.mark.parametrize("first", ["collections.deque(maxlen=5)", "collections.deque([1.0, 2.0])"])
def test_each_run_starts_with_its_own_and_python_hooks_see_it(first, more):
    sweep = rlsim.learner(defined(WINDOW.format(first=first, more=more))["Window"], alpha=[0.1, 2])
    walk = rlsim.source("random-walk", states=3)
    close(*(table(walk, sweep, episodes=4, runs=5, compiled=each) for each in (True, False)))


def test_a_list_that_other_code_shares_gets_every_run_or_is_refused():
    names = defined(WINDOW.format(first="LOG", more=""))
    table("random-walk", names["Window"], steps=3, runs=4, workers=1)
    assert len(names["LOG"]) == 12
    other = rlsim.compiled(type("Other", (names["Window"],), {}))
    with refused("self.recent was changed both by compiled code and by other code"):
        table("random-walk", [names["Window"], other], steps=3)


def test_lists_are_freed():
    body = "self.kept = [float(i) for i in range(50_000)]\nself.values[1] = self.kept[t.state]"
    learner = learner_with(body)
    table("random-walk", learner, steps=1)
    tracemalloc.start()
    try:
        table("random-walk", learner, steps=100)
        gc.collect()
        held, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 400_000 < peak < 20 * 400_000
