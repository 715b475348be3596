"""Questions never pool. The reference for each is an experiment that asks none."""

import attrs
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import rlsim
from rlsim import question
from tests.helpers import close, refused

LEARNERS = [rlsim.learner("td0", alpha=[0.05, 0.2, 0.5]), "mc"]
WALK = rlsim.source("random-walk", states=5)
GARNETS = rlsim.source("garnet", states=5, seed=[3, 0, 2, 1])
SOURCES = {"one": [WALK], "seeds": GARNETS, "several": [GARNETS[:2], WALK, GARNETS[2:]]}
GAMMAS = [0.5, 0.9]
OF_QUESTIONS = ["question", "question_gamma"]
TABLES = [
    lambda result: result.summary("final"),
    lambda result: result.summary(by_source=True),
    lambda result: result.curves(),
    lambda result: result.curves(by_source=True),
    lambda result: result.compare("mc"),
    lambda result: result.best(),
    lambda result: result.tuned().summary(),
    lambda result: result.tuned().compare("td0"),
    lambda result: result.tuned().values,
    lambda result: result.bias_variance(),
    lambda result: result.bias_variance(by_source=True),
]


def run(sources=WALK, learners=LEARNERS, **keywords):
    usual = {"steps": 60, "every": 20, "runs": 4, "workers": 1}
    return rlsim.run(sources, learners, **usual | keywords)


def same(ours, theirs):
    ours = ours.drop(columns=ours.filter(regex="^question").columns).reset_index(drop=True)
    pd.testing.assert_frame_equal(ours, theirs, check_categorical=False)


def lines(panel):
    return [line.get_ydata() for line in panel.lines]


def titles(figure):
    return [panel.get_title() for panel in figure.axes if panel.get_label() != "<colorbar>"]


def asked(result):
    return list(result.summary()["question"].unique())


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=SOURCES)
def pair(request):
    """A result with questions, and one with none for each of them."""
    sources = SOURCES[request.param]
    return run(sources, gamma=GAMMAS), {gamma: run(sources, gamma=gamma) for gamma in GAMMAS}


@pytest.fixture(scope="module")
def walk():
    return run(gamma=GAMMAS), {gamma: run(gamma=gamma) for gamma in GAMMAS}


@pytest.mark.parametrize("table", TABLES)
def test_each_question_has_the_rows_and_columns_that_it_has_alone(table, pair):
    together, alone = pair
    whole = table(together)
    for gamma in GAMMAS:
        rows = whole[whole["question"] == f"gamma={gamma}"]
        assert (rows["question_gamma"] == gamma).all()
        same(rows, table(alone[gamma]))


@pytest.mark.parametrize("table", TABLES)
def test_a_lone_question_is_named_too(table, walk):
    together, alone = walk
    for result in (run(gamma=[0.9]), together.select(questions="gamma=0.9")):
        assert set(table(result)["question"]) == {"gamma=0.9"}
        same(table(result), table(alone[0.9]))


def test_a_table_has_a_column_for_each_question(pair):
    together, alone = pair
    table = together.table()
    for gamma in GAMMAS:
        own = alone[gamma].table()
        for problem in own:
            name = f"{problem}: " * (own.shape[1] > 1) + f"gamma={gamma}"
            for ours, theirs in zip(table[name], own[problem], strict=True):
                assert str(ours) == str(theirs)
    assert list(together.select(sources=together.layout.sources[0]["source"]).table()) == [
        "gamma=0.5",
        "gamma=0.9",
    ]


def test_each_question_has_its_own_best_in_bold(walk, tmp_path):
    together, alone = walk
    written = [each.export(tmp_path, "md", tables=["summary"], overwrite=True)[0].read_text()
               for each in (together, *alone.values())]  # fmt: skip
    bold = [[line.split("**")[1] for line in text.splitlines() if "**" in line] for text in written]
    assert bold[0] == bold[1] + bold[2]
    assert len(bold[0]) == 2


def test_each_question_has_the_panels_that_it_has_alone(pair):
    together, alone = pair
    draws = rlsim.Result.plot, rlsim.Result.plot_values, lambda result: result.plot(x="alpha")
    for draw in (*draws, lambda result: result.tuned().plot()):
        panels = {panel.get_title(): panel for panel in draw(together).axes}
        for gamma in GAMMAS:
            for own in draw(alone[gamma]).axes:
                ours = panels.pop(f"{own.get_title()}\nγ = {gamma}".strip())
                close(np.concatenate(lines(ours)), np.concatenate(lines(own)))
        assert not panels


