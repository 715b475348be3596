"""The page in headless Chromium: what a viewer reads, against `rlsim.run` and sums by hand."""

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rlsim
from tests.control.examples import Corridor, MyQ
from tests.helpers import MyTD, log_of
from tests.replays.helpers import LECTURE, READ, number, place, scrub

pytestmark = pytest.mark.xdist_group("browser")


def names(rows):
    columns = [rows[name].astype(str) for name in ("state", "action") if name in rows]
    return [", ".join(each) for each in zip(*columns, strict=True)]


def assert_shows(panel, rows, column="value"):
    shown = dict(panel["values"])
    assert set(shown) == set(names(rows))
    assert_allclose([number(shown[name]) for name in names(rows)], rows[column], 5e-3, 5.1e-4)


def assert_lists_changes(panel, before, after):
    old, new = before["value"].to_numpy(), after["value"].to_numpy()
    expected = {
        name: (a, b, b - a)
        for name, a, b in zip(names(after), old, new, strict=True)
        if abs(b - a) > 1e-12 * abs(a)
    }
    assert {name for name, *_ in panel["lit"]} == set(expected)
    assert {name for name, *_ in panel["changes"]} == set(expected)
    for name, *cells in panel["changes"]:
        assert_allclose(list(map(number, cells)), expected[name], 5e-4)
    sizes = [abs(number(row[3])) for row in panel["changes"]]
    assert sizes == sorted(sizes, reverse=True)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("source", "learners", "options"),
    [
        ("gridworld", LECTURE, {}),
        ("gridworld", [MyTD(), "n-step"], {"predict": "q", "gamma": 0.9, "seed": 3}),
        ("random-walk", ["true-online", "batch-td"], {"steps": 150, "compiled": False}),
        ("baird", rlsim.learner("linear-td", alpha=0.1), {}),
        ("blackjack", ["td0"], {"behaviour": "uniform"}),
        (rlsim.source("aliased", source="random-walk", width=5), ["td0"], {"steps": 150}),
        ("cliff", [MyQ(), "sarsa", "dyna-q"], {"recorders": ["rmse"]}),
        ("max-bias", ["double-q"], {"recorders": ["rmse"]}),
    ],
    ids=["grid", "q", "line", "linear", "parts", "aliased", "control", "table"],
)
def test_stepping_and_scrubbing_show_the_numbers_of_a_run(open_page, source, learners, options):
    options = {"steps": 60} | options
    last = options["steps"]
    page = open_page(rlsim.replay(source, learners, **options).html)
    kept = [*options.pop("recorders", []), rlsim.recorder("snapshots", at=range(last + 1))]
    result = rlsim.run(source, learners, every=1, recorders=kept, **options)
    tables = dict(list(result.tables["snapshots"].groupby(["learner", "step"], observed=True)))
    errors = result.metrics.set_index(["learner", "step"])["rmse"]

    def check(step):
        *panels, exact = page.evaluate(READ)
        assert place(page) == step
        for panel, label in zip(panels, result.summary()["learner"], strict=True):
            assert_shows(panel, tables[label, step])
            assert_shows(exact, tables[label, step], "true_value")
            assert_lists_changes(panel, tables[label, max(step - 1, 0)], tables[label, step])
            if step:
                assert number(panel["error"]) == pytest.approx(errors[label, step], 5e-4)

    check(0)
    for step in range(1, 7):
        page.keyboard.press("ArrowRight")
        check(step)
    for step in (last, 17, 43):
        scrub(page, step)
        check(step)
    page.click("#back")
    check(42)


def test_monte_carlo_waits_td_changes_one_entry_and_a_trace_reaches_back(open_page):
    learners = [
        rlsim.learner("td0", alpha=0.5),
        rlsim.learner("td-lambda", alpha=0.5, lam=0.5),
        "mc",
    ]
    page = open_page(rlsim.replay(log_of("A 2 B 4 C -8 end"), learners).html)
    page.click("#forward")
    page.click("#forward")
    assert page.inner_text("#story").strip() == "Step 2 of 3, episode 1: from B, reward 4, to C."
    td, trace, mc = page.evaluate(READ)
    assert td["lit"] == [["B", "0", "▲2"]]
    assert trace["changes"] == [["B", "0", "2", "▲2"], ["A", "1", "2", "▲1"]]
    assert (mc["lit"], mc["here"], trace["error"]) == ([], "C", "3")
    assert page.locator(".path").first.inner_text() == "Path: A → B → C"
    page.click("#forward")
    story = page.inner_text("#story")
    assert story == "Step 3 of 3, episode 1: from C, reward −8. The episode ends."
    assert page.evaluate(READ)[2]["lit"] == [["A", "0", "▼2"], ["B", "0", "▼4"], ["C", "0", "▼8"]]


