from pathlib import Path

import pandas as pd

from tests.helpers import close


def test_estimate(cli):
    Path("log.csv").write_text("Game;At;Pay;Over\n1;A;1,5;no\n1;B;2;yes\n2;B;4;yes\n3;B;;no\n")
    flags = "--episode", "game", "--state", "at", "--reward", "pay"
    assert "terminated='Over'" in cli("estimate", "log.csv", *flags, code=2)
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
    assert "weight" in cli(*command, "--ends", "cut", code=2)
    assert "10 cut" in cli(*command, "--ends", "cut", "--weight", "weight")
    close(pd.read_csv("v.csv")["value"], [2, 4, 2, 4])
    others = "--autoreset", "false", "--case", "keep", "--cut-rows", "step"
    assert "2 terminated" in cli(*command, "--ends", "terminated", "--weight", False, *others)
    close(pd.read_csv("v.csv")["value"], [0, 3, 0, 3])


def test_a_log_may_be_ordered_by_several_columns(cli):
    Path("log.csv").write_text("episode,y,m,state,reward\n0,2025,1,b,2\n0,2024,12,a,1\n")
    cli("estimate", "log.csv", "--order", "y,m", "-l", "mc", "--out", "v.csv")
    close(pd.read_csv("v.csv")["value"], [3, 2])