def test_questions_colour_lines_or_lie_along_the_axis_with_their_seeds_pooled():
    together = run(GARNETS, "mc", gamma=GAMMAS)
    alone = [run(GARNETS, "mc", gamma=gamma) for gamma in GAMMAS]
    for column in OF_QUESTIONS:
        (panel,) = together.plot(by=column).axes
        assert [line.get_label() for line in panel.lines] == ["γ = 0.5", "γ = 0.9"]
        close(lines(panel), [each.curves()["rmse"] for each in alone])
        (panel,) = together.plot(x=column).axes
        close(lines(panel), [[each.summary()["rmse"][0] for each in alone]])
        assert titles(together.plot(panel=column)) == ["γ = 0.5", "γ = 0.9"]
    assert panel.get_xlabel() == "γ"


def test_what_else_tells_questions_apart_is_never_joined_into_a_line():
    sweeps = [
        question(reward=lambda t: t.reward, gamma=GAMMAS, label="paid"),
        question(reward=lambda _: 1.0, gamma=GAMMAS, label="time"),
    ]
    result = run(learners="mc", questions=sweeps)
    errors = result.summary()["rmse"].to_numpy().reshape(2, 2)
    figure = result.plot(x="question_gamma")
    assert titles(figure) == ["paid", "time"]
    close([lines(panel)[0] for panel in figure.axes], errors)
    close(lines(result.plot(x="question_gamma", by="question").axes[0]), errors)
    assert titles(result.plot_values(columns="question_gamma")) == [
        f"{label}\nγ = {gamma}" for label in ("paid", "time") for gamma in GAMMAS
    ]


def test_questions_in_one_panel_each_have_their_true_values(walk):
    together, alone = walk
    (panel,) = together.select("mc").plot_values(rows="group", columns="learner").axes
    own = [lines(each.select("mc").plot_values().axes[0]) for each in alone.values()]
    close(lines(panel), [own[0][0], own[1][0], own[0][1], own[1][1]])


def test_a_lone_question_is_in_the_title(walk):
    lone = walk[0].select(questions={"gamma": 0.9})
    assert lone.plot().get_suptitle() == lone.plot_values().get_suptitle() == "γ = 0.9"
    assert lone.plot(title="Walk").get_suptitle() == "Walk\nγ = 0.9"
    assert "gamma=0.9" in repr(lone.table()).splitlines()[0]


def test_maps_have_each_questions_truth_and_visits_share_a_scale():
    result = run("gridworld", "td0", questions=question(visits=[1, 5], gamma=GAMMAS))
    for split in ({}, {"columns": "question"}):
        figure = result.plot_values(x="column", y="row", **split)
        images = {panel.get_title(): panel.images[0] for panel in figure.axes if panel.images}
        for state, gamma in np.ndindex(2, 2):
            state, gamma = [1, 5][state], GAMMAS[gamma]
            exact = rlsim.solve("gridworld", question=question(visits=state, gamma=gamma))
            image = images[f"visits = {state}, γ = {gamma}\nexact"]
            close(image.get_array().compressed(), exact.loc[1:14])
            assert image.norm is images[f"visits = 1, γ = {gamma}"].norm
        assert len({id(image.norm) for image in images.values()}) == 2
    with refused("would mix several values of question"):
        result.plot_values(x="column", y="row", rows="group", columns="question_gamma")


def test_each_question_has_its_own_policy():
    keywords = {"predict": "q", "runs": 1, "steps": 300}
    both = [question(reward=1, label="stay"), question(label="leave")]
    result = run(["gridworld", "cliff"], "td0", questions=both, gamma=0.9, **keywords)
    with refused("2 questions, each with its own policy; name one, such as question='stay'"):
        result.policy(source="gridworld")
    with refused("2 sources"):
        result.policy(question="leave")
    alone = run("gridworld", "td0", gamma=0.9, **keywords).policy()
    pd.testing.assert_frame_equal(result.policy(source="gridworld", question="leave"), alone)
    assert titles(result.select(sources="gridworld").plot_policy())[::2] == [
        "stay\ntd0",
        "leave\ntd0",
    ]


