"""Models as they are published, and as other tools hold them."""

import itertools
import json
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from tests.helpers import close, random_arrays, refused

SWITCH = pd.DataFrame([[0.5, 0.5], [0, 1]], ["on", "off"], ["on", "off"])
RATINGS = "From/To,A,B,D\nA,90,8,2\nB,10,70,20\n"


def model(**given):
    return rlsim.source("model", **given)


def on(**given):
    return rlsim.solve(model(**{"rewards": {"on": 1}} | given))["on"]


@pytest.mark.parametrize("scale", [1, 100, 0.9998, 99.98])
@pytest.mark.parametrize("terminal", [None, ["off"]])
def test_a_labelled_matrix(scale, terminal):
    frame = SWITCH * scale
    frame.to_csv("m.csv")
    frame.rename_axis("state").to_excel("m.xlsx", startrow=2, startcol=1)
    frame.rename_axis("from").to_parquet("m.parquet")
    forms = frame, frame.iloc[::-1], frame.reset_index(), frame.rename_axis("from")
    for name, form in itertools.product(("transitions", "data"), forms):
        close(on(**{name: form}, terminal=terminal), 2)
    for path in ("m.csv", "m.xlsx", "m.parquet"):
        close(on(path=path, terminal=terminal), 2)
    close(on(transitions=frame.T.to_dict(), terminal=terminal), 2)


@pytest.mark.parametrize(
    "text",
    [
        "Transitions (%),,\n,To,\n,on,off\non,50.00%,50.00%\noff,-,100%\n,,\nSource: us,,\n",
        ";on;off\r\non;0,500;0,500\r\noff;;1,000\r\n",
        "\ufeff\toff\t on\non \t0.5\t0.5\noff\t1\t0\n",
    ],
)
def test_a_matrix_as_it_is_printed(text):
    Path("m.csv").write_text(text, "utf-8")
    close(on(path="m.csv"), 2)


def test_numbered_states_in_a_file():
    Path("m.csv").write_text(",1,2\n1,0.5,0.5\n2,0,1\n")
    for given in ({"path": "m.csv"}, {"transitions": pd.read_csv("m.csv", index_col=0)}):
        assert rlsim.solve(model(**given, rewards={1: 1})).to_dict() == {1: 2, 2: 0}


@pytest.mark.parametrize("row", [[0.5, 0.4], [0.5, 0.49], [0.4999, 0.4991], [0.999, 0], [50, 45]])
def test_a_row_that_rounding_does_not_explain(row):
    with refused("state 0, action 0: probabilities sum to"):
        model(transitions=[row, [0, 100 if row[0] > 1 else 1]], rewards=0)


def test_thirds_to_two_places():
    found = model(transitions=[[0.33] * 3, [0, 1, 0], [0, 0, 1]], rewards=[1, 0, 0])
    close(rlsim.solve(found)[0], 1.5)


@pytest.mark.parametrize("form", ["matrix", "table", "mapping"])
def test_rows_that_all_fall_short_are_not_taken_for_rounded(form):
    def given(rows):
        table = pd.DataFrame(rows).rename_axis(index="state", columns="next_state").stack()
        mapping = {s: {0: [(p, t, 1, False) for t, p in enumerate(r)]} for s, r in enumerate(rows)}
        return {
            "matrix": {"transitions": rows, "rewards": 1},
            "table": {"data": table.reset_index(name="probability"), "rewards": 1},
            "mapping": {"transitions": mapping},
        }[form]

    short = [[0.90, 0.06, 0.03], [0.05, 0.90, 0.04], [0.04, 0.05, 0.90]]
    with refused("sum to 0.99, .*shortfall='rounding'"):
        model(**given(short))
    close(rlsim.solve(model(**given(short), shortfall="ending")), 100)
    close(rlsim.solve(model(**given(short), shortfall="rounding"), gamma=0.9), 10)
    close(rlsim.solve(model(**given([*short[:2], [0.05, 0.06, 0.90]])), gamma=0.9), 10)


def test_columns_that_sum_to_one():
    for frame in (SWITCH.T, SWITCH.T * 100):
        with refused("transpose them.*axes='next_state,state'"):
            on(transitions=frame)
        close(on(transitions=frame, axes="next_state,state"), 2)


def test_the_chance_of_default_within_some_years():
    Path("m.csv").write_text(RATINGS)
    paid = {"path": "m.csv", "rewards": {"D": 1}, "reward_on": "arrival"}
    with refused(r"state 'D' has no row.*terminal=\['D'\]"):
        model(**paid)
    with refused("never paid.*reward_on='arrival'"):
        model(path="m.csv", rewards={"D": 1}, terminal="D")
    chances = np.array([[0.9, 0.08, 0.02], [0.1, 0.7, 0.2], [0, 0, 1]])
    expected = np.linalg.matrix_power(chances, 5)[:2, 2]
    close(rlsim.solve(model(**paid, terminal="D"), horizon=5), expected)
    close(rlsim.expected_return(model(**paid, terminal="D", start="B"), horizon=5), expected[1])


