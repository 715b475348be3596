"""Replays of questions, against `rlsim.run` and sums by hand."""

from pathlib import Path

import numpy as np
import pytest

import rlsim
from rlsim.experiment import posing
from rlsim.replays import limits
from tests.helpers import close, log_of, refused
from tests.replays.helpers import READ, content, data_of, number, scrub, walker
from tests.replays.test_content import final
from tests.replays.test_page import assert_lists_changes, assert_shows

pytestmark = pytest.mark.xdist_group("browser")

ON_THE_GRID = [
    rlsim.question(gamma=0.5),
    rlsim.question(reward=1, policy="optimal", label="steps home"),
    rlsim.question(visits=5, gamma={6: 0}),
]
HALF = rlsim.learner("td0", alpha=0.5)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("source", "options"),
    [
        ("gridworld", {"questions": ON_THE_GRID}),
        ("gridworld", {"questions": ON_THE_GRID, "predict": "q"}),
        ("gridworld", {"questions": ON_THE_GRID, "compiled": False}),
        ("gridworld", {"questions": ON_THE_GRID[1]}),
        ("two-loops", {"gamma": [0, 0.5, 0.9]}),
        (rlsim.source("aliased", source="random-walk", width=5), {"gamma": [0.5, 1]}),
        (walker("a", "b", "a", "c"), {"questions": rlsim.question(visits=["a", "c"])}),
    ],
    ids=["grid", "q", "python", "one", "discounts", "aliased", "unlisted"],
)
def test_each_panel_ends_where_a_run_does(source, options):
    learners, options = [HALF, "td-lambda"], {"steps": 80, "every": 10} | options
    result = rlsim.run(source, learners, runs=3, **options)
    data = content(source, learners, run=2, skip=10, **options)
    values, metrics = (
        [rows for _, rows in frame.query("run == 2").groupby(["question", "learner"], sort=False)]
        for frame in (result.values, result.metrics)
    )
    assert len(data["learners"]) == len(values)
    for row, panel in enumerate(data["learners"]):
        stream = data["streams"][panel["stream"]]
        assert {data["questions"][stream["question"]]["label"]} == set(values[row]["question"])
        close(final(data, row), values[row]["value"])
        if truth := stream["board"]["truth"]:
            close(np.array(truth)[np.equal(stream["board"]["lacking"], 0)], values[row].true_value)
            close(panel["curve"][::10], metrics[row]["rmse"])


@pytest.mark.slow
def test_the_page_shows_the_numbers_of_a_run_under_each_question(open_page):
    learners, options = (
        [HALF, rlsim.learner("n-step", n=2, alpha=0.5)],
        {"questions": ON_THE_GRID, "steps": 60},
    )
    page = open_page(rlsim.replay("gridworld", learners, **options).html)
    kept = rlsim.recorder("snapshots", at=range(61))
    result = rlsim.run("gridworld", learners, every=1, recorders=kept, **options)
    keys = ["question", "learner", "step"]
    tables = dict(list(result.tables["snapshots"].groupby(keys, observed=True)))
    errors = result.metrics.set_index(keys)["rmse"]
    asked = [each.label for each in ON_THE_GRID]
    assert page.locator(".asked .name").all_inner_texts() == asked
    for step in (1, 2, 60, 17):
        scrub(page, step)
        sections = iter(page.evaluate(READ))
        for question in asked:
            for learner in result.values["learner"].unique():
                panel, now = next(sections), tables[question, learner, step]
                assert_shows(panel, now)
                assert_lists_changes(panel, tables[question, learner, step - 1], now)
                assert number(panel["error"]) == pytest.approx(
                    errors[question, learner, step], 5e-4
                )
            assert_shows(next(sections), now, "true_value")


def test_one_question_is_named_and_its_numbers_are_in_the_story(open_page):
    asked = rlsim.question(reward=3, policy="right", gamma={0: 0}, label="<b>home</b>")
    page = open_page(rlsim.replay("two-loops", HALF, questions=asked, gamma=0.5, steps=40).html)
    assert page.inner_text(".asked").strip() == "Question: <b>home</b> γ varies, off-policy"
    stories = []
    for step in range(1, 41):
        scrub(page, step)
        stories.append(page.inner_text("#story"))
    for said in (
        "from 0, action left, reward 3, to 1, γ = 0.5, ρ = 0.",
        "from 0, action right, reward 3, to 5, γ = 0.5, ρ = 2.",
        "reward 3, to 0, γ = 0, ρ = 1.",
    ):
        assert any(said in story for story in stories), said
    truth = dict(page.evaluate(READ)[-1]["values"])
    assert [number(truth[state]) for state in "876"] == [3, 4.5, 5.25]