@pytest.mark.parametrize(
    ("options", "said"),
    [({}, "(standing in for a state that was not logged)"), ({"resample": True}, "(perhaps")],
)
def test_a_next_state_that_the_log_lacks_is_not_told_as_a_fact(open_page, options, said):
    rows = {"episode": [1, 1, 1, 2, 2], "state": list("abcab"), "terminated": [0, 0, 1, 0, 0]}
    log = rlsim.source("log", data=pd.DataFrame(rows).assign(reward=1), **options)
    page, stories = open_page(rlsim.replay(log, "td0").html), set()
    for _ in range(6):
        page.keyboard.press("ArrowRight")
        stories.add(page.inner_text("#story"))
    assert {said in story for story in stories if "is cut" in story} == {True}
    assert not any("standing" in story for story in stories if "is cut" not in story)


def test_a_write_to_a_terminal_state_is_listed(open_page):
    @attrs.define
    class Backward(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.next_state] += 1

    page = open_page(rlsim.replay(rlsim.source("chain", dt=1), Backward, episodes=1).html)
    page.keyboard.press("End")
    assert page.evaluate(READ)[0]["changes"] == [["1 (not in use)", "0", "1", "▲1"]]


def test_a_small_change_of_a_large_value_keeps_its_digits(open_page):
    page = open_page(rlsim.replay(log_of("A 10049.99 end", "A 10050.25 end"), "mc").html)
    page.keyboard.press("End")
    assert "reward 10050.25." in page.inner_text("#story")
    assert page.evaluate(READ)[0]["changes"] == [["A", "10050", "10050.1", "▲0.13"]]


def test_learners_share_the_scale_of_amber(open_page):
    page = open_page(rlsim.replay(log_of("A 1 end"), rlsim.learner("td0", alpha=[0.25, 1])).html)
    page.keyboard.press("End")
    shares = "(nodes) => nodes.map((node) => node.style.getPropertyValue('--share'))"
    assert page.eval_on_selector_all("section .lit", shares) == ["0.5", "1"]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("size", [(1280, 720), (390, 844)])
def test_boards_keep_still_and_show_what_changed(open_page, size):
    page = open_page(rlsim.replay("max-bias", ["q-learning", "double-q"], episodes=12).html, *size)
    places, seen = set(), 0
    for _ in range(15):
        places.add(page.locator(".board").last.bounding_box()["y"])
        for lit in page.locator(".board .lit").all():
            box, seen = lit.bounding_box(), seen + 1
            assert 0 <= box["x"] <= size[0] - box["width"]
        page.keyboard.press("ArrowRight")
    assert (len(places), seen > 5) == (1, True)


def test_keys_and_buttons_jump_to_the_ends_of_episodes(open_page):
    ends = rlsim.run("gridworld", "mc", episodes=3).metrics["step"].tolist()
    page = open_page(rlsim.replay("gridworld", "mc", episodes=3).html)
    presses = [
        ("Shift+ArrowRight", ends[0]),
        ("Shift+ArrowRight", ends[1]),
        ("PageDown", ends[1] + 1),
        ("Shift+ArrowLeft", ends[1]),
        ("End", ends[2]),
        ("ArrowRight", ends[2]),
        ("Home", 0),
        ("ArrowLeft", 0),
    ]
    page.focus("#scrubber")  # whose own keys must not add a step
    for key, frame in presses:
        page.keyboard.press(key)
        assert place(page) == frame
    for button, frame in [("next", ends[0]), ("next", ends[1]), ("last", ends[0]), ("last", 0)]:
        page.click(f"#{button}-end")
        assert place(page) == frame
    box = page.locator("#scrubber").bounding_box()
    page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert abs(place(page) - ends[2] / 2) <= 1


