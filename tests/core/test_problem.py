import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused


def problem(**fields):
    return rlsim.Problem(**{"stream": lambda _: [], "gamma": 1, "states": ["a", "b", "c"]} | fields)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"terminal": [2]}, "terminal must hold True or False for each of its 3 states"),
        ({"terminal": np.array([0, 0, 1])}, "terminal must hold True or False"),
        ({"reachable": [True]}, "reachable must hold"),
        ({"start": True}, "start must hold"),
        ({"true_values": [1, 2]}, "true_values must hold a number for each of its 3"),
        ({"true_values": np.zeros((3, 1))}, "true_values must hold"),
        ({"true_values": [1, np.nan, 0]}, "a finite one where the state is reachable"),
        ({"policy": np.ones((2, 1))}, "policy must be"),
        ({"actions": "xy", "policy": np.ones((2, 3))}, r"policy must be .* \(3, 2\)"),
        ({"actions": "xy", "behaviour": [0.5, 0.5]}, "behaviour must be"),
        ({"actions": "x", "policy": pd.DataFrame({"x": [1, 1, 1]})}, "checked_policy"),
        ({"gamma": 1.5}, "gamma must be"),
        ({"time_limit": 0}, "time_limit must be"),
        ({"stream": []}, "the function itself"),
    ],
)
def test_fields_that_do_not_fit_are_refused(fields, message):
    with refused(message):
        problem(**fields)


def test_a_series_is_read_by_its_labels():
    made = problem(terminal=pd.Series({"c": True}), true_values=pd.Series({"b": 2, "a": 1}))
    assert made.reachable.tolist() == [True, True, False]
    close(made.true_values[:2], [1, 2])


def test_terminal_states_are_never_scored():
    made = problem(terminal=[False, False, True], reachable=[True] * 3)
    assert made.reachable.tolist() == [True, True, False]


def test_off_policy_the_behaviour_is_unknown_unless_given():
    assert problem(actions="x", policy=np.ones((3, 1)), off_policy=True).behaviour is None