@attrs.define(slots=False)
class Coin(rlsim.Source):
    """It knows its own values, and has no model to work out any others from."""

    def problem(self, task):
        def stream(rng):
            while True:
                paid = rng.integers(2, size=100)
                yield rlsim.Transitions.of(state=[0] * 100, reward=paid, next_state=0)

        truth = [0.5 / (1 - task.gamma)]
        return rlsim.Problem(stream=stream, gamma=task.gamma, states=["on"], true_values=truth)


def test_a_question_with_no_truth_has_blanks_and_no_rank():
    both = [question(reward=1, label="unknown"), question(label="known")]
    result, alone = run(Coin(), questions=both, gamma=0.5), run(Coin(), gamma=0.5)
    for table in TABLES[:6] + TABLES[-2:]:
        whole = table(result)
        same(whole[whole["question"] == "known"], table(alone))
    assert result.summary()["rmse"].isna().tolist() == [True] * 4 + [False] * 4
    assert list(result.table()) == asked(result.tuned()) == ["known"]
    assert titles(result.plot()) == titles(result.plot_values()) == ["unknown", "known"]
    assert [each.get_text() for each in result.plot().axes[0].texts] == ["not measured here"]


HORIZONS = question(gamma=GAMMAS)
TIMES = question(reward=1, gamma=GAMMAS, label="time")
VISITS = question(visits="each", gamma=0.9)


@pytest.fixture(scope="module")
def varied():
    return run(learners="td0", questions=[HORIZONS, TIMES, VISITS], runs=1)


@pytest.mark.parametrize(
    ("given", "labels"),
    [
        ("gamma=0.9", ["gamma=0.9"]),
        ("time", ["time(gamma=0.5)", "time(gamma=0.9)"]),
        ({"gamma": 0.5}, ["gamma=0.5", "time(gamma=0.5)"]),
        ({"question_gamma": 0.5, "name": "time"}, ["time(gamma=0.5)"]),
        ({"visits": [2, 4]}, ["visits=2, gamma=0.9", "visits=4, gamma=0.9"]),
        (HORIZONS, ["gamma=0.5", "gamma=0.9"]),
        (TIMES[::-1], ["time(gamma=0.9)", "time(gamma=0.5)"]),
        (question(reward=1), ["time(gamma=0.5)", "time(gamma=0.9)"]),
        (VISITS, [f"visits={state}, gamma=0.9" for state in range(1, 6)]),
        ([TIMES[0], "gamma=0.5"], ["time(gamma=0.5)", "gamma=0.5"]),
    ],
)
def test_questions_are_selected_in_the_order_given(given, labels, varied):
    chosen = varied.select(questions=given)
    assert asked(chosen) == [each["label"] for each in chosen.experiment["questions"]] == labels
    for label, rows in chosen.values.groupby("question"):
        close(rows["value"], varied.values["value"][varied.values["question"] == label])


def test_a_question_that_was_not_asked_is_refused(varied, walk):
    for given, message in [
        ("tim", "unknown question 'tim'"),
        ({"gamma": 0.7}, "no such question has gamma=0.7"),
        (question(gamma=0.7), "unknown question 'gamma=0.7'"),
        (question(gamma=0.5, label="other"), "unknown question 'other'"),
        (0.5, "select a question by its name or parameters"),
        (WALK, "select a question by its name or parameters"),
    ]:
        with refused(message):
            varied.select(questions=given)
    with refused("has no questions"):
        walk[1][0.5].select(questions="gamma=0.5")


def test_a_grown_folder_keeps_apart_the_runs_that_were_asked_nothing(tmp_path):
    before = run(GARNETS, out=tmp_path)
    run(GARNETS, gamma=GAMMAS, out=tmp_path)
    grown, alone = rlsim.load(tmp_path), run(GARNETS, gamma=0.5)
    for table in TABLES:
        whole = table(grown)
        same(whole[whole["question"].isna()], table(before))
        same(whole[whole["question"] == "gamma=0.5"], table(alone))
    assert list(grown.table()) == ["no question", "gamma=0.5", "gamma=0.9"]
    assert (
        titles(grown.plot()) == titles(grown.plot_values()) == ["no question", "γ = 0.5", "γ = 0.9"]
    )
    assert len(grown.select(sources="garnet").summary()) == 3 * 4
    pd.testing.assert_frame_equal(grown.select(questions="no question").summary(), before.summary())


