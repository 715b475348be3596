"""What is recorded, how it is laid out and what is refused. No browser is needed."""

import inspect
import re
import shlex
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim.replays import limits
from rlsim.specs import registry
from tests.control.examples import Corridor, listed
from tests.helpers import ROOT, close, log_of, refused
from tests.replays.helpers import content, data_of, walker


def board(source, learners="td0", **options):
    return content(source, learners, **{"steps": 30} | options)["streams"][0]["board"]


def final(data, row=0):
    learner = data["learners"][row]
    values = np.array(learner["first"])
    for entries, updated in learner["changes"]:
        values[entries] = updated
    return values[np.equal(data["streams"][learner["stream"]]["board"]["lacking"], 0)]


def test_it_takes_every_argument_of_run():
    ours, runs = (inspect.signature(each).parameters for each in (rlsim.replay, rlsim.run))
    assert set(runs) <= set(ours)


@pytest.mark.parametrize(
    "name",
    [
        entry.name
        for entry in registry.entry_points("rlsim")
        if entry.module.startswith("rlsim_plugins.learners")
    ],
)
def test_every_built_in_learner_ends_where_a_run_does(name):
    learner = rlsim.learner(name, **registry.find(name, rlsim.Learner).example)
    is_control = issubclass(registry.find(name, rlsim.Learner), rlsim.Controller)
    options = {"episodes": 4, "gamma": 0.9, "recorders": ["rmse"] * is_control}
    options["predict"] = "q" if name == "retrace" else "v"
    result = rlsim.run("gridworld", learner, runs=3, **options)
    data = content("gridworld", learner, run=2, skip=1, **options)
    close(final(data), result.values.query("run == 2")["value"])
    errors = result.metrics.query("run == 2")["rmse"].to_numpy()
    close(np.array(data["learners"][0]["curve"])[[0, -1]], errors[[0, -1]])


def test_a_change_made_at_a_checkpoint_belongs_to_the_step_before():
    @attrs.define
    class Late(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] += 1

        @rlsim.hookimpl
        def on_checkpoint(self):
            self.values *= 10
            return {"total": self.values.sum()}

    log = log_of("A 0 B 0 end", "A 0 end")
    (learner,) = content(log, Late)["learners"]
    assert learner["changes"] == [[[0], [1]], [[0, 1], [10, 10]], [[0, 1], [110, 100]]]
    assert [each["metrics"] for each in learner["checkpoints"]] == [
        [["total", 20]],
        [["total", 210]],
    ]
    assert content(log, Late, skip=1)["learners"][0]["first"] == [10, 10]


def test_the_page_opens_on_the_last_checkpoint_that_it_skipped():
    (learner,) = content("gridworld", steps=12, skip=7, every=3)["learners"]
    assert [each["step"] for each in learner["checkpoints"]] == [6, 9, 12]


def test_labels_that_would_read_alike_are_told_apart():
    assert board(walker(1, "1", "2"))["labels"] == ["1", "'1'", "2"]


def test_named_directions_take_their_sides_of_a_cell():
    lake, names = rlsim.source("gym", id="FrozenLake-v1"), ["left", "down", "right", "up"]
    drawn = board(lake, "sarsa", width=4, actions=names)
    assert (drawn["actions"], drawn["looks"]) == (names, ["pairs", "compass"])