def test_the_best_action_depends_on_the_horizon():
    # Action 0 pays 1 and stays. Action 1 pays nothing, and leads to a state that pays 3 for ever.
    found = model(transitions=[[[1, 0], [0, 1]], [[0, 1], [0, 1]]], rewards=[[1, 0], [3, 3]])
    close([rlsim.solve(found, policy="optimal", horizon=h)[0] for h in (1, 2, 3)], [1, 3, 6])
    close(rlsim.solve(found, policy=[0, 0], horizon=3, gamma=0.5, predict="q")[0], [1.75, 2.25])
    with refused("horizon must be a whole number from 1 up"):
        rlsim.solve(found, horizon=0)
    with refused("no horizon"):
        rlsim.solve(found, horizon=2, lam=0)


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_axes_in_any_order(order):
    chances, rewards = random_arrays(0)
    axes = ",".join(np.array(["state", "action", "next_state"])[list(order)])
    expected = rlsim.solve(model(transitions=chances, rewards=rewards), gamma=0.9, policy="optimal")
    for paid in (rewards.transpose(order), (chances * rewards).sum(axis=2)):
        found = model(transitions=chances.transpose(order), rewards=paid, axes=axes)
        close(rlsim.solve(found, gamma=0.9, policy="optimal"), expected)


