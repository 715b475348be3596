"""The columns that questions name are read by the rules of `reward`."""

import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim import question
from tests.helpers import asked, close, refused

HEADER = "episode,order,state,reward,terminated,cost"


def log_of(text, header=HEADER, **keywords):
    Path("log.csv").write_text("\n".join([header, *text.split()]))
    return rlsim.source("log", path="log.csv", **{"ignore": True} | keywords)


def column(log, name="cost"):
    return log.recording(rlsim.Task(gamma=1.0, columns=(name,))).extras[name]


def worth(log, **keywords):
    return list(rlsim.estimate(log, "batch-td", resamples=0, **keywords)["value"])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("text", "keywords", "expected"),
    [
        ("1,1,a,1,0,$5 1,2,b,1,1,($6.00)", {}, [5, -6]),
        ('1,1,a,1,0,"0,5" 1,2,b,1,1,"1.200,5"', {}, [0.5, 1200.5]),
        ("1,1,a,1,0,yes 1,2,b,1,1,No", {}, [1, 0]),
        ("1,2,b,1,1,6 2,1,a,1,1,7 ,,,,, 1,1,a,1,0,5", {}, [5, 6, 7]),
        ("1,1,b,1,1,6 1,1,a,1,0,5", {"newest_first": True, "order": False}, [5, 6]),
        ("1,1,a,,0, 1,2,b,1,0,5 1,3,c,1,1,6", {"reward_on": "arrival"}, [5, 6]),
        ("1,1,a,1,0,5 1,2,b,1,0,6 1,3,c,,1,oops", {"last_rows": "state"}, [5, 6]),
        ("1,1,a,1,0,5 1,2,b,,0,oops 2,1,b,1,1,7", {}, [5, 7]),
        ("1,1,a,1,0,5 1,1,a,1,0,5 1,2,b,1,1,6", {"duplicates": "drop"}, [5, 6]),
        ("1,1,a,1,0,4 1,1,a,1,0,5 1,2,b,1,1,6", {"duplicates": "last"}, [5, 6]),
        ("1,1,a,1,0,5 1,1,a,1,0,x 1,2,b,1,1,6", {"duplicates": "first"}, [5, 6]),
        ("1,1,a,1,0,5 1,2,b,1,1,6 1,3,b,1,1,x", {"after_end": "drop"}, [5, 6]),
        ("1,1,a,1,0,x 2,1,a,1,0,5 2,2,b,1,1,6", {"drop_unfinished": True}, [5, 6]),
        ("1,1,a,2,0,5 1,2,b,2,1,6 2,1,a,0,1,x 3,1,a,1,1,7", {"weight": "reward"}, [5, 6, 5, 6, 7]),
    ],
)
def test_a_column_follows_the_steps(text, keywords, expected):
    close(column(log_of(text, **keywords)), expected)


def test_a_test_and_a_name_in_any_case():
    log = log_of("1,1,a,1,0,open 1,2,b,1,1,Cancelled")
    close(column(log, "cost=cancelled"), [0, 1])
    close(column(log, "COST!=cancelled"), [1, 0])
    close(column(log, "Terminated"), [0, 1])
    with refused("no row passes the test 'cost=lost'"):
        column(log, "cost=lost")


@pytest.mark.parametrize("name", ["cots", "cots=1"])
def test_an_unknown_name(name):
    with refused("unknown column 'cots' in log.csv; did you mean 'cost'"):
        worth(log_of("1,1,a,1,1,5"), questions=question(reward=name))


@pytest.mark.parametrize("call", [rlsim.estimate, rlsim.run])
@pytest.mark.parametrize(
    ("cells", "role", "message"),
    [
        (("1", "x"), "reward", "row 3, column 'cost': 'x' is not a finite number"),
        (("1", ""), "gamma", "row 3, column 'cost': the number is missing"),
        (("", "1"), "reward", "row 2, column 'cost': a reward must be a finite number"),
        (("1", "1.5"), "gamma", "row 3, column 'cost': a discount must be from 0 to 1.* 1.5"),
    ],
)
def test_a_bad_cell_is_named(call, cells, role, message):
    log = log_of("1,2,b,2,1,{} 1,1,a,2,0,{}".format(*cells), weight="reward")
    with refused(f"log.csv, {message}"):
        call(log, "td0", questions=question(**{role: "cost"}))


def test_a_discount_may_be_blank_where_its_step_terminates():
    log = log_of("1,1,a,1,0,0.5 1,2,b,2,0,0.25 1,3,c,4,1,")
    close(worth(log, questions=question(gamma="cost")), [2.5, 3, 4])


def test_on_arrival_a_discount_goes_with_its_rows_reward():
    log = log_of("1,1,a,,0, 1,2,b,1,0,0.5 1,3,c,2,0,0.25 1,4,d,4,1,0", reward_on="arrival")
    close(worth(log, questions=question(gamma="cost")), [2.5, 3, 4])


