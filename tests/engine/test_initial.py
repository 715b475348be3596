import io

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


SQUARE = pd.DataFrame([[0.0, 1.0], [10.0, 11.0]]).rename_axis(index="state")
ON_PAIRS = [("q-learning", {}), ("linear-sarsa", {}), ("linear-td", {"predict": "q"})]


def first_values(name, keywords, **given):
    source = rlsim.source("garnet", states=2, actions=2, branching=2)
    learner = rlsim.learner(name, alpha=1e-300, **given)
    return rlsim.run(source, learner, steps=1, **keywords).values["value"]


@pytest.mark.parametrize(("name", "keywords"), ON_PAIRS)
def test_one_name_is_enough_to_tell_states_from_actions(name, keywords):
    by_action = SQUARE.unstack()
    names = [["action", None], ["action", "s"], ["Action", "State"]]
    for given in (SQUARE, SQUARE.T, by_action, *map(by_action.rename_axis, names)):
        close(first_values(name, keywords, initial=given), [0, 1, 10, 11])


@pytest.mark.parametrize(("name", "keywords"), ON_PAIRS)
def test_numbers_by_action_are_not_taken_for_those_by_state_or_feature(name, keywords):
    by_action = pd.Series([5.0, 7.0]).rename_axis("action")
    for parameter in ["initial", *["initial_weights"] * name.startswith("linear")]:
        with pytest.raises(rlsim.InputError, match="must be labelled by"):
            first_values(name, keywords, **{parameter: by_action})


@pytest.mark.parametrize(("name", "keywords"), ON_PAIRS[1:])
def test_weights_go_by_action_and_feature_and_a_blank_is_no_zero(name, keywords):
    weights = SQUARE.stack().rename_axis(["feature", "action"])
    close(first_values(name, keywords, initial_weights=weights), [0, 1, 10, 11])
    for blank in (weights.where(weights > 0), {0: float("nan"), 1: 1.0}):
        with pytest.raises(rlsim.InputError, match="must be finite"):
            first_values(name, keywords, initial_weights=blank)


def through_csv(frame):
    return pd.read_csv(io.StringIO(frame.to_csv()), index_col=0)


def test_a_column_with_no_name_is_not_taken_for_action_zero():
    lone = pd.Series([5.0, 7.0]).to_frame()
    for given in (lone, through_csv(lone)):
        close(first_values("q-learning", {}, initial=given), [5, 5, 7, 7])
    close(first_values("q-learning", {}, initial=lone.rename_axis(columns="action")), [5, 0, 7, 0])


def test_action_values_survive_a_file_that_makes_their_labels_text():
    close(first_values("q-learning", {}, initial=through_csv(SQUARE)), [0, 1, 10, 11])
    values = rlsim.run("blackjack", "td0", episodes=1, predict="q").values
    saved = through_csv(values.assign(value=values["true_value"]))
    close(start(saved, "blackjack", predict="q"), values["true_value"])


def test_a_table_of_weights_needs_the_features_that_it_was_learned_with():
    def weights(*features, **given):
        learners = [rlsim.learner("linear-td", features=each, **given) for each in features]
        return rlsim.run("random-walk", learners, episodes=3).tables["weights"]

    waves, powers = (rlsim.features(name, order=2) for name in ("fourier", "polynomial"))
    learned = through_csv(weights(waves, alpha=0.1))
    assert learned["weight"].any()
    close(weights(waves, alpha=0, initial_weights=learned)["weight"], learned["weight"])
    for other in (powers, None):
        with refused("were learned with fourier"):
            weights(other, initial_weights=learned)
    bare = learned.drop(columns="features")
    close(weights(powers, alpha=0, initial_weights=bare)["weight"], learned["weight"])
    # The second of two functions that share a name is numbered in the table.
    first, second = (lambda s: [1.0]), (lambda s: [2.0])
    last = weights(first, second, alpha=0.1).tail(1)
    close(weights(second, alpha=0, initial_weights=last)["weight"], last["weight"])


def test_a_list_is_refused_where_one_weight_belongs():
    with refused("has a list where one number belongs"):
        first_values("linear-sarsa", {}, initial_weights={1: [1, 2]})
