import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused, table

WALK = rlsim.source("random-walk", states=2)
TIDY = pd.DataFrame({"state": [2, 1, 2], "action": ["right", "right", "left"], "value": [4, 2, 3]})


def start(initial, source=WALK, **keywords):
    return table(source, rlsim.learner("td0", alpha=0, initial=initial), episodes=1, **keywords)


@pytest.mark.parametrize(
    "initial",
    [
        pd.Series({2: 20, 1: 10}),
        pd.DataFrame({"guess": {2: 20, 1: 10}}),
        pd.DataFrame({"state": [2, 1], "value": [20, 10], "visits": 5}),
    ],
)
def test_labels_decide_where_a_value_goes(initial):
    close(start(initial), [10, 20])
    close(start(initial, predict="q"), [10, 10, 20, 20])


@pytest.mark.parametrize(
    ("initial", "expected"),
    [
        (TIDY, [0, 2, 3, 4]),
        (TIDY.set_index(["state", "action"])["value"], [0, 2, 3, 4]),
        (pd.DataFrame({"right": {2: 4, 1: 2}, "left": {2: 3, 1: 1}}), [1, 2, 3, 4]),
        (pd.DataFrame({"right": {2: 4}}), [0, 0, 0, 4]),
        ({(1, "left"): 1, 1: 2}, [1, 2, 0, 0]),
    ],
)
def test_action_values_by_label(initial, expected):
    close(start(initial, predict="q"), expected)


def test_an_index_may_spread_a_state_over_levels():
    keys = ["player", "dealer", "usable_ace", "action"]
    values = rlsim.run("blackjack", "td0", episodes=1, predict="q").values
    shuffled = values.set_index(keys)["true_value"].sample(frac=1, random_state=0)
    close(start(shuffled, "blackjack", predict="q"), values["true_value"])


@pytest.mark.parametrize(
    ("initial", "message"),
    [
        (pd.DataFrame({"state": [1, 1], "value": [1, 2]}), "more than once"),
        (pd.DataFrame({"left": [1], "right": [2]}), "needs the columns state and value"),
        (pd.DataFrame({"value": {"x": 1}}), "unknown state 'x'"),
        ("zero", "must be a number or a mapping"),
    ],
)
def test_an_initial_that_cannot_be_placed_is_refused(initial, message):
    with refused(message):
        start(initial)
