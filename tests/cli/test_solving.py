import re
from pathlib import Path

import numpy as np
import pandas as pd

from tests.helpers import close


def solved(cli, *arguments):
    cli("solve", "model", *arguments, "--out", "v.csv", "--overwrite")
    return pd.read_csv("v.csv")["value"]


def test_the_strategy_chart_of_blackjack(cli):
    output = cli("solve", "blackjack", "--policy", "optimal")
    assert len(output.splitlines()) < 50
    rows = re.findall(r"^ *(\d+)((?: +[HS]){10}) +\1((?: +[HS]){10})$", output, re.MULTILINE)
    chart = {
        int(total): (hard.replace(" ", ""), soft.replace(" ", "")) for total, hard, soft in rows
    }
    # Sutton and Barto's Figure 5.2, against a dealer who shows an ace, 2, ... 10.
    hard = {12: "HHHSSSHHHH"} | dict.fromkeys(range(13, 17), "HSSSSSHHHH")
    soft = dict.fromkeys(range(12, 18), "H" * 10) | {18: "HSSSSSSSHH"}
    assert chart == {n: (hard.get(n, "S" * 10), soft.get(n, "S" * 10)) for n in range(12, 22)}


def test_a_published_matrix(cli):
    Path("m.csv").write_text(",A,B.1,D\nA,90,8,2\nB.1,10,70,20\n")
    paid = "path=m.csv", "terminal=D", "rewards.D=1", "reward_on=arrival"
    close(solved(cli, *paid, "--horizon", 2), [0.02 + 0.018 + 0.016, 0.2 + 0.002 + 0.14])
    close(solved(cli, "path=m.csv", "terminal=D", "rewards.B.1=1", "--horizon", 1), [0, 1])


def test_arrays_and_policies(cli):
    np.savez("m.npz", transitions=np.full((3, 2, 2), 0.5), rewards=[[1, 2, 3], [4, 8, -np.inf]])
    given = "path=m.npz", "axes=action,state,next_state", "--gamma", 0
    Path("policy.csv").write_text("state,action\n1,0\n0,1\n")
    for policy in ("1,0", "[1, 0]", "policy.csv"):
        close(solved(cli, *given, "--policy", policy), [2, 4])
    close(solved(cli, *given, "--policy", "optimal", "--horizon", 3), [3, 8])


def test_other_column_names(cli):
    Path("m.csv").write_text("from,to,p\non,on,0.5\non,off,0.5\n")
    names = "state=from", "next_state=to", "probability=p"
    close(solved(cli, "path=m.csv", *names, "reward=1", "terminated=to=off"), [2])


def test_a_behaviour_takes_the_forms_of_a_policy(cli):
    right = ["--policy", "right,right,right", "--lam", 1, "--out"]
    cli("solve", "random-walk", "states=3", "--behaviour", "right,right,right", *right, "v.csv")
    close(pd.read_csv("v.csv")["value"][1:], [1, 1])


def test_solve_says_when_its_start_is_a_mean_over_states(cli):
    Path("plans.csv").write_text("plan,basic,pro,gone\nbasic,0,0.5,0.5\npro,0,0,1\n")
    solve = "solve", "model", "path=plans.csv", "terminal=gone", "rewards=1"
    assert ": 1.25\nThat is the mean over 2 states" in cli(*solve)
    assert cli(*solve, "start=basic").endswith(": 1.5\n")


def arrows(output, title):
    return [line.split() for line in output.partition(title)[2].splitlines()[1:5]]


def test_a_map_shows_what_the_uniform_policys_values_recommend(cli):
    output = cli("solve", "gridworld", "--out", "v.csv")
    assert arrows(output, "Values of the uniform policy")[0] == ["·", "-14", "-20", "-22"]
    # By those values. The optimal policy has four arrows in two of the inner cells.
    assert arrows(output, "Greedy policy for these values (not the policy evaluated)") == [
        ["·", "←", "←", "←↓"],
        ["↑", "←↑", "←↓", "↓"],
        ["↑", "↑→", "↓→", "↓"],
        ["↑→", "→", "→", "·"],
    ]
    assert {len(actions.split()) for actions in pd.read_csv("v.csv")["policy"]} == {4}
    assert "Greedy policy" in cli("solve", "blackjack", "--policy", "uniform")
    assert "Fitted values of the uniform policy" in cli("solve", "gridworld", "--lam", 1)


def test_the_best_first_action_sees_no_further_than_the_horizon(cli):
    output = cli("solve", "gridworld", "--horizon", 2)
    assert arrows(output, "Best first action")[0] == ["·", "←", "←↑↓→", "←↑↓→"]


def test_any_other_policy_is_drawn_itself(cli):
    left = cli("solve", "gridworld", "--gamma", 0.5, "--policy", ",".join(["left"] * 16))
    assert arrows(left, "\nPolicy")[1] == ["←"] * 4
    all_tied = cli("solve", "gridworld", "--policy", "optimal", "--horizon", 1)
    assert "uniform" not in all_tied