@pytest.fixture(scope="module")
def many():
    return run(gamma=np.arange(51) / 100, runs=2)


def test_many_questions_print_down_the_side_and_a_few_are_drawn(many, tmp_path):
    table = many.table()
    assert table.shape == (4, 51)
    printed = repr(table).splitlines()
    assert [printed[i].split()[0] for i in (0, 1, 20)] == ["question", "gamma=0", "gamma=0.5"]
    assert "20 of the 51 questions" in printed[-1]
    assert "20 of the 51 questions" in table._repr_html_()
    assert repr(table.T) == repr(table)
    assert rlsim.write_table(table, tmp_path / "table.md").read_text().count("\n| gamma=") == 51
    sample = [f"γ = {tenths / 10:g}" for tenths in range(6)]
    for figure in (many.plot(), many.plot_values(), many.plot(panel="question_gamma")):
        assert titles(figure) == sample
        assert figure.get_suptitle().startswith("6 of 51 questions")
    close(lines(figure.axes[-1]), lines(run(gamma=0.5, runs=2).plot().axes[0]))
    (panel,) = many.select("mc").plot(by="question").axes
    assert [line.get_label() for line in panel.lines] == sample


def test_an_axis_takes_every_question(many):
    figure = many.select("mc").plot(x="question_gamma")
    close(lines(figure.axes[0]), [many.select("mc").summary()["rmse"]])
    assert not figure.get_suptitle()
    result = run(rlsim.source("random-walk", states=15), "mc", questions=VISITS)
    exact = result.plot_values(x="question_visits", y="state").axes[1].images[0].get_array()
    close(exact, np.linalg.inv(np.eye(15) - 0.45 * (np.eye(15, k=1) + np.eye(15, k=-1))))


STUDY = """
steps = 60
runs = 4
gamma = {gammas}
source = {{ name = "random-walk", states = 5 }}
learners = [{{ name = "td0", alpha = [0.05, 0.2, 0.5] }}, "mc"]
[report]
{report}
"""


def test_reports_and_commands_select_questions(cli, tmp_path):
    study = STUDY.format(gammas=[0.5, 0.7, 0.9], report="questions = { gamma = [0.5, 0.9] }")
    (tmp_path / "a.toml").write_text(study)
    printed = cli("run", "a.toml", "--out", "a")
    assert [printed.count(f"gamma={gamma}") for gamma in (0.5, 0.7, 0.9)] == [4, 0, 4]
    assert cli("table", "a").split()[:3] == ["learner", "gamma=0.5", "gamma=0.9"]
    assert cli("table", "a", "-q", "gamma=0.7").split()[:3] == [
        "learner",
        "gamma=0.7",
        "td0(alpha=0.05)",
    ]
    cli("export", "a", "-q", "gamma=0.9", "--table", "summary")
    exported = pd.read_csv(tmp_path / "a/export/summary.csv")
    close(exported["rmse"], run(gamma=0.9, every=None).summary()["rmse"])
    assert "figure.png" in cli("plot", "a", "-q", "gamma=0.5,0.7", "-x", "question_gamma")


def test_the_command_prints_the_values_of_a_few_questions_that_have_no_truth(cli, tmp_path):
    (tmp_path / "a.csv").write_text("state,reward,next_state,terminated\na,1,b,0\nb,2,c,1\n")
    gammas = ",".join(str(each / 100) for each in range(51))
    printed = cli("run", "-s", "log path=a.csv", "-l", "mc", "--gamma", gammas, "--out", "a")
    assert "6 of the 51 questions" in printed
    rows = [line.split() for line in printed.splitlines() if line.startswith("gamma=")]
    close([float(row[-1]) for row in rows if row[-2] == "a"], 1 + 2 * np.arange(6) / 10)


@pytest.mark.parametrize("report", ["", 'by = ["question", "group"]', 'table = "csv"'])
def test_the_command_prints_a_spread_of_many_questions(report, cli, tmp_path):
    gammas = [each / 100 for each in range(51)]
    (tmp_path / "a.toml").write_text(STUDY.format(gammas=gammas, report=report))
    printed = cli("run", "a.toml", "--out", "a")
    assert len(printed.splitlines()) < 65
    assert "gamma=0 " in printed
    assert "gamma=0.5 " in printed
    assert ("best.csv has all 102" if "by" in report else "28 of 204 rows") in printed
