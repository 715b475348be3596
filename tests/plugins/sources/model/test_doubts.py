"""Models that could be read two ways, and matrices and policies that can be read only one."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from tests.helpers import asked, close, lists_in, pasted, refused

BY_ACTION = np.array([[[0.2, 0.8], [0.2, 0.8]], [[1, 0], [1, 0]]])
SHORT = [[0.90, 0.08, 0.01], [0.10, 0.88, 0.01], [0, 0, 1]]


def first_value(*lines, gamma=1, **given):
    source = rlsim.source("model", **given, **pasted(*lines))
    return rlsim.solve(source, gamma=gamma, policy="optimal").iloc[0]


@pytest.mark.parametrize("form", [np.array, list, sparse.coo_array, "npz"])
def test_an_array_with_as_many_actions_as_states(form):
    given = {"transitions": BY_ACTION, "rewards": [[0, 0], [5, 1]]}
    np.savez("m.npz", **given)
    given = {"path": "m.npz"} if form == "npz" else given | {"transitions": form(BY_ACTION)}
    by_state, by_action = asked(first_value, **given)[0]
    close(first_value(by_action, gamma=0.9, **given), 36)
    close(first_value(by_state, gamma=0.9, **given), 3.6 / 0.172)


def test_such_an_array_that_has_one_reading():
    close(first_value(transitions=BY_ACTION.tolist(), rewards=[0, 5], gamma=0.9), 3.6 / 0.172)
    close(first_value(transitions=np.full((2, 2, 2), 0.5), rewards=[0, 4], gamma=0.5), 2)
    ending = np.array([[[0.5, 0.5], [0, 1]], [[0, 0], [0, 0]]])
    close(first_value(transitions=ending, rewards=1, terminal=[1]), 2)
    assert asked(first_value, transitions=np.full((2, 2, 2), 0.5), rewards=BY_ACTION)


@pytest.mark.parametrize("scale", [1, 100])
def test_a_shortfall_that_may_be_a_way_out(scale):
    given = {"transitions": np.multiply(SHORT, scale), "rewards": 1, "terminal": [2]}
    rounding, ending = asked(first_value, **given)[0]
    close([first_value(rounding, **given), first_value(ending, **given)], [99, 50])


@pytest.mark.parametrize(
    "rows",
    [
        [[0.90, 0.08, 0.01], [0.10, 0.89, 0.01]],
        [[0.98, 0.009, 0.01], [0, 0.5, 0.5]],
        [[0.4999, 0.5, 0], [0.4999, 0.4999, 0.0001]],
    ],
)
def test_a_shortfall_matters_in_long_episodes(rows):
    assert asked(first_value, transitions=[*rows, [0, 0, 1]], rewards=1, terminal=[2])


def test_a_shortfall_that_changes_little_is_rounding():
    given = {"transitions": [[0.20, 0.12, 0.67], [0, 0, 1], [0, 0, 1]], "terminal": [1, 2]}
    close(first_value(**given, rewards=1), 0.99 / 0.79)


def test_an_ending_that_is_left_out_pays_no_reward_for_arriving():
    given = {"transitions": [[0.5, 0.25], [0, 1]], "terminal": [1], "shortfall": "ending"}
    close(first_value(**given, rewards=[0, 8], reward_on="arrival"), 4)


def test_a_table_is_asked_everything_at_once():
    table = pd.DataFrame(SHORT[:2]).rename_axis(index="state", columns="next_state").stack()
    table = table.reset_index(name="probability").assign(reward=1, x=0.5, y=0.25)
    (ignore,), (_, ending) = asked(first_value, data=table, terminal=[2])
    close(first_value(ignore, ending, data=table, terminal=[2]), 50)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("m.txt", {}),
        ("m.csv", {"delimiter": ",", "fmt": "%g"}),
        ("m.txt", {"delimiter": "\t", "header": "by month", "fmt": "%.2f"}),
        ("m.csv", {"delimiter": ",", "header": "0,1,2", "comments": "", "fmt": "%g"}),
    ],
)
@pytest.mark.parametrize("first", [[0.5, 0.25, 0.25], [0, 1, 0]])
def test_a_square_of_numbers(name, options, first):
    np.savetxt(name, [first, [0, 0, 1], [0, 0, 1]], **options)
    found = rlsim.solve(rlsim.source("model", path=name, rewards=1, terminal=[2]))
    assert found.to_dict() == {0: (1 + first[1]) / (1 - first[0]), 1: 1}


def test_fractions_in_a_matrix():
    Path("m.csv").write_text(",on,off\non,2/3,1 / 3\noff,0,1\n")
    close(first_value(path="m.csv", rewards={"on": 1}), 3)


@pytest.mark.parametrize("chance", [0.33, 33.3, "33%", "1/3"])
@pytest.mark.parametrize("saved", [False, True])
def test_every_source_reads_a_policy_table_alike(chance, saved):
    garnet = rlsim.source("garnet", states=4, actions=3)
    rows = pd.MultiIndex.from_product([range(4), range(3)], names=["state", "action"])
    table = rows.to_frame(index=False).assign(probability=chance)
    policy = rlsim.write_table(table, "policy.csv") if saved else table
    close(rlsim.solve(garnet, policy=policy), rlsim.solve(garnet, policy="uniform"))


@pytest.mark.parametrize("odd", ["in\xa0debt", "in debt\xa0", "in  debt"])
def test_a_policy_whose_state_has_another_kind_of_space(odd):
    Path("p.csv").write_text(f"state,action,probability\nin debt,x,0.75\n{odd},y,0.25\n", "utf-8")
    given = {"transitions": [[[1], [1]]], "rewards": [[0, 4]], "actions": list("xy")}
    source = rlsim.source("model", **given, states=["in debt"])
    close(rlsim.solve(source, policy="p.csv", gamma=0), 1)


@pytest.mark.parametrize(
    ("labels", "spelt"),
    [
        ([7, 3], ["3", "3.0", 3.0]),
        (["7", "3"], [3, 3.0, " 3"]),
        ([1.0, 1.5], ["1.5", "1.50", "15e-1"]),
        ([False, True], ["TRUE", "true"]),
        (pd.to_datetime(["2024-01-01", "2024-01-02"]), ["2024-01-02", "2024-01-02T00:00:00"]),
        ([(0, False), (1, True)], [("1", "TRUE"), (1.0, True), "(1, True)", " (1,True)"]),
    ],
)
def test_a_label_is_found_however_it_is_spelt(labels, spelt):
    assert {rlsim.States(labels).find(each) for each in spelt} == {1}


def test_labels_that_only_look_alike():
    assert rlsim.States([10, 1]).find("010") is None
    assert rlsim.States(["3.0", "3"]).find(3) == rlsim.States(["a", "(1, 2)"]).find((1, 2)) == 1
    assert rlsim.States(["1.1", "a"]).find("1.10") is None
    assert rlsim.States(["3.0", "3.00"]).find(3) is None
    with refused("unknown state 'A'"):
        rlsim.checked_policy({"A": 0}, rlsim.States(["a"]), np.arange(1))


@pytest.mark.parametrize("mark", [" ", ","])
def test_the_header_that_numpy_writes(mark):
    np.savetxt(
        "m.txt", [[0.5, 0.5], [0.25, 0.75]], delimiter=mark, header=f"one row a year\n1{mark}2"
    )
    assert rlsim.solve(rlsim.source("model", path="m.txt", rewards=1, terminal="1")).to_dict() == {
        2: 4
    }


def test_a_lone_outcome_that_falls_short():
    given = {"transitions": [[0.9999]], "rewards": 1}
    _, ending = asked(first_value, **given)[0]
    assert first_value(ending, **given) == pytest.approx(10_000)


def test_one_row_that_passes_1_does_not_explain_many_that_fall_short():
    rows = [[0.9, 0.06, 0.03, 0], [0.05, 0.9, 0.04, 0], [0.04, 0.05, 0.9, 0], [0.34, 0.34, 0.33, 0]]
    assert "shortfall='ending'" in asked(first_value, transitions=rows, rewards=1)[0]
    with refused("sum to 0.9, not 1; .*shortfall='ending'"):
        first_value(transitions=[[0.9]], rewards=1)


def test_a_line_of_several_keywords_can_be_pasted_into_a_shell(cli):
    rows = [
        ("a", "a", 0.5, 1, "run", 0.9),
        ("a", "a", 0.25, 1, "win", 0.9),
        ("a", "a", 0.25, 1, "lose", 0.9),
    ]
    table = pd.DataFrame(rows, columns=["state", "next_state", "probability", "reward", "how", "g"])
    table.to_csv("m.csv", index=False)
    (lines,) = lists_in(cli("solve", "model", "path=m.csv", code=2))
    line = "terminated='how=win|lose', ignore='g'"
    assert lines[line] == "2 of 3 outcomes would end"
    assert "gamma=1: 2\n" in cli("solve", "model", "path=m.csv", *shlex.split(line))


def test_a_policy_is_read_alike_as_a_frame_and_as_a_file():
    grid = rlsim.source("gridworld")
    states = grid.model.states
    wide = pd.DataFrame(grid.policy("optimal", 1), states.labels, grid.model.actions)
    long = wide.rename_axis(index="state", columns="action").stack().to_frame("probability")
    by_parts = long.reset_index()
    for name, part in states.parts.items():
        by_parts[name] = part[by_parts["state"]]
    for frame in (wide, wide.reset_index(names="state"), long, by_parts.drop(columns="state")):
        frame.to_csv("p.csv")
        frame.to_parquet("p.parquet", index=True)
        for policy in (frame, "p.csv", "p.parquet"):
            close(rlsim.solve(grid, policy=policy), rlsim.solve(grid, policy="optimal"))
