"""How questions are given, named and refused."""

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
        ("td0", {"gamma": [0.5], "questions": question(gamma=0.9)}, "has its own gamma"),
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
    assert error.value.__notes__ == ["in the question inverse"]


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
