"""How questions are given, named and refused."""

import collections

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim import InputError, question


def labels(asked, source="two-loops", **keywords):
    return list(rlsim.solve(source, questions=asked, **keywords))


def test_sweeps_make_a_grid_that_is_named_by_what_is_swept():
    asked = question(reward=[1, 2], gamma=np.array([0.5, 0.75]), policy="left", label="x")
    assert labels(asked) == [f"x(reward={r}, gamma={g})" for r in (1, 2) for g in (0.5, 0.75)]
    assert labels(question(reward=1, policy=["left", "right"])) == [
        "reward=1, policy=left",
        "reward=1, policy=right",
    ]
    assert labels(question(visits=0, label="hub"), gamma=(0.1, 0.2)) == [
        "hub(gamma=0.1)",
        "hub(gamma=0.2)",
    ]


def test_questions_that_would_share_a_label_are_kept_apart():
    def tax(t):
        return t.reward / 2

    asked = [question(reward=[tax, lambda t: 1, lambda t: 2]), question()]
    assert labels(asked) == [
        "reward=tax",
        "reward=<lambda>",
        "reward=<lambda> #2",
        "the source's own",
    ]


def test_a_tuple_is_a_state_and_a_list_of_numbers_is_a_policy():
    table = rlsim.solve("blackjack", questions=question(visits=(20, 5, False)))
    assert table.loc[(20, 5, False)].tolist() == [1.0]
    table = rlsim.solve("two-loops", questions=question(policy=[1] * 9))
    assert table.iloc[0].tolist() == pytest.approx([2 * 0.9**4 / (1 - 0.9**5)])


def test_later_edits_of_a_mapping_do_not_count():
    paid = {0: 1.0}
    asked = question(reward=paid, gamma=0)
    paid[0] = 5.0
    assert rlsim.solve("two-loops", question=asked)[0] == 1


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"gamma": 1.5}, "gamma must be a number from 0 to 1"),
        ({"gamma": []}, "the sweep over gamma is empty"),
        ({"gamma": [0.5, None]}, "holds None"),
        ({"gamma": {0: 2}}, "must be from 0 to 1, and is 2 in state 0"),
        ({"gamma": pd.Series({0: np.nan})}, "must be a finite number for each state"),
        ({"gamma": lambda state: None}, "must return a finite number, and gave None for 0"),
        ({"gamma": "discount"}, "would be a log's column"),
        ({"reward": np.inf}, "must be a finite number"),
        ({"reward": {99: 1}}, "unknown state 99"),
        ({"reward": lambda t: np.random.default_rng().random()}, "gave two numbers"),
        ({"reward": 1, "visits": 0}, "only one of the two"),
        ({"visits": range(10**6)}, "the limit is 100,000"),
        ({"policy": "lefty"}, "did you mean 'left'"),
        ({"policy": lambda _: np.random.default_rng().random(2)}, "draws its own actions"),
        ({"label": 3}, "a label must be text"),
    ],
)
def test_bad_input_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        rlsim.run("two-loops", "td0", questions=question(**given), steps=5)


@pytest.mark.parametrize(
    ("learner", "keywords", "message"),
    [
        ("td0", {"questions": []}, "questions is empty"),
        ("td0", {"questions": "gamma=0.5"}, "make each question with rlsim.question"),
        ("td0", {"questions": {"gama": 0.5}}, "did you mean 'gamma'"),
        ("td0", {"gamma": [0.5, 0.9], "policy": "optimal"}, '"optimal" depends on gamma'),
        ("td0", {"gamma": [0.5], "questions": question(gamma=0.9)}, "has its own discount"),
        ("td0", {"policy": "left", "questions": question(policy="right")}, "never takes"),
        ("sarsa", {"gamma": [0.5, 0.9]}, "its stream serves no other question"),
    ],
)
def test_an_experiment_that_cannot_be_read_one_way_is_refused(learner, keywords, message):
    with pytest.raises(InputError, match=message):
        rlsim.run("two-loops", learner, steps=5, **keywords)


def test_an_error_in_a_function_names_its_question():
    with pytest.raises(ZeroDivisionError) as error:
        rlsim.solve("two-loops", question=question(reward=lambda t: 1 / t.state, label="inverse"))
    assert error.value.__notes__[0].startswith("in the question inverse;")


@pytest.mark.parametrize("spelt", [(0, 1), "(0,1)", "(0, 1)"])
def test_a_tuple_is_found_however_it_is_spelt_among_states_that_are_not_listed(spelt):
    steps = [((0, 0), 0.0, (0, 1), False), ((0, 1), 0.0, None, True)]
    source = rlsim.source("generator", function=lambda _: steps * 3)
    asked = rlsim.question(visits=spelt)
    values = rlsim.run(source, "mc", questions=asked, gamma=0.5, episodes=3).values
    assert values["value"].tolist()[:2] == [0.5, 1.0]


def test_a_visit_to_what_is_no_label_is_refused():
    with pytest.raises(rlsim.InputError, match="visits must be"):
        rlsim.question(visits=[[[1]]])


@pytest.mark.parametrize(
    "reward",
    [lambda s: s == 8, lambda s: s in (1, 2), lambda s: {8: 1}.get(s, 0), lambda s: s != 8],
)
def test_a_reward_function_that_expects_a_state_is_refused(reward):
    with pytest.raises(rlsim.InputError, match="given the whole step"):
        rlsim.solve("two-loops", question=rlsim.question(reward=reward))


