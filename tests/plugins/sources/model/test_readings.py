"""Input to a model that could be dropped or misread without a word."""

import datetime

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rlsim
from rlsim.cli import flags
from rlsim.cli.solving import solve
from tests.helpers import close, refused

LEAKY = [[0.9, 0.1], [0, 1]]
TOSS = pd.DataFrame({"state": "a", "next_state": "a", "probability": [0.5, 0.5], "reward": 1})


def model(**parameters):
    return rlsim.source("model", **parameters)


@pytest.mark.parametrize(
    "column",
    [[False, True], [0, 1], ["", "yes"], [None, "x"], ["running", "over"], True, 0.5, [1, 0.9]],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_a_column_shaped_like_an_ending_or_a_discount(column, in_file):
    table = TOSS.assign(other=column)
    table.to_csv("m.csv")
    given = {"path": "m.csv"} if in_file else {"data": table}
    with refused("'other' could hold .* ignore='other'"):
        model(**given)
    close(rlsim.solve(model(**given, ignore="other"), gamma=0.9), 10)


def test_a_flag_far_down_a_table():
    table = TOSS.loc[[0] * 2000].assign(probability=1 / 2000, end=np.arange(2000) == 1999)
    with refused("'end' could hold"):
        model(data=table.reset_index(drop=True))


def test_other_columns_are_left_alone():
    table = TOSS.assign(count=[7, 7], note=["as last year", ""], info=[{"a": 1}, [2]], end=False)
    close(rlsim.solve(model(data=table), gamma=0.9), 10)
    table = table.assign(terminated=[False, True], risky=[True, False])
    close(rlsim.solve(model(data=table), gamma=0.9), 1 / 0.55)
    table = TOSS.assign(next_state=["a", "b"], done=[False, True])
    close(rlsim.solve(model(data=table, terminal="b"), gamma=0.9), 1 / 0.55)
    with refused("no column 'gone'"):
        model(data=TOSS, ignore=["gone"])


def test_a_table_is_sorted_by_label():
    table = TOSS.assign(state=["9", "10"], action=["z", "y"], next_state="9", probability=1)
    found = model(data=table).model
    assert (list(found.states), list(found.actions)) == (["9", "10"], ["y", "z"])


@pytest.mark.parametrize(
    ("typed", "twin"),
    [
        ("1.10", "1.1"),
        ("1.1", "1.10"),
        ("1e3", "1000.0"),
        ("1_0", "10"),
        ("0x10", "16"),
        ("+1", "1"),
        ("true", "True"),
        ("12:00", "12"),
        ("2020-01-01", "x"),
        ("7", "07"),
    ],
)
def test_labels_on_the_command_line_stay_as_typed(typed, twin):
    ring = TOSS.assign(state=[typed, twin], next_state=[twin, typed], probability=1)
    ring.assign(reward=[1, 0]).to_csv("m.csv", index=False)
    ring.assign(reward=0).to_csv("zero.csv", index=False)
    source = flags.plugin_table(f"model path=m.csv case=keep start={typed}")
    close(rlsim.expected_return(source, gamma=0), 1)
    source = flags.plugin_table(f"model path=zero.csv case=keep terminal={typed}")
    assert rlsim.solve(source).index.tolist() == [twin]


@pytest.mark.parametrize(
    ("text", "read"),
    [("1.10,2", ["1.10", 2]), ("[1.10,2]", ["1.10", 2]), ("1:3", [1, 2]), ("true,false", [1, 0])],
)
def test_lists_of_labels_on_the_command_line(text, read):
    assert flags.plugin_table(["model", f"terminal={text}"])["terminal"] == read


def test_solve_prints_nine_digits():
    table = TOSS.assign(action=["x", "y"], probability=1, reward=[1000000.25, 1000000.5])
    table.to_csv("m.csv")
    words = "model", "path=m.csv", "start={a=1.0}", "--gamma=0", "--predict=q"
    assert {"1000000.25", "1000000.5"} <= set(CliRunner().invoke(solve, words).output.split())


def test_a_start_that_could_be_read_two_ways():
    def worth(start, states=((0, 1), (1, 0))):
        source = model(transitions=np.eye(2), rewards=[1, 2], states=states, start=start)
        return rlsim.expected_return(source, gamma=0)

    assert [worth(start) for start in (np.array([0.0, 1]), (0, 1), "(0, 1)")] == [2, 1, 1]
    assert worth([0, 2], [(1, 1), (0, 2)]) == worth(["0.0", "1.0"]) == 2
    for start in ([0, 1], np.array([0, 1])):
        with refused(r"give '\(0, 1\)'"):
            worth(start)
    with refused("also the name of a state"):
        worth("uniform", ["uniform", "patchy"])
    assert worth({"uniform": 1}, ["uniform", "patchy"]) == 1


def masked(cells):
    return np.ma.masked_equal(cells, 1)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"rewards": masked([1, 0])}, "masked"),
        ({"transitions": masked(LEAKY)}, "masked"),
        ({"transitions": [masked(LEAKY)]}, "masked"),
        ({"start": masked([1, 0])}, "masked"),
        ({"rewards": np.array([1, 0], "m8[ns]")}, "divide times"),
        ({"rewards": pd.Series(pd.to_timedelta([1, None], unit="h"))}, "divide times"),
        ({"rewards": np.array([1j, 0])}, "real numbers"),
    ],
)
def test_what_is_more_than_a_number_is_refused(given, message):
    with refused(message):
        model(**{"transitions": LEAKY, "rewards": [1, 0]} | given)