@pytest.mark.parametrize(("is_terminal", "expected"), [(1, [2, 2, 4]), (0, [2, 2, 5, 2])])
def test_the_discounts_of_rlds(is_terminal, expected):
    """The last row's is meaningless, and a discount of 0 ends no episode."""
    text = f"a,1,0.5,0,0 b,2,0,0,0 c,4,0.5,0,0 z,0,9,{is_terminal},1"
    text += " z,2,0,0,0 y,0,0,1,1" * (not is_terminal)
    log = log_of(text, "observation,reward,discount,is_terminal,is_last", ignore=())
    close(worth(log, questions=question(gamma="discount")), expected)


def test_copies_must_agree_in_the_column():
    log = log_of("1,1,a,1,0,4 1,1,a,1,0,5 1,2,b,1,1,6", duplicates="drop")
    with refused("row 3, column 'cost': it differs from row 2.*duplicates='last'"):
        column(log)


def test_a_number_that_could_be_read_in_two_ways():
    text = '1,1,a,1,1,"1,234"'
    assert list(asked(column, log_of(text))[0]) == ["decimal='.'", "decimal=','"]
    close(column(log_of(text, decimal=",")), [1.234])


def frame():
    return pd.DataFrame({"episode": 0, "state": list("ab"), "reward": 1, "cost": [5.5, 6.5]})


@pytest.mark.parametrize("as_lists", [False, True])
def test_later_edits_of_the_data_do_not_count(as_lists):
    data = frame().to_dict("list") if as_lists else frame()
    log = rlsim.source("log", data=data, ends="terminated")
    if as_lists:
        data["cost"][0] = 0.0
    else:
        data.loc[0, "cost"] = 0.0
        del data["reward"]
    close(column(log), [5.5, 6.5])
    close(column(pickle.loads(pickle.dumps(log)), "reward"), [1, 1])


SAVERS = {
    "log.csv": lambda data, path: data.to_csv(path, index=False),
    "log.parquet": lambda data, path: data.to_parquet(path),
    "folder": lambda data, path: data.to_parquet(path, partition_cols=["episode"]),
    "log.jsonl": lambda data, path: data.to_json(path, orient="records", lines=True),
    "log.xlsx": lambda data, path: data.to_excel(path, index=False),
    "log.npz": lambda data, path: np.savez(path, **data.to_dict("list")),
}


@pytest.mark.parametrize("path", SAVERS)
def test_a_file_that_has_changed_is_refused(path):
    SAVERS[path](frame(), path)
    for file in Path().rglob("*"):
        os.utime(file, (0, 0))
    log = rlsim.source("log", path=path, ends="terminated")
    close(column(log), [5.5, 6.5])
    SAVERS[path](frame().assign(reward=2, cost=[7.5, 8.5]), path)
    close(column(log), [5.5, 6.5])
    with refused("has changed or moved since it was read"):
        column(log, "reward")


def test_a_file_is_found_from_another_folder_but_not_once_it_is_gone(monkeypatch):
    log = log_of("1,1,a,1,1,5")
    Path("inner").mkdir()
    monkeypatch.chdir("inner")
    close(column(log), [5])
    Path("../log.csv").unlink()
    with refused("log.csv has changed or moved"):
        column(log, "reward")


def discounted(*discounts, **others):
    data = {"episode": 0, "state": list("abc"), "reward": 1, "g": [*discounts, 0.5]}
    return rlsim.source("log", data=data | others, ends="terminated")


@pytest.mark.parametrize("call", [rlsim.estimate, rlsim.run])
def test_what_settles_the_doubt_about_discounts(call):
    def first(log, **keywords):
        found = call(log, "batch-td", **keywords)
        values = found if call is rlsim.estimate else found.values
        return list(values.loc[values["state"] == "a", "value"])

    constant, varying = discounted(0.5, 0.5), discounted(0.5, 0.75)
    close(first(constant, gamma=[0, 1]), [1, 3])
    close(first(constant, gamma=0.5, questions=question(reward=2)), [3.5])
    close(first(varying, questions=[question(gamma="G"), question(gamma=1)]), [1.875, 3])
    for log, keywords in [
        (constant, {"questions": [question(gamma=0.5), question(reward=2)]}),
        (varying, {"gamma": [0.5, 0.75]}),
    ]:
        assert "questions=rlsim.question(gamma='g')" in asked(first, log, **keywords)[0]
    both = discounted(0.5, 0.75, x=[0.7, 0.8, 0.9])
    (lines,) = asked(first, both, questions=question(reward="x"))
    assert list(lines) == ["questions=rlsim.question(gamma='g')", "ignore='g'"]