def test_it_plays_pauses_and_stops_at_the_end(open_page):
    page = open_page(rlsim.replay("gridworld", "td0", steps=20).html)
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.select_option("#speed", "1")
    page.click("#play")
    page.clock.run_for(3500)
    page.keyboard.press("Space")
    page.clock.run_for(3000)
    assert (place(page), page.inner_text("#play")) == (3, "play")
    page.keyboard.press("Space")
    page.select_option("#speed", "10")
    page.clock.run_for(5000)
    assert (place(page), page.inner_text("#play")) == (20, "play")


def test_space_presses_the_button_that_has_the_focus(open_page):
    page = open_page(rlsim.replay("gridworld", "td0", steps=20).html)
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.keyboard.press("Space")
    assert page.inner_text("#play") == "pause"
    page.focus("#forward")
    page.keyboard.press("Space")
    page.keyboard.press("Space")
    assert (place(page), page.inner_text("#play")) == (2, "play")


def test_a_reload_returns_to_the_step(open_page):
    page = open_page(rlsim.replay("gridworld", "td0", steps=20).html)
    for _ in range(7):
        page.keyboard.press("ArrowRight")
    page.wait_for_url("**/page.html#7")
    page.reload()
    assert page.inner_text("#story").startswith("Step 7 of 20,")
    page.evaluate("location.hash = 999")
    page.wait_for_url("**/page.html#20")
    assert place(page) == 20


def test_each_steps_list_starts_at_its_largest_change(open_page):
    page = open_page(rlsim.replay("gridworld", "td-lambda", episodes=1, seed=5).html)
    scrub(page, 40)
    changes = page.locator(".changes")
    assert changes.evaluate("(node) => (node.scrollTop = 999, node.scrollTop)") > 0
    page.keyboard.press("ArrowRight")
    assert changes.evaluate("(node) => node.scrollTop") == 0


def test_a_controller_that_waits_has_nothing_lit_and_says_so(open_page):
    learners = [rlsim.learner(name, alpha=0.5) for name in ("sarsa", "q-learning")]
    lengths = rlsim.run("cliff", learners, episodes=1).metrics["step"]
    page = open_page(rlsim.replay("cliff", learners, episodes=1).html)
    scrub(page, lengths.min())
    assert page.evaluate(READ)[lengths.argmin()]["lit"]
    page.keyboard.press("ArrowRight")
    waiting = page.evaluate(READ)[lengths.argmin()]
    assert (waiting["lit"], waiting["changes"]) == ([], [])
    assert (
        page.locator(".summary").nth(int(lengths.argmin())).inner_text() == "Waits for the others"
    )


def test_a_screen_reader_hears_each_controller_but_not_playback(open_page):
    page = open_page(rlsim.replay("cliff", ["sarsa", "q-learning"], steps=9).html)
    page.clock.install(time=0)
    page.clock.pause_at(1000)
    page.keyboard.press("ArrowRight")
    status = page.get_by_role("status")
    said = status.text_content()
    assert said.startswith("sarsa: Step 1 of 9, episode 1: from 36, action ")
    assert "Nothing changed. q-learning: Step 1 of 9" in said
    page.keyboard.press("Space")
    page.clock.run_for(1100)
    assert (place(page), status.text_content()) == (4, said)
    page.keyboard.press("Space")
    assert status.text_content().startswith("sarsa: Step 4 of 9")


def test_the_marks_show_the_whole_path_of_a_long_episode(open_page):
    options = {"episodes": 1, "seed": 3}
    steps = rlsim.run("maze", "q-learning", recorders="stream", **options).tables["stream"]
    page = open_page(rlsim.replay("maze", "q-learning", **options).html)
    page.keyboard.press("End")
    assert set(steps["state"]) > set(steps["state"].tail(201))
    marks = page.eval_on_selector_all(
        ".learner .visited.passed",
        "(all) => all.map((at) => [+at.firstChild.textContent, at.children[1].style.rotate])",
    )
    turns = {"right": 0, "down": 1, "left": 2, "up": -1}
    assert {state: round(float(angle[:-3]) * 2 / np.pi) for state, angle in marks} == {
        state: turns[action] for state, action in zip(steps["state"], steps["action"], strict=True)
    }
    assert page.locator(".exact .passed").count() == 1
    assert page.is_hidden("#cut")


def test_a_path_starts_with_its_episode_or_says_that_it_is_cut(open_page):
    log = log_of("A 1 B 1 C 1 end", "B 1 A 1 end")
    page = open_page(rlsim.replay(log, "td0", steps=5, skip=1).html)
    scrub(page, 1)
    assert (page.inner_text(".path"), page.is_visible("#cut")) == ("Path: … → B → C", True)
    scrub(page, 3)
    assert page.inner_text(".path") == "Path: B → A"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["cliff", Corridor()], ids=["listed", "found"])
