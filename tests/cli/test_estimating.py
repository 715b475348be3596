import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from tests.helpers import close


def test_estimate(cli):
    Path("log.csv").write_text("Game;At;Pay;Over\n1;A;1,5;no\n1;B;2;yes\n2;B;4;yes\n3;B;;no\n")
    flags = "--episode", "game", "--state", "at", "--reward", "pay"
    assert "--terminated Over " in cli("estimate", "log.csv", *flags, code=2)
    output = cli(
        "estimate", "log.csv", *flags, "--terminated", "over", "--out", "v.csv", "--folds", 2
    )
    assert "3 episodes" in output
    assert "1 cut" in output
    assert "A, B (mc, batch-td): no interval: the log has fewer than 5" in output
    close(pd.read_csv("v.csv")[["visits", "value"]], [[1, 3.5], [2, 3], [1, 4.5], [2, 3]])
    assert "exists" in cli("estimate", "log.csv", *flags, "--out", "log.csv", "--overwrite", code=2)


def test_each_reading_of_a_log_has_a_flag(cli):
    Path("log.csv").write_text("episode,state,reward,next_state,weight\n0,a,0,b,1\n1,b,3,a,9\n")
    command = "estimate", "log.csv", "--gamma", 0.5, "--out", "v.csv", "--overwrite"
    assert "weight" in cli(*command, "--ends", "truncated", code=2)
    assert "10 cut" in cli(*command, "--ends", "truncated", "--weight", "weight")
    close(pd.read_csv("v.csv")["value"], [2, 4, 2, 4])
    others = "--autoreset", "false", "--case", "keep", "--last-rows", "step"
    assert "2 terminated" in cli(*command, "--ends", "terminated", "--weight", False, *others)
    close(pd.read_csv("v.csv")["value"], [0, 3, 0, 3])


def test_a_learner_that_refuses_a_log_is_named(cli):
    Path("log.csv").write_text("episode,state,reward\n0,a,1\n")
    Path("fussy.py").write_text(
        "import rlsim\n"
        "class Fussy(rlsim.Learner):\n"
        "    @rlsim.hookimpl\n"
        "    def on_transition(self, transition):\n"
        "        raise rlsim.InputError('not this')\n"
    )
    assert "not this (in the plugin" in cli("estimate", "log.csv", "-l", "fussy.py:Fussy", code=2)


def test_a_log_may_be_ordered_by_several_columns(cli):
    Path("log.csv").write_text("episode,y,m,state,reward\n0,2025,1,b,2\n0,2024,12,a,1\n")
    cli("estimate", "log.csv", "--order", "y,m", "-l", "mc", "--out", "v.csv")
    close(pd.read_csv("v.csv")["value"], [3, 2])


def test_a_new_policy_from_an_old_log(cli):
    rows = [f"{i},a,{'xy'[i % 2]},{i % 2 + i % 4 // 2},50%" for i in range(400)]
    Path("log.csv").write_text("\n".join(["episode,state,action,reward,probability", *rows]))
    Path("new.csv").write_text("state,action,probability\na,x,0.25\na,y,0.75\n")
    assert "under the logged policy" in cli("estimate", "log.csv")
    command = "estimate", "log.csv", "--policy", "new.csv", "--overwrite"
    output = cli(*command, "--return-out", "return.csv", "--plot", "values.svg")
    assert output.index("Return of an episode under the policy in new.csv") < output.index(
        "Values of the states under the policy in new.csv"
    )
    close(pd.read_csv("return.csv")["value"].drop(1), 0.25 * 0.5 + 0.75 * 1.5)
    assert "<svg" in Path("values.svg").read_text()
    assert "exists" in cli(*command, "--out", "new.csv", code=2)
    assert ".png" in cli(*command, "--plot", "values.doc", code=2)

    Path("new.csv").write_text("state,action,probability\na,x,0.5\na,z,0.5\n")
    output = cli(*command)
    assert re.search(r"model +\[0\.\d+, 1\.\d+\] +200 +50%", output)
    assert "such as 'z' in state 'a'; the interval spans the worst and the best case" in output


def test_the_layouts_of_other_tools_have_flags(cli):
    Path("log.csv").write_text("state,reward,end\na,0,0\nb,1,0\ngoal,10,1\n")
    command = "estimate", "log.csv", "--terminated", "end", "--out", "v.csv", "--overwrite"
    for flags, expected in (
        (["--reward-on", "arrival", "--gamma", 0.5], [6, 10]),
        (["--last-rows", "state"], [1, 1]),
        (["--reward", 1], [3, 2, 1]),
        (["--reward", "state=b"], [1, 1, 0]),
    ):
        cli(*command, "-l", "mc", *flags)
        close(pd.read_csv("v.csv")["value"], expected)


def test_the_confidence_of_the_intervals(cli):
    pd.DataFrame({"episode": range(40), "state": "a", "reward": [0, 1] * 20}).to_csv("coin.csv")
    output = cli("estimate", "coin.csv", "--confidence", 0.5, "--out", "half.csv")
    assert "with 50% intervals" in output
    low = stats.beta.ppf(0.25, 20, 21)  # Clopper and Pearson's
    assert pd.read_csv("half.csv")["value_low"][0] == pytest.approx(low, abs=0.01)


def test_the_logged_policy_has_one_return(cli):
    pd.DataFrame({"episode": range(400), "state": "a", "reward": [0, 1] * 200}).to_csv("coin.csv")
    output = cli("estimate", "coin.csv")
    assert re.search(r"intervals:\n\n0\.500 \[0\.4\d+, 0\.5\d+\]\n\nValues", output)


def test_a_censored_return_says_how_much_of_it_the_log_shows(cli):
    def printed(*endings):
        rows = [
            (i, "a", 4, ends and month == 1) for i, ends in enumerate(endings) for month in (0, 1)
        ]
        pd.DataFrame(rows, columns=["episode", "state", "reward", "terminated"]).to_csv(
            "log.csv", index=False
        )
        return cli("estimate", "log.csv", "--gamma", 0.5)

    assert "mean return is 6. The rest is extrapolated" in printed(*[True, False] * 3)
    assert "extrapolated" not in printed(*[True] * 6)


def test_questions_and_several_discounts(cli):
    rows = "0,a,1,0,$8,0.25", "0,b,2,0,$4,0.5", "0,c,4,1,$2,"
    Path("log.csv").write_text("\n".join(["episode,state,reward,terminated,cost,my g", *rows]))
    command = "estimate", "log.csv", "-l", "mc", "--out", "v.csv", "--overwrite"
    line = re.search(r"--question .*?(?=  #)", cli(*command, code=2))[0]
    output = cli(*command, *shlex.split(line), "-q", "reward=cost label=spend", "--plot", "v.svg")
    assert "Values for spend, under the logged policy, at gamma=1, with 95% intervals" in output
    close(pd.read_csv("v.csv")["value"], [2, 4, 4, 14, 6, 2])
    cli(*command, "--gamma", "0,0.5", "--ignore", "my g")
    table = pd.read_csv("v.csv")
    close(table[["question_gamma", "value"]].T, [[0] * 3 + [0.5] * 3, [1, 2, 4, 3, 4, 4]])
    assert "a single --gamma" in cli(*command, "--gamma", "0,0.5", "--folds", 2, code=2)
