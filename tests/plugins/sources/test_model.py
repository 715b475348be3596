import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from tests.helpers import close, dense_values, random_arrays, refused

P, R = random_arrays(0)
EXPECTED = dense_values(P, R, np.full((5, 2), 0.5), 1.0)
BY_PAIR = (P * R).sum(axis=2)
OUTCOMES = """\
state,action,next_state,probability,reward,terminated
010,go,10,0.25,1,no
010,go,10,0.25,3,no
010,go,,0.5,0,yes
010,quit,NA,1,5,yes
10,go,NA,1,2,yes
"""


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [
        (P, R),
        (P.tolist(), BY_PAIR.tolist()),
        (sparse.csr_array(P.reshape(10, 5)), sparse.csr_array(R.reshape(10, 5))),
        (sparse.coo_array(P), sparse.csr_matrix(BY_PAIR)),
        ([sparse.csr_matrix(P[:, a]) for a in (0, 1)], [sparse.csr_array(R[:, a]) for a in (0, 1)]),
        (P.mean(axis=1), BY_PAIR.mean(axis=1)),
    ],
)
def test_forms_of_arrays(transitions, rewards):
    close(
        rlsim.solve(rlsim.source("model", transitions=transitions, rewards=rewards, terminal=[4])),
        EXPECTED,
    )


def test_npz():
    np.savez(
        "m.npz", transitions=P, rewards=R, terminal=[4], states=list("abcde"), start=np.eye(5)[1]
    )
    source = rlsim.source("model", path="m.npz")
    close(rlsim.solve(source)[list("abcd")], EXPECTED)
    close(rlsim.expected_return(source), EXPECTED[1])
    sparse.save_npz("s.npz", sparse.csr_array(P.reshape(10, 5)))
    close(rlsim.solve(rlsim.source("model", path="s.npz", rewards=BY_PAIR, terminal=[4])), EXPECTED)


def test_an_npz_with_pickles_is_refused():
    np.savez("m.npz", transitions=np.array([{}]), rewards=R)
    with refused("cannot read m.npz"):
        rlsim.source("model", path="m.npz")


def test_a_table_of_outcomes(tmp_path):
    (tmp_path / "m.csv").write_text(OUTCOMES)
    source = rlsim.source("model", path="m.csv")
    assert rlsim.solve(source).to_dict() == {"010": (2 + 5) / 2, "10": 2}
    assert rlsim.solve(source, policy={"010": "quit", "10": "go"})["010"] == 5
    with refused("in state '10' the policy takes an action that the state does not have"):
        rlsim.solve(source, policy={"010": "quit", "10": "quit"})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.5,0", "0.4,0", "m.csv: state '010', action 'go': probabilities sum to 0.9, not 1"),
        ("NA,1,2,yes", "NA,1,2,no", "state 'NA' has no outcomes"),
        ("0.25,3", "0.25,", "m.csv, row 3, column 'reward': the number is missing"),
        ("probability", "p", "no column 'probability'"),
        ("terminated", "done", "name the column 'done'"),
    ],
)
def test_faults_in_a_table(old, new, message, tmp_path):
    (tmp_path / "m.csv").write_text(OUTCOMES.replace(old, new))
    with refused(message):
        rlsim.source("model", path="m.csv")


def changed(array, at, value):
    copy = array.copy()
    copy[at] = value
    return copy


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"transitions": changed(P, (2, 1), 0.3)}, "state 2, action 1: probabilities sum to 1.5"),
        ({"transitions": changed(P, (2, 1), 0)}, "state 2, action 1: probabilities sum to 0"),
        (
            {"transitions": changed(P, (2, 1), [2, -1, 0, 0, 0])},
            "state 2, action 1: a probability cannot be -1",
        ),
        (
            {"transitions": changed(P, (2, 1, 0), np.nan)},
            "state 2, action 1: a probability cannot be nan",
        ),
        ({"rewards": changed(R, (3, 0, 0), np.nan)}, "state 3, action 0: a reward cannot be nan"),
        ({"transitions": P.transpose(1, 0, 2)}, "must be shaped"),
        ({"rewards": np.ones((2, 5))}, "rewards must be shaped"),
        ({"terminal": [5]}, "indices from 0 to 4"),
        ({"start": [0.5, 0, 0, 0, 0]}, "sum to 1"),
        ({"states": "aabcd"}, "5 different labels"),
    ],
)
def test_faults_in_arrays(given, message):
    with refused(message):
        rlsim.source("model", **{"transitions": P, "rewards": R, "terminal": [4]} | given)


def test_a_million_states():
    n = 10**6
    data = pd.DataFrame(
        {"state": np.arange(n), "next_state": np.arange(1, n + 1), "probability": 1, "reward": 1}
    )
    source = rlsim.source("model", data=data, terminal=n, start=n - 3)
    values = rlsim.run(source, "mc", episodes=1).values
    close(values["true_value"], np.arange(n, 0, -1))
    assert values["value"].tail(4).tolist() == [0, 3, 2, 1]