def test_controllers_end_each_episode_together_after_a_skip(open_page, source):
    learners, options = ["sarsa", "mc-control"], {"seed": 2}
    page = open_page(rlsim.replay(source, learners, episodes=33, skip=30, run=1, **options).html)
    for episodes in range(30, 34):
        result = rlsim.run(source, learners, episodes=episodes, runs=2, **options)
        values = result.values.query("run == 1")
        for panel, label in zip(page.evaluate(READ), learners, strict=False):
            own = values[values["learner"] == label]
            assert_shows(panel, own.fillna({"value": 0.0}))
        returns = result.metrics.query(f"run == 1 and episode == {episodes}")["episode_return"]
        said = [text.split()[4].rstrip(",") for text in page.locator(".metrics").all_inner_texts()]
        assert list(map(number, said)) == returns.tolist()
        page.click("#next-end")


def test_labels_stay_text(open_page):
    hostile = [
        "</script><b>x",
        "<!--<script>",
        "$data & \\u003c \"'",
        "<img src=x onerror=alert(1)>",
    ]
    steps = {"episode": 0, "state": hostile, "action": hostile[::-1], "reward": 1.0}
    log = rlsim.source("log", data=pd.DataFrame(steps), label=hostile[3], ends="terminated")
    learner = rlsim.learner("td0", label="<i>alpha=1</i>")
    replay = rlsim.replay(log, learner)
    page = open_page(replay.html)
    page.click("#forward")
    (panel,) = page.evaluate(READ)
    assert (panel["title"], {name for name, _ in panel["values"]}) == ("<i>alpha=1</i>", {*hostile})
    assert page.inner_text("#title") == hostile[3]
    assert f"from {hostile[0]}, action {hostile[3]}" in page.inner_text("#story")
    assert page.locator("img").count() == 0


def test_a_notebook_shows_two_replays_apart(open_page):
    cells = [rlsim.replay(log_of(f'"&lt;" {reward} end'), "mc")._repr_html_() for reward in (1, 2)]
    page = open_page("<!doctype html><meta charset=utf-8>" + "".join(cells))
    first, second = page.main_frame.child_frames
    second.click("#forward")
    assert first.evaluate(READ)[0]["values"] == [['"&lt;"', "0"]]
    assert second.evaluate(READ)[0]["values"] == [['"&lt;"', "2"]]
    # Each frame takes the height of its page, and leaves no blank beneath it.
    first.wait_for_function("() => Math.abs(innerHeight - document.body.offsetHeight) <= 2")


def test_values_that_overflow_are_shown_as_they_are(open_page):
    @attrs.define
    class Exploding(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self):
            self.values[1:4] = (abs(self.values[1:4]) + 1) * [1e200, -1e200, np.nan]

    page = open_page(rlsim.replay("random-walk", [Exploding, "td0"], steps=3).html)
    page.keyboard.press("ArrowRight")
    assert [text for _, text in page.evaluate(READ)[0]["values"][:3]] == ["1e200", "−1e200", "NaN"]
    page.keyboard.press("ArrowRight")
    panel, sound, _ = page.evaluate(READ)
    assert [text for _, text in panel["values"][:3]] == ["∞", "−∞", "NaN"]
    assert (panel["alarm"], panel["error"], sound["alarm"]) == ("diverged at step 1", "∞", "")


@pytest.mark.parametrize(("source", "learners"), [("gridworld", LECTURE), ("cliff", ["sarsa"])])
def test_a_phone_keeps_the_controls_and_the_agent_in_sight(open_page, source, learners):
    page = open_page(rlsim.replay(source, learners, episodes=1).html, 390, 844)
    page.keyboard.press("End")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    agent = page.locator(".here").first.bounding_box()
    assert 0 <= agent["x"] <= 390 - agent["width"]
    page.evaluate("scrollTo(0, 9999)")
    assert page.locator("#forward").bounding_box()["y"] >= 0


def test_the_lectures_page_fits_a_projector(open_page):
    page = open_page(rlsim.replay("gridworld", LECTURE, episodes=3).html)
    assert len({each.bounding_box()["y"] for each in page.locator("section").all()}) == 1
    assert page.evaluate("document.documentElement.scrollHeight") == 720