def test_the_forest_of_pymdptoolbox():
    chances = np.array([[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3])
    rewards = [[0, 0], [0, 1], [4, 2]]
    with refused("give axes='action,state,next_state'"):
        model(transitions=chances, rewards=rewards)
    boxed = np.array([*map(sparse.csr_matrix, chances)], object)
    for form in (chances, list(chances), chances.tolist(), boxed, [*map(pd.DataFrame, chances)]):
        forest = model(transitions=form, rewards=rewards, axes="action,state,next_state")
        expected = np.linalg.solve(np.eye(3) - 0.9 * chances[0], [0, 0, 4])
        close(rlsim.solve(forest, gamma=0.9, policy="optimal"), expected)


def test_minus_infinity_is_an_action_that_a_state_lacks():
    # Puterman's example, as QuantEcon gives it: the row of the lacking action is arbitrary.
    for row in ([0.5, 0.5], [0, 0]):
        found = model(
            transitions=[[[0.5, 0.5], [0, 1]], [[0, 1], row]], rewards=[[5, 10], [-1, -np.inf]]
        )
        close(rlsim.solve(found, gamma=0.95, policy="optimal"), [(5 - 0.475 * 20) / 0.525, -20])
        assert len(rlsim.solve(found, gamma=0.95, predict="q")) == 3
    with refused("-inf for every action"):
        model(transitions=[[1]], rewards=[-np.inf])


def test_a_mapping_of_outcomes():
    lake = gymnasium.make("FrozenLake-v1").unwrapped.P
    expected = rlsim.solve(rlsim.source("gym", id="FrozenLake-v1"), policy="optimal")
    Path("P.json").write_text(json.dumps(lake))
    for given in (
        {"transitions": lake},
        {"data": lake},
        {"path": "P.json"},
        {"data": json.loads(json.dumps(lake))},
    ):
        found = rlsim.solve(model(**given), gamma=0.99, policy="optimal")
        close(found.to_numpy(), expected.reindex(range(16), fill_value=0))
    named = {"a": {"go": [(0.5, "a", 1, False), (0.5, "end", 3, True)]}}
    assert rlsim.solve(model(transitions=named)).to_dict() == {"a": 4}
    with refused("does not fit"):
        model(transitions={0: {0: [(1.0, 0)]}})


class Corridor(gymnasium.Env):
    """Each step pays 1 and goes right, up to the end at 3."""

    observation_space, action_space = gymnasium.spaces.Discrete(4), gymnasium.spaces.Discrete(1)

    def __init__(self, starts):
        self.starts, self.P = starts, {s: {0: [(1.0, s + 1, 1.0, s == 2)]} for s in range(3)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.choice(3, p=self.starts)) if self.starts else 0
        return self.at, {}

    def step(self, action):
        self.at += 1
        return self.at, 1.0, self.at == 3, False, {}


def test_an_environment_that_does_not_list_its_starts():
    fixed = rlsim.source("gym", env=Corridor(None))
    close(rlsim.expected_return(fixed, gamma=1), 3)
    random = rlsim.source("gym", env=Corridor([1e-9, 0.5, 0.5 - 1e-9]))
    close(rlsim.solve(random, gamma=1), [3, 2, 1])
    assert rlsim.run(random, "mc", episodes=20, gamma=1).metrics["rmse"].iloc[-1] == 0
    with refused("the chance of each start is unknown"):
        rlsim.expected_return(random)
    chosen = rlsim.source("gym", env=Corridor([0, 0.5, 0.5]), sample=True, start=1)
    close(rlsim.expected_return(chosen, gamma=1), 2)


def test_one_action_for_each_state():
    given = {"transitions": np.full((2, 2, 2), 0.5), "rewards": [[1, 2], [4, 8]]}
    for policy in ([1, 0], (1, 0), np.array([1.0, 0.0])):
        close(rlsim.solve(model(**given), gamma=0, policy=policy), [2, 4])
    for policy in ([1, 0], ["y", "x"]):
        close(rlsim.solve(model(**given, actions=["x", "y"]), gamma=0, policy=policy), [2, 4])
    with refused("labels or indices"):
        rlsim.solve(model(**given, actions=[1, 2]), gamma=0, policy=[1, 1])
    close(rlsim.solve(model(**given, actions=[1, 2]), gamma=0, policy=["1", "1"]), [1, 4])
    with refused("unknown action 0.5"):
        rlsim.solve(model(**given), gamma=0, policy=[0.5, 0.5])
    close(rlsim.solve("random-walk", policy=["right"] * 19), 1)


def test_a_policys_chances_under_another_name_are_not_passed_over():
    table = pd.DataFrame({"state": range(1, 20), "action": "right"})
    close(rlsim.solve("random-walk", policy=table.assign(rank=3, why="best")), 1)
    with refused("column 'p' may hold probabilities"):
        rlsim.solve("random-walk", policy=table.assign(p=0.3))


def test_a_table_with_other_column_names():
    table = pd.DataFrame({"from": "on", "to": ["on", "off"], "p": ["50%", "50%"], "pay": 2})
    names = {"state": "from", "next_state": "to", "probability": "p"}
    with refused("has no column 'probability' .* name its columns as state, next_state and"):
        model(data=table)
    for ending in ({"terminal": "off"}, {"terminated": "to=off"}):
        for paid in ({"reward": "pay"}, {"reward": 2}, {"rewards": {"on": 2}}):
            close(rlsim.solve(model(data=table, **names, **ending, **paid))["on"], 4)
    close(rlsim.solve(model(data=table, **names, terminal="off", reward="to=off"), horizon=2), 0.75)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (",on,off\non,.5,.5\n\nSource: us, 2024\n*rounded\n", {}),
        (",,To,\n,,on,off\nFrom,on,.5,.5\n,off,--,1\n", {}),
        ('"on","off"\n"on",0.5,0.5\n"off",0,1\n', {}),
        ("From,To,off\n,on,\non,0.5,0.5\n", {}),
        (",on,off,Sum\non,.5,.5,1\noff,0,1,1\nTotal,.5,1.5,2\n", {"ignore": ["Sum", "Total"]}),
        (",on\non,.5\noff,.5\n", {"axes": "next_state,state"}),
    ],
)
def test_what_stands_around_a_matrix(text, options):
    Path("m.csv").write_text(text)
    close(on(path="m.csv", terminal="off", **options), 2)


def test_a_column_that_is_no_state():
    with refused("or in ignore if it is no state"):
        on(transitions=SWITCH.assign(Total=1))
    close(on(transitions=SWITCH.assign(Total=1), ignore="Total"), 2)
    with refused("sum to 0.9, not 1; .*to share out an ignored column"):
        on(transitions=(0.9 * SWITCH).assign(NR=0.1), ignore="NR")
    Path("m.csv").write_text("1,0,0\n0,1,0\nx,y,z\n")
    with refused("nor the same labels down the side"):
        on(path="m.csv")


def test_a_reward_that_would_be_paid_too_often_or_never():
    with refused(r"once or at every step; give terminal=\['off'\]"):
        model(transitions=SWITCH, rewards={"off": 1}, reward_on="arrival")
    table = SWITCH.stack().rename_axis(["state", "next_state"]).reset_index(name="probability")
    with refused("never paid.*a test of next_state"):
        model(data=table, terminal="off", reward="state=off")
    with refused("in two orders.*give states"):
        model(transitions=SWITCH.iloc[::-1], rewards=[1, 0])


def test_an_absorbing_state_that_pays_may_be_an_end():
    given = {"transitions": [[0.5, 0.5], [0, 1]], "rewards": 1}
    with refused(r"or give terminal=\[1\] if episodes end there"):
        rlsim.solve(model(**given))
    close(rlsim.solve(model(**given, terminal=[1])), [2])