def test_masks_in_policies_and_tables():
    hours = np.array([60, 0], "m8[m]") / np.timedelta64(1, "h")
    source = model(transitions=np.ma.array(LEAKY), rewards=hours)
    close(rlsim.solve(source), [10, 0])
    with refused("masked"):
        rlsim.solve(source, policy=masked([[1], [1]]))
    with refused("masked"):
        rlsim.bellman(source, masked([1, 0]))


def test_one_frame_of_transitions():
    frame = pd.DataFrame(LEAKY, ["a", "b"], ["a", "b"])
    close(rlsim.solve(model(transitions=frame, rewards=[1, 0]))[["a", "b"]], [10, 0])
    with refused("given as data"):
        model(transitions=TOSS)


def test_a_probability_that_is_negative_by_rounding_is_zero():
    row = [1 - 0.9 - 0.1, 0.9, 0.1]
    assert row[0] < 0
    source = model(transitions=np.tile(row, (3, 3, 1)), rewards=np.diag([1, 2, 3]), start=row)
    close(rlsim.expected_return(source, gamma=0, policy=[row] * 3), 0.81 * 2 + 0.01 * 3)
    with refused("cannot be -1e-07"):
        model(transitions=[[-1e-7, 1], [0, 1]], rewards=0)


DAYS = ["2020-01-01", "2020-01-02", "2020-01-03"]


@pytest.mark.parametrize(
    "states",
    [
        np.array(DAYS, "M8[D]"),
        np.array(DAYS, "M8[ns]"),
        np.arange(3).astype("m8[ns]"),
        [(), (1,), (1, 2)],
        ["a", None, "b"],
    ],
)
def test_labels_that_pandas_respells(states):
    def by_state(*cells):
        return pd.Series(dict(zip(states, cells, strict=True))).iloc[::-1]

    source = model(
        transitions=np.full((3, 2, 3), 1 / 3),
        rewards=by_state(1, 2, 0),
        states=states,
        start=by_state(0.25, 0.75, 0),
        terminal=states[2:],
    )
    close(rlsim.expected_return(source, gamma=0, policy=by_state(0, 1, 1)), 1.75)


def test_a_date_names_its_midnight_only():
    states = rlsim.States(pd.to_datetime(DAYS))
    assert states.index(datetime.date(2020, 1, 2)) == 1
    assert pd.Timestamp("2020-01-02 12:00") not in states