def test_several_questions_share_the_path_and_tell_their_own_numbers(open_page):
    asked = [rlsim.question(gamma=0.5), rlsim.question(reward={"B": 6}, gamma={"C": 0.25})]
    page = open_page(rlsim.replay(log_of("A 2 B 4 C -8 end"), HALF, questions=asked).html)
    assert page.locator(".numbers").all_inner_texts() == ["", ""]
    scrub(page, 2)
    assert page.inner_text("#story").strip() == "Step 2 of 3, episode 1: from B, to C."
    assert page.locator(".numbers").all_inner_texts() == ["Reward 4.", "Reward 6, γ = 0.25."]
    assert [each["lit"] for each in page.evaluate(READ)] == [[["B", "0", "▲2"]], [["B", "0", "▲3"]]]
    assert "For gamma=0.5: Reward 4." in page.text_content("#spoken")


@pytest.mark.parametrize(("width", "n_rows"), [(360, 4), (1500, 2)])
def test_questions_stand_side_by_side_where_they_fit(open_page, width, n_rows):
    replay = rlsim.replay("gridworld", "td0", gamma=[0, 0.5, 0.9, 1], steps=9)
    page = open_page(replay.html, width=width)
    assert len({each.bounding_box()["y"] for each in page.locator(".question").all()}) == n_rows
    assert page.evaluate("document.documentElement.scrollWidth") == width


def test_each_question_has_its_own_scales():
    asked = rlsim.question(reward=[1, -100], gamma=0.5)
    small, large = content("two-loops", questions=asked, steps=20)["questions"]
    close([small["shades"], large["shades"]], [[0, 2], [-200, 0]])
    close([small["curveAxis"]["high"], large["curveAxis"]["high"]], [2, 200])


def test_only_the_question_that_blows_up_is_marked():
    data = content("baird", rlsim.learner("linear-td", alpha=0.05), gamma=[0, 0.99], steps=1500)
    assert [bool(each["alarms"]) for each in data["learners"]] == [False, True]
    assert [each["curveAxis"]["isLog"] for each in data["questions"]] == [False, True]


def test_a_discount_of_0_does_not_change_the_layout():
    asked = [rlsim.question(), rlsim.question(gamma={3: 0})]
    streams = content(rlsim.source("random-walk", states=5), questions=asked, steps=9)["streams"]
    assert [each["board"]["shape"] for each in streams] == ["line", "line"]


def test_the_page_does_not_name_the_folders_of_a_policy(tmp_path):
    path = tmp_path / "right.csv"
    path.write_text("state,action\n" + "".join(f"{state},right\n" for state in range(9)))
    asked = rlsim.question(policy=str(path), gamma=0.9)
    html = rlsim.replay("two-loops", "td0", questions=asked, steps=5).html
    assert data_of(html)["questions"][0]["label"] == "gamma=0.9, policy=right.csv"
    assert tmp_path.name not in html


def test_each_learner_counts_once_for_each_question():
    with refused("at most 8 panels.* 3 learners under 3 questions; ask a few at a time"):
        rlsim.replay("gridworld", ["td0", "mc", "n-step"], gamma=[0, 0.5, 1], steps=5)
    assert (
        len(content("gridworld", ["td0", "mc"], gamma=[0, 0.1, 0.5, 1], steps=5)["learners"]) == 8
    )


def test_too_many_questions_are_refused_before_any_is_solved(monkeypatch, cli):
    monkeypatch.delattr(posing, "posed")
    with refused("this has 14 questions"):
        rlsim.replay("gridworld", "td0", questions=rlsim.question(visits="each"), steps=5)
    flags = "-s", "gridworld", "-l", "td0", "-q", "visits=each", "--steps", 5
    assert "this has 14 questions" in cli("replay", *flags, code=2)


def test_questions_share_the_limit_on_changes(monkeypatch):
    monkeypatch.setattr(limits, "MOST_CHANGES", 14)
    log = log_of(*["A 1 B 1 C 1 end"] * 4)
    with refused("7 changes of entries for each question.*lower episodes to 2 or less"):
        rlsim.replay(log, HALF, gamma=[0.5, 1])
    assert len(content(log, HALF, gamma=[0.5, 1], episodes=2)["streams"]) == 2


def test_the_command_writes_what_the_function_does(cli):
    flags = "-s", "gridworld", "-l", "td0", "-q", "reward=1", "--gamma", "0.5,1", "--steps", 9
    cli("replay", *flags, "--out", "page.html")
    asked = rlsim.question(reward=1)
    page = rlsim.replay("gridworld", "td0", questions=asked, gamma=[0.5, 1], steps=9)
    assert Path("page.html").read_text(encoding="utf-8") == page.html