def test_a_state_not_yet_found_shows_no_change_until_it_is():
    @attrs.define
    class Rising(rlsim.Controller):
        @rlsim.hookimpl
        def on_transition(self):
            self.q += 1

    data = content(Corridor(), Rising, episodes=2)
    labels = data["streams"][0]["board"]["labels"]
    changed = {labels[e // 2] for entries, _ in data["learners"][0]["changes"] for e in entries}
    assert changed == {"p0", "p1", "p2", "p3"}
    close(final(data), len(data["streams"][0]["steps"]))


def test_rounding_in_a_solver_lights_nothing():
    log = log_of("A 0.1 B 0.7 A 0.3 B 0.2 end", *(f"C {k} end" for k in range(9)))
    changes = content(log, "batch-td", gamma=0.9)["learners"][0]["changes"]
    assert [entries for entries, _ in changes[5:]] == [[2]] * 8


def test_a_tiny_true_value_is_not_shown_as_0():
    chain = listed(("a", "go", "b", 0), ("b", "go", "end", 1))
    drawn = board(chain, gamma=1e-20)
    assert drawn["truth"][drawn["labels"].index("a")] == pytest.approx(1e-20, abs=0)


def test_values_that_a_run_leaves_blank_are_marked():
    data = content(log_of("A 1 end", "B 1 end"), episodes=1)
    assert data["learners"][0]["unsupported"] == [1]


def test_a_grid_follows_its_rows_and_columns():
    (block,) = board("maze")["blocks"]
    assert (block["columns"], block["cells"]) == (9, list(range(54)))
    (block,) = board(rlsim.source("gym", id="FrozenLake-v1"), width=4)["blocks"]
    assert (block["columns"], block["cells"]) == (4, list(range(16)))


def test_three_parts_make_a_grid_for_each_value_of_the_third():
    drawn = board("blackjack")
    without, with_ace = drawn["blocks"]
    assert without["title"] == "player by dealer, no usable ace"
    assert drawn["labels"][with_ace["cells"][12]] == "(20, 3, True)"
    assert (with_ace["down"][1], with_ace["across"][2]) == ("20", "3")


@pytest.mark.parametrize(
    ("source", "shape", "order"),
    [
        (rlsim.source("random-walk", states=3), "line", "0 1 2 3 4"),
        (rlsim.source("random-walk", states=5, jump=3), "line", "0 1 2 3 4 5 6"),
        (rlsim.source("garnet", states=6, branching=1), "table", "0 1 2 3 4 5"),
        (walker(10, 9, 10, 11), "line", "9 10 11"),
        (walker(10, 9, 11), "table", "9 10 11"),
        (walker((1, 0), (1, 1), (0, 1)), "grid", "- (0,1) (1,0) (1,1)"),
        (walker(*((i, -i) for i in range(5))), "table", "(0,0) (1,-1) (2,-2) (3,-3) (4,-4)"),
        (walker("tea", (1, 2)), "table", "tea (1,2)"),
        (listed(("x", "go", "y", 1), ("y", "go", "x", 1), time_limit=3), "table", "x y"),
    ],
)
def test_the_source_suggests_the_shape(source, shape, order):
    drawn = board(source, gamma=0.9)
    (block,) = drawn["blocks"]
    labels = ["-" if s is None else drawn["labels"][s].replace(" ", "") for s in block["cells"]]
    assert (drawn["shape"], labels) == (shape, order.split())


@pytest.mark.parametrize(
    "label",
    [lambda y, x: (y, x), lambda y, x: (x, -y), lambda y, x: (-y, -x)],
    ids=["row, column", "x, y", "backward"],
)
def test_a_grid_of_tuples_is_turned_so_that_up_is_up(label):
    ways = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
    cells = [(y, x) for y in range(2) for x in range(3)]
    rows = [
        (label(y, x), way, label(*((y + dy, x + dx) if (y + dy, x + dx) in cells else (y, x))), 1)
        for y, x in cells
        for way, (dy, dx) in ways.items()
    ]
    rows.append((label(0, 0), "stop", (-9, -9), 0))
    drawn = board(listed(*rows, terminal=[(-9, -9)]), steps=200, gamma=0.9)
    (block,) = drawn["blocks"]
    assert [drawn["labels"][s] for s in block["cells"]] == [str(label(*cell)) for cell in cells]


def test_a_long_line_is_a_curve_alone():
    drawn = board(rlsim.source("random-walk", states=1000, jump=100))
    assert (drawn["shape"], drawn["blocks"]) == ("line", [])


@pytest.mark.parametrize(
    ("source", "learner", "said"),
    [
        ("gridworld", ("td-lambda", {"alpha": 0.5}), "λ = 0.8, trace = replacing, not offline"),
        ("gridworld", ("td0", {"initial": 2, "label": "mine"}), "td0, initial = 2, default α"),
        ("gridworld", ("variance-td", {}), "value learner = td0, default value learner α, "),
        ("baird", ("linear-td", {"alpha": 0.1}), "λ = 0"),  # which does not start at initial = 0
    ],
)
def test_a_learner_lists_the_settings_that_its_heading_leaves_out(source, learner, said):
    name, given = learner
    (shown,) = content(source, rlsim.learner(name, **given), steps=3)["learners"]
    assert ", ".join(shown["settings"]).startswith(said)


def test_settings_do_not_name_the_folders_of_a_file(tmp_path):
    @attrs.define
    class Reading(rlsim.Learner):
        table: Path = tmp_path / "first.csv"

        @rlsim.hookimpl
        def on_transition(self):
            pass

    assert content("gridworld", Reading, steps=3)["learners"][0]["settings"][-1:] == [
        "table = first.csv"
    ]


@pytest.mark.parametrize("page", ["README.md", "docs/guides/replay.md"])
def test_the_documented_example_makes_monte_carlo_wait(cli, page):
    line = re.search("^rlsim (replay .*)$", (ROOT / page).read_text(encoding="utf-8"), re.M)[1]
    cli(*shlex.split(line))
    mc = data_of(Path("page.html").read_text(encoding="utf-8"))["learners"][-1]
    assert not any(entries for entries, _ in mc["changes"][:5])


def test_the_page_does_not_name_the_folders_of_a_file(tmp_path):
    (path := tmp_path / "visits.csv").write_text("episode,state,reward,done\n1,A,1,1\n")
    html = rlsim.replay(rlsim.source("log", path=path), "mc").html
    assert data_of(html)["title"] == "log, path = visits.csv"
    assert tmp_path.name not in html


@pytest.mark.parametrize(
    ("message", "options"),
    [
        ("at most 8 learners", {"learners": rlsim.learner("n-step", n=range(1, 10))}),
        ("at most 5,000 entries.*fewer states", {"source": rlsim.source("gridworld", size=71)}),
        ("at most 20,000 steps.*lower steps, or raise skip", {"steps": 10**12}),
        ("one source", {"source": ["gridworld", "cliff"]}),
        ("a name for each of the 4 actions", {"actions": ["up"]}),
        ("skip=5 leaves none", {"skip": 5}),
        ("skip must be a whole number", {"skip": -1}),
        ("width.* must be", {"width": 0}),
        ("whole numbers", {"source": "blackjack", "width": 4}),
        ("ends in .html", {"out": "results"}),
    ],
)
def test_refusals(message, options):
    with refused(message):
        rlsim.replay(**{"source": "gridworld", "learners": "td0", "steps": 5} | options)


@pytest.mark.parametrize(("limit", "most"), [("MOST_STEPS", 7), ("MOST_CHANGES", 7)])
def test_the_option_that_a_refusal_names_shrinks_it_enough(monkeypatch, limit, most):
    monkeypatch.setattr(limits, limit, most)
    log = log_of(*["A 1 B 1 C 1 end"] * 4)
    learner = rlsim.learner("td0", alpha=0.1)
    with refused("passes that in episode 3; lower episodes to 2 or less") as caught:
        rlsim.replay(log, learner)
    assert not hasattr(caught.value, "__notes__")
    for options in ({"episodes": 2}, {"skip": 2}):
        assert len(content(log, learner, **options)["streams"][0]["steps"]) == 6
    with refused("give steps in place of episodes, up to 7"):
        rlsim.replay(log_of("A 1 " * 9 + "end"), learner)
    with refused("up to 9, with skip=2"):
        rlsim.replay(log_of("A 1 B 1 end", "A 1 " * 9 + "end"), learner, skip=1)


@pytest.mark.parametrize(
    ("source", "learners", "unit"),
    [
        ("max-bias", rlsim.learner("q-learning", epsilon=[0, 1], alpha=0.1), "episodes"),
        ("garnet", [rlsim.learner("mc", horizon=20), "td0"], "steps"),
    ],
)
def test_the_advice_holds_for_all_streams_and_for_a_final_cut(monkeypatch, source, learners, unit):
    monkeypatch.setattr(limits, "MOST_CHANGES", 100)
    with refused("lower") as caught:
        rlsim.replay(source, learners, **{unit: 2000})
    advised = int(re.search(r"to (\d+) or less", str(caught.value))[1])
    assert len(content(source, learners, **{unit: advised})["streams"][0]["steps"]) >= advised


def test_it_gives_no_advice_against_compiling(caplog):
    @rlsim.compiled
    @attrs.define
    class Counting(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] += 1

    assert final(content("random-walk", Counting, steps=1100)).sum() == 1100
    assert "faster without" not in caplog.text


def test_a_page_replaces_no_file_unasked():
    Path("page.html").write_text("mine")
    with refused("exists"):
        rlsim.replay("gridworld", "td0", episodes=1, out="page.html")
    assert Path("page.html").read_text() == "mine"
    page = rlsim.replay("gridworld", "td0", episodes=1, out="page.html", overwrite=True)
    assert Path("page.html").read_text(encoding="utf-8") == page.html


def test_the_command_writes_what_the_function_does(cli):
    flags = ["-s", "gridworld", "-l", "td0 alpha=0.5", "--episodes", 3, "--run", 4, "--skip", 1]
    assert "page.html" in cli("replay", *flags, "--out", "page.html")
    page = rlsim.replay("gridworld", rlsim.learner("td0", alpha=0.5), episodes=3, run=4, skip=1)
    assert Path("page.html").read_text(encoding="utf-8") == page.html
    assert "exists" in cli("replay", *flags, "--out", "page.html", code=2)


def test_the_command_takes_an_experiment(cli):
    cli("replay", "batch-mc-vs-td", "--episodes", 2)
    data = data_of(Path("results/batch-mc-vs-td-1.html").read_text(encoding="utf-8"))
    assert [each["label"] for each in data["learners"]] == ["batch MC", "batch TD"]
    assert "is a script" in cli("replay", "policy-iteration", code=2)


def test_a_controllers_entries_are_those_of_its_frame():
    data = content("max-bias", "q-learning", episodes=20)
    values = rlsim.run("max-bias", "q-learning", episodes=20).values
    pd.testing.assert_series_equal(pd.Series(final(data), name="value"), values["value"])