@pytest.mark.parametrize("given", [{"reward": np.eye(9)[0]}, {"policy": ["left"] * 9}])
def test_a_table_by_position_does_not_pass_for_a_sweep(given):
    with pytest.raises(rlsim.InputError, match="use a mapping or a Series"):
        rlsim.question(**given)


def test_a_default_that_would_be_ignored_is_refused():
    with pytest.raises(rlsim.InputError, match="defaultdict"):
        rlsim.question(gamma=collections.defaultdict(lambda: 1.0, {0: 0}))
    with pytest.raises(rlsim.InputError, match="defaultdict"):
        rlsim.learner("td-lambda", lam=collections.defaultdict(lambda: 0.2, {0: 0}))
    paid = rlsim.question(reward=collections.defaultdict(float, {8: 1}), gamma=0)
    assert rlsim.solve("two-loops", question=paid).tolist() == [0] * 8 + [1]


@pytest.mark.parametrize("given", [{"visits": "rigth"}, {"gamma": {"left": 0.5, "rigth": 0}}])
def test_a_state_that_a_stream_never_leaves_is_mentioned(given, caplog):
    steps = [("left", 0.0, "right", False), ("right", 1.0, None, True)]
    source = rlsim.source("generator", function=lambda _: steps * 3)
    rlsim.run(source, "td0", questions=rlsim.question(visits="right"), episodes=3)
    assert not caplog.text
    rlsim.run(source, "td0", questions=rlsim.question(**given), episodes=3)
    assert "names the state 'rigth', which the first run never left" in caplog.text


def test_a_state_that_is_left_is_not_mentioned_among_pairs(caplog):
    source, asked = rlsim.source("blackjack", decks=1), rlsim.question(visits=(13, 10, False))
    rlsim.run(source, "td0", questions=asked, predict="q", episodes=400)
    assert "never left" not in caplog.text


def test_a_function_that_never_pays_is_mentioned(caplog):
    rlsim.solve("cliff", question=rlsim.question(reward=lambda t: t.next_state == 47))
    assert "pays on no step" not in caplog.text
    rlsim.solve("cliff", question=rlsim.question(reward=lambda t: t.next_state == (3, 11)))
    assert "pays on no step" in caplog.text
    rlsim.solve("cliff", question=rlsim.question(reward=lambda t: t.next_state == "goal"))
    assert caplog.text.count("pays on no step") == 2


def test_the_advice_on_last_rows_keeps_the_steps_that_terminate():
    ended = [(1, "a", 1, 10, False), (1, "b", 2, 20, True)]
    cut = [(2, "a", 1, 10, False), (2, "b", 2, 20, False), (2, "a", None, 100, False)]
    log = pd.DataFrame(ended + cut, columns=["episode", "state", "reward", "cost", "terminated"])
    with pytest.raises(
        rlsim.InputError, match=r"Only where .* terminates.*last_rows='state-if-cut'$"
    ):
        rlsim.estimate(log, questions=rlsim.question(reward="cost"), ignore=True)


def test_recorders_follow_a_discount_that_varies():
    source, lap = rlsim.source("two-loops", time_limit=20), (1 - 0.9**5) / 0.1
    asked, recorders = rlsim.question(reward=1, gamma={0: 0}), ["episodes", "steps", "stream"]
    result = rlsim.run(source, "td0", questions=asked, episodes=20, recorders=recorders)
    assert np.allclose(result.metrics[["episode_return", "mean_return"]], lap)
    again = rlsim.estimate(
        result.tables["stream"], "batch-td", questions=rlsim.question(gamma="discount")
    )
    assert np.isclose(again.set_index("state")["value"][0], lap)


def test_a_model_that_names_no_final_state_does_not_make_one_up():
    rows = [["up", "down", 1, 1, False], ["down", None, 1, 0, True]]
    table = pd.DataFrame(
        rows, columns=["state", "next_state", "probability", "reward", "terminated"]
    )
    model = rlsim.source("model", data=table)
    careless = rlsim.question(reward=lambda t: t.next_state == "down")
    with pytest.raises(rlsim.InputError, match="is not known after"):
        rlsim.solve(model, question=careless)
    careful = rlsim.question(reward=lambda t: not t.terminated and t.next_state == "down")
    assert rlsim.solve(model, question=careful).to_dict() == {"up": 1, "down": 0}


def test_solve_finds_the_best_policy_for_each_discount():
    at_the_hub = rlsim.solve("two-loops", gamma=[0.5, 0.9], policy="optimal").loc[0]
    assert np.allclose(at_the_hub, [1 / (1 - 0.5**5), 2 * 0.9**4 / (1 - 0.9**5)])


def test_a_questions_amounts_on_rows_that_are_no_steps_are_not_lost_in_silence(caplog):
    log = pd.DataFrame(
        {
            "episode": [1, 1, 2, 2],
            "state": ["a", "gone"] * 2,
            "action": ["wait", None] * 2,
            "reward": [10, None] * 2,
            "fee": [1, 50] * 2,
            "terminated": [False, True] * 2,
        }
    )
    keywords = {"questions": rlsim.question(reward="fee"), "ignore": True}
    with pytest.raises(rlsim.InputError, match="'fee' pays on 2 last rows"):
        rlsim.estimate(log, "batch-td", **keywords)
    assert rlsim.estimate(log, "batch-td", last_rows="state", **keywords)["value"].tolist() == [1]
    assert "'fee' pays on 2 last rows" in caplog.text
