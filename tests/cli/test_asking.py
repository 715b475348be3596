"""Questions in `rlsim run`, in `rlsim solve` and in experiment files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close

LOOPS = 'steps = 50\nsource = "two-loops"\nlearners = "td0"\n'
TO_THE_HUB = [2 * 0.9**4, 0, 0, 0, 0, 2 * 0.9**3, 2 * 0.9**2, 2 * 0.9, 2]
"""Going right, with a discount of 0.9 that is 0 at the hub."""


def successors(gamma):
    """Of the two loops, under the even policy."""
    moves = np.zeros((9, 9))
    moves[range(1, 9), [2, 3, 4, 0, 6, 7, 8, 0]] = 1
    moves[0, [1, 5]] = 0.5
    return np.linalg.inv(np.eye(9) - gamma * moves)


@pytest.fixture
def run(cli):
    def run_file(text, *flags, code=0):
        Path("asked.toml").write_text(text, encoding="utf-8")
        return cli("run", "asked.toml", "--out", "out", *flags, code=code)

    return run_file


def truths():
    rows = pd.read_csv("out/values.csv").groupby("question", sort=False)
    return {question: own["true_value"].to_numpy() for question, own in rows}


def test_flags_a_file_and_python_give_one_result(cli, run):
    hub = "policy=right gamma={0=0} label='to the hub'"
    flags = "-q", hub, "-q", "visits=0:2", "--gamma", 0.9, "--steps", 50, "--out", "flags"
    cli("run", "-s", "two-loops", "-l", "td0", *flags)
    run(
        f'{LOOPS}gamma = 0.9\n[[questions]]\npolicy = "right"\ngamma = {{0 = 0}}\n'
        'label = "to the hub"\n[[questions]]\nvisits = [0, 1]'
    )
    asked = [
        rlsim.question(policy="right", gamma={0: 0}, label="to the hub"),
        rlsim.question(visits=[0, 1]),
    ]
    values = rlsim.run("two-loops", "td0", questions=asked, gamma=0.9, steps=50).values
    for folder in ("flags", "out"):
        pd.testing.assert_frame_equal(rlsim.load(folder).values, values)
    close(list(truths().values()), [TO_THE_HUB, *successors(0.9).T[:2]])


def test_a_lone_table_with_keys_that_are_text_under_several_discounts(run):
    run(f'{LOOPS}gamma = [0.5, 0.9]\n[questions]\nreward = {{0 = 1, "3" = -2}}')
    close(list(truths().values()), [successors(g)[:, [0, 3]] @ [1, -2] for g in (0.5, 0.9)])


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("line", "flags"),
    [
        ('visits = "(20, 2, False)"', ()),
        ("visits = [[20, 2, false]]", ()),
        ('reward = {"(20,2,False)" = 1}', ()),
        ("", ("-q", "visits=(20,2,False)")),
    ],
)
def test_a_state_that_is_a_tuple(run, line, flags):
    run(f'steps = 5\nsource = "blackjack"\nlearners = "td0"\n[[questions]]\n{line}', *flags)
    values = pd.read_csv("out/values.csv").set_index("state")["true_value"]
    # From 19 only an ace leads there, and at 20 the policy sticks.
    close(values[["(20, 2, False)", "(19, 2, False)", "(20, 3, False)"]], [1, 1 / 13, 0])


def test_a_policy_in_a_file(run):
    Path("right.csv").write_text("state,action\n" + "".join(f"{s},right\n" for s in range(9)))
    run(f'{LOOPS}gamma = 0.9\n[[questions]]\npolicy = "right.csv"\ngamma.0 = 0')
    close(*truths().values(), TO_THE_HUB)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[[question]]\nreward = 1", "did you mean 'questions'"),
        ("[[questions]]\nlable = 'a'", "did you mean 'label'"),
        ("[[questions]]\nlabel = 3", "a label must be text"),
        ("[[questions]]\nreward = true", "must be a finite number"),
        ("[[questions]]\nreward = []", "sweep over reward is empty"),
        ("[[questions]]\nreward = {0 = 'a'}", "numbers"),
        ("[[questions]]\nreward = {hub = 1}", "the state 'hub'"),
        ("[[questions]]\ngamma = '0.9'", "a log's column"),
        ("[[questions]]\ngamma = {0 = 2}", "from 0 to 1"),
        ("[[questions]]\nvisits = {0 = 1}", "a state's label or a list"),
        ("questions = []", "questions is empty"),
        ("questions = 'reward=1'", "rlsim.question"),
    ],
)
def test_a_wrong_question_is_refused_in_one_line(run, text, message):
    (line,) = run(f"{LOOPS}gamma = 0.9\n{text}", code=2).splitlines()
    assert message in line


def test_questions_by_flag_replace_those_of_the_file_and_what_speaks_of_them(run):
    text = f'title = "Visits"\n{LOOPS}gamma = 0.9\n[[questions]]\nvisits = [0, 1]\n[[plots]]\n'
    said = run(text, "-q", "reward=1")
    assert "own figures are not drawn" in said
    assert "Visits" not in said
    close(truths()["reward=1"], 10)
    assert len(truths()) == 1


def test_gamma_by_flag_replaces_the_runs_and_not_a_questions_own(run):
    text = f"{LOOPS}gamma = [0.1, 0.2]\nquestions = [{{reward = 1}}, {{reward = 1, gamma = 0.9}}]"
    assert "has its own discount" in run(text, code=2)
    run(text, "--gamma", 0.5)
    close([each[0] for each in truths().values()], [2, 10])


def test_a_folder_is_reused_grows_by_questions_and_lists_them(run):
    first = f'{LOOPS}gamma = 0.9\n[[questions]]\nlabel = "mine"\nreward = {{0 = 1}}\n'
    run(first)
    parts = set(Path("out/runs").iterdir())
    run(first)
    assert set(Path("out/runs").iterdir()) == parts
    run(f"{first}[[questions]]\nvisits = [1, 2]")
    assert set(Path("out/runs").iterdir()) > parts
    close(list(truths().values()), successors(0.9).T[:3])
    asked = [rlsim.question(reward={0: 1}), rlsim.question(visits=[1, 2])]
    fresh = rlsim.run("two-loops", "td0", questions=asked, gamma=0.9, steps=50)
    close(rlsim.load("out").values["value"], fresh.values["value"])
    assert "the question mine changed" in run(first.replace("0 = 1", "0 = 2"), code=2)

    run(f"{LOOPS}gamma = 0.9")
    saved = json.loads(Path("out/experiment.json").read_text(encoding="utf-8"))
    assert saved["experiment"]["questions"] == [
        {"label": "mine", "reward": {"0": 1}},
        {"label": "visits=1", "visits": 1},
        {"label": "visits=2", "visits": 2},
        None,
    ]
    assert [each["name"] for each in saved["experiment"]["sources"]] == ["two-loops"] * 4
    assert [row.get("question_visits") for row in saved["layout"]["sources"]] == [None, 1, 2, None]


def test_solve_prints_and_writes_a_column_for_each_question(cli):
    said = cli("solve", "two-loops", "-q", "visits=each", "--gamma", 0.9, "--out", "m.csv")
    policy, heading, *rows = said.splitlines()
    assert policy == "Under the policy 'uniform'."
    assert heading.split() == ["state", *(f"visits={state}" for state in range(9))]
    np.testing.assert_allclose(np.loadtxt(rows)[:, 1:], successors(0.9), 1e-5)
    close(pd.read_csv("m.csv", index_col="state"), successors(0.9))


def test_solve_takes_several_discounts_with_a_horizon_and_for_actions(cli):
    flags = "--gamma", "0.5,1", "--horizon", 5, "--predict", "q", "--policy", "left"
    said = cli("solve", "two-loops", *flags).splitlines()
    assert said[0] == "The rewards of the next 5 steps:"
    assert [line.split() for line in said[1:4]] == [
        ["state", "action", "gamma=0.5", "gamma=1"],
        ["0", "left", "1", "1"],
        ["0", "right", "0.125", "2"],
    ]


def test_solve_names_the_default_policy_only_if_a_question_is_under_it(cli):
    hub = "solve", "two-loops", "--gamma", 0.9, "-q", "policy=right gamma={0=0} label=state"
    close(np.loadtxt(cli(*hub).splitlines()[1:])[:, 1], TO_THE_HUB)
    assert "'uniform', unless a question has its own" in cli(*hub, "-q", "reward=1")


def test_solve_prints_what_fits_of_a_thousand_questions_and_writes_them_all(cli):
    flags = "solve", "two-loops", "-q", "reward=0:1000", "--gamma", 0.5
    *table, last = cli(*flags).splitlines()
    assert max(map(len, table)) <= 110
    shown = len(table[1].split()) - 1
    assert last == f"That is {shown} of 1,000 questions; --out FILE writes them all."
    assert cli(*flags, "--out", "all.csv").endswith("all.csv has them all.\n")
    close(pd.read_csv("all.csv", index_col="state").iloc[4], 2 * np.arange(1000))


def test_a_policy_file_is_found_beside_the_experiment_and_labelled_by_its_name(cli):
    Path("study").mkdir()
    rows = [f"{state},right,1" for state in range(9)]
    Path("study/p.csv").write_text("\n".join(["state,action,probability", *rows]))
    Path("study/e.toml").write_text(f'{LOOPS}gamma = 0.9\n[[questions]]\npolicy = "p.csv"\n')
    cli("run", "study/e.toml", "--out", "out")
    values = rlsim.load("out").values
    assert set(values["question"]) == {"policy=p.csv"}
    close(values["true_value"].iloc[0], 2 * 0.9**4 / (1 - 0.9**5))


@pytest.mark.parametrize("heading", ["", "[[questions]]\n"])
def test_a_study_with_a_policy_file_resumes_from_anywhere(cli, heading):
    def write_policy(action):
        rows = [f"{state},{action},1" for state in range(9)]
        Path("p.csv").write_text("\n".join(["state,action,probability", *rows]))

    Path("e.toml").write_text(f'{LOOPS}{heading}policy = "p.csv"\n')
    write_policy("right")
    cli("run", Path("e.toml").resolve(), "--out", "out")
    cli("run", "e.toml", "--out", "out")
    write_policy("left")
    cli("run", "e.toml", "--out", "out", code=2)
