import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import rlsim
from tests.helpers import close, dense_values, random_arrays, refused

P, R = random_arrays(0)
EXPECTED = dense_values(P, R, np.full((5, 2), 0.5), 1.0)
BY_PAIR = (P * R).sum(axis=2)
BY_STATE = BY_PAIR.mean(axis=1) * [1, 1, 1, 1, 0]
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
        (P.mean(axis=1), BY_STATE),
        (list(P), list(R)),
        (list(P), list(BY_PAIR)),
        ([P[:, 0], P[:, 1]], [R[:, 0], R[:, 1]]),
        ([P[:, 0], sparse.csc_array(P[:, 1])], [BY_PAIR[:, 0], BY_PAIR[:, 1]]),
        ([sparse.csr_array(P[:, a]) for a in (0, 1)], R),
        (P.reshape(10, 5), R.reshape(10, 5)),
        (sparse.dok_array(P.reshape(10, 5)), [sparse.dok_array(R[:, a]) for a in (0, 1)]),
        ([pd.DataFrame(P[:, a]) for a in (0, 1)], pd.DataFrame(BY_PAIR)),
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
        ("terminated", "done", "column 'done' could hold the ends"),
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
        ({"states": "abcd"}, "5 different labels"),
        ({"states": set("abcde")}, "a list of labels"),
        ({"terminal": pd.DataFrame([False] * 4 + [True])}, "must be a Series"),
        ({"transitions": [sparse.csr_array(each) for each in P]}, "for each action"),
        ({"transitions": [[0.5, 0.5], [1]]}, "rectangular"),
        ({"terminal": [0, 0, 0, 0, 1]}, "flags or states"),
        ({"terminal": [False, True]}, "must name states"),
    ],
)
def test_faults_in_arrays(given, message):
    with refused(message):
        rlsim.source("model", **{"transitions": P, "rewards": R, "terminal": [4]} | given)


@pytest.mark.slow
def test_a_million_states():
    n = 10**6
    data = pd.DataFrame(
        {"state": np.arange(n), "next_state": np.arange(1, n + 1), "probability": 1, "reward": 1}
    )
    source = rlsim.source("model", data=data, terminal=n, start=n - 3)
    values = rlsim.run(source, "mc", episodes=1).values
    close(values["true_value"], np.arange(n, 0, -1))
    assert values["value"].tail(4).tolist() == [0, 3, 2, 1]


def values(gamma=1, policy=None, **given):
    return rlsim.solve(rlsim.source("model", **given), gamma=gamma, policy=policy)


CHURN = {"transitions": [[0.5, 0.5], [0, 1]], "states": ["paying", "gone"], "gamma": 0.9}


@pytest.mark.parametrize(
    "rewards",
    [
        pd.Series({"gone": 0, "paying": 10}),
        pd.DataFrame({"revenue": {"gone": 0, "paying": 10}}),
        pd.DataFrame({"gone": {"gone": 0, "paying": 5}, "paying": {"gone": 7, "paying": 15}}),
        pd.Series([10, 0]),
    ],
)
def test_rewards_are_read_by_label(rewards):
    close(values(rewards=rewards, **CHURN), [10 / (1 - 0.9 * 0.5), 0])


@pytest.mark.parametrize(
    ("rewards", "message"),
    [
        (pd.Series({"gone": 0, "payng": 10}), "unknown state 'payng' in rewards; did you mean"),
        (pd.Series({"paying": 10}), "no number for state 'gone'"),
        (pd.Series([0, 10, 5], ["gone", "paying", "paying"]), "'paying' appears twice"),
        (pd.Series([0, 10], [7, 3]), "unknown state 7"),
    ],
)
def test_faults_in_labels(rewards, message):
    with refused(message):
        values(rewards=rewards, **CHURN)


def test_labels_that_the_model_lacks():
    rewards = pd.Series({"gone": 0, "paying": 10})
    with refused("has the state 'gone', but the source's are numbered from 0 to 1"):
        values(rewards=rewards, **CHURN | {"states": None})


def shuffled(frame):
    """Without the terminal state's row."""
    return frame.iloc[[2, 0, 3, 1], ::-1]


@pytest.mark.parametrize(
    ("states", "actions"),
    [
        (list("abcde"), ["x", "y"]),
        ([0, 1, 2, 3, 4], [0, 1]),
        ([3, 0, 4, 1, 2], [1, 0]),
        ([10, 20, 30, 40, 50], [1, 2]),
        ([(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)], ["x", "y"]),
    ],
)
def test_everything_by_label(states, actions):
    index = pd.Index(states)
    frames, paid = (
        [shuffled(pd.DataFrame(table[:, a], index, index)) for a in (0, 1)] for table in (P, R)
    )
    by_state = [pd.DataFrame(rows, actions, index).iloc[::-1, ::-1] for rows in P]
    by_pair = shuffled(pd.DataFrame(BY_PAIR, index, actions))
    flat = index.to_flat_index()
    by_outcome = pd.Series(R.ravel(), pd.MultiIndex.from_product([flat, actions, flat]))[::-1]
    terminal = pd.Series([False] * 4 + [True], index)[::-1]
    for transitions, rewards in [
        (frames, paid),
        (by_state, by_pair),
        (P, by_pair.stack()),
        (P, by_pair.rename_axis(columns="action").T),
        (P, by_outcome),
        (P, by_outcome.unstack()),
        (P, shuffled(pd.DataFrame({"r": BY_STATE}, index))["r"]),
        ([[pd.Series(row, index)[::-1] for row in rows] for rows in P], R),
    ]:
        given = {"states": states, "actions": actions, "terminal": terminal}
        close(values(transitions=transitions, rewards=rewards, **given), EXPECTED)


def test_frames_bring_their_own_states():
    frames = [pd.DataFrame(P[:, a], list("edcba"), list("edcba")) for a in (0, 1)]
    close(values(transitions=frames, rewards=R, terminal="a")[list("edcb")], EXPECTED)


def test_rows_that_have_names():
    rows = [pd.Series({"gone": 1}, name="gone"), pd.Series(0.5, CHURN["states"], name="paying")]
    close(values(rewards=[10, 0], **CHURN | {"transitions": rows}), [10 / 0.55, 0])


def test_the_levels_of_states_are_matched_by_name():
    states = pd.MultiIndex.from_tuples([(0, 1), (1, 0)], names=["x", "y"])
    rewards = pd.Series([10, 0], states).swaplevel()
    close(values(rewards=rewards, **CHURN | {"states": states}), [10 / 0.55, 0])


def test_columns_of_one_frame_go_row_by_row():
    frame = pd.DataFrame({"id": [2, 1], "pay": [10, 0], "over": [False, True]}, [1, 5])
    given = {"transitions": CHURN["transitions"], "states": frame["id"]}
    close(values(rewards=frame["pay"], terminal=frame["over"], **given)[2], 20)
    frame.index = given["states"].index = [1, 2]
    with refused("by that index or row by row"):
        values(0.9, rewards=frame["pay"], **given)
    close(values(0.9, rewards=frame["pay"].to_numpy(), **given)[1], 0)
    close(values(0.9, rewards=frame["pay"], **given | {"states": list(frame["id"])})[1], 100)


STAY, SWAP = np.array([[1.0, 0], [0, 1]]), np.array([[0.5, 0.5], [0.5, 0.5]])
FIRST = {"gamma": 0.5, "policy": [[1, 0], [1, 0]]}


def offered(given, name, **others):
    """The refusal's remedies, evaluated."""
    with refused("each state or for each action") as caught:
        values(**{name: given}, **others)
    remedies = re.search("give (.*) if it is by state, or (.*) if by action", str(caught.value))
    return [eval(remedy, {"np": np, name: given}) for remedy in remedies.groups()]


def test_a_list_of_frames_that_fits_both_ways():
    frames = [pd.DataFrame(STAY), pd.DataFrame(SWAP)]
    by_state, by_action = offered(frames, "transitions", rewards=[1, 0])
    close(values(transitions=by_state, rewards=[1, 0], **FIRST), [2, 2 / 3])
    close(values(transitions=by_action, rewards=[1, 0], **FIRST), [2, 0])


CUBE = np.arange(8.0).reshape(2, 2, 2)


@pytest.mark.parametrize(
    ("transitions", "rewards", "second_state"),
    [
        (np.stack([STAY, SWAP], axis=1).tolist(), list(CUBE), (5, 3)),
        ([sparse.csr_array(STAY), sparse.csr_array(SWAP)], list(CUBE), (5, 3)),
        ([sparse.csr_array(STAY), sparse.csr_array(SWAP)], CUBE, (5, 3)),
        ([sparse.csr_array(STAY), sparse.csr_array(SWAP)], list(CUBE[0]), (2, 1)),
    ],
)
def test_rewards_that_fit_both_ways(transitions, rewards, second_state):
    remedies = offered(rewards, "rewards", transitions=transitions)
    for remedy, paid in zip(remedies, second_state, strict=True):
        close(values(transitions=transitions, rewards=remedy, **FIRST)[1], 2 * paid)


def test_square_rewards_are_by_state_and_action_unless_they_say_otherwise():
    given = {"transitions": np.stack([STAY, SWAP], axis=1).tolist(), **FIRST}
    rewards = sparse.csr_array([[1, 2], [3, 4]])
    with refused(r"could be \[s, a\] or \[s, s′\]"):
        values(rewards=rewards, **given)
    close(values(rewards=rewards.toarray(), **given), [2, 6])
    close(values(rewards=[rewards] * 2, **given), [2, 8])
    frame = pd.DataFrame(rewards.toarray())
    close(values(rewards=frame, **given), [2, 6])
    close(values(rewards=frame.rename_axis(columns="next_state"), **given), [2, 8])


def test_rewards_where_actions_are_named_after_states():
    given = {
        "transitions": np.stack([STAY, SWAP], axis=1).tolist(),
        "states": "ab",
        "actions": "ab",
    } | FIRST
    frame = pd.DataFrame([[1, 2], [3, 4]], list("ab"), list("ab"))
    with refused("by action or by next state"):
        values(rewards=frame, **given)
    close(values(rewards=frame.rename_axis(columns="action"), **given), [2, 6])
    close(values(rewards=frame.rename_axis(columns="next_state"), **given), [2, 8])


FORK = np.array([[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]])
TWO_FORKS = np.stack([FORK, FORK], axis=1)


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [
        (FORK, [0, 0, 1]),
        (FORK, [1, 0, 1]),
        (FORK, pd.Series({2: 1, 0: 0})),
        (FORK * [[1], [0], [0]], [0, 0, 1]),
        (FORK, np.diag([0, 0, 1])),
        (FORK, sparse.csr_array(np.diag([0, 0, 1]))),
        (TWO_FORKS, [[-1, -2], [0, 0], [9, 9]]),
        (TWO_FORKS, [[-1, -2], [0, 0], [0, 9]]),
        (TWO_FORKS, [[0, 0], [0, 0], [8, 9]]),
        (TWO_FORKS, np.ones((3, 2, 3)) * [[[-1]], [[0]], [[9]]]),
    ],
)
def test_a_reward_that_is_never_paid(transitions, rewards):
    with refused("the reward of state 2 is never paid"):
        values(transitions=transitions, rewards=rewards, terminal=[1, 2])


@pytest.mark.parametrize(
    ("transitions", "rewards", "value"),
    [
        (FORK, np.tile([0, 0, 1], (3, 1)), 0.5),
        (FORK, -1, -1),
        (FORK, [-1, -1, -1], -1),
        (FORK, [3, np.nan, 0], 3),
        (FORK, [[-1, -1, 9], [-1, -1, -1], [-1, -1, -1]], 4),
        (TWO_FORKS, [[1, 2]] * 3, 1.5),
        (FORK, np.arange(9).reshape(3, 3), 1.5),
    ],
)
def test_terminal_rows_that_only_follow_the_pattern(transitions, rewards, value):
    close(values(transitions=transitions, rewards=rewards, terminal=[1, 2]), [value])


def test_terminal_states_of_a_table():
    rows = [("a", "win", 0.5, 1), ("a", "lose", 0.5, 0), ("win", "win", 1, 1)]
    data = pd.DataFrame(rows, columns=["state", "next_state", "probability", "reward"])
    for terminal in ({"win", "lose"}, pd.Series({"win": True, "a": False, "lose": True})):
        close(values(data=data, terminal=terminal), [0.5])
    with refused("column 'reward': a terminal state is never left, so this is never paid"):
        values(data=data.assign(reward=[0, 0, 1]), terminal=["win", "lose"])


RING = {"transitions": np.roll(np.eye(3), 1, axis=1), "rewards": 1}
"""The state after the terminal one is worth 2."""


@pytest.mark.parametrize(
    ("states", "terminal", "ends"),
    [
        ([1, 2, 3], ["1"], 0),
        ([1, 2, 3], ["2"], 1),
        ([1, 2, 3], [3], 2),
        ([1, 2, 3], [0], 0),
        ([1, 2, 3], [False, True, False], 1),
        ([1, 2, 3], pd.Series({3: False, 1: True, 2: False}), 0),
        ([1, 2, 3], pd.Series({3: True, 2: False}, dtype="boolean"), 2),
        ([2, 1, 0], 1, 1),
        (list("abc"), [1], 1),
        (list("abc"), np.nonzero([0, 0, 1]), 2),
        (list("abc"), np.argwhere([0, 1, 0]), 1),
        (list("abc"), "c", 2),
        (list("abc"), pd.Series(["c"]), 2),
        ([(5, 5), (5, 6), (0, 1)], [(0, 1)], 2),
        ([(5, 5), (5, 6), (0, 1)], (5, 6), 1),
        ([(5, 5), (5, 6), (0, 1)], [0], 0),
    ],
)
def test_terminal_by_label_index_or_flag(states, terminal, ends):
    found = values(states=states, terminal=terminal, **RING).to_dict()
    assert found == pytest.approx({states[ends - 2]: 2, states[ends - 1]: 1})


@pytest.mark.parametrize(
    ("states", "terminal", "message"),
    [
        ([1, 2, 3], [1], r"terminal=\['1'\] if it holds labels, terminal=\['2'\] if indices"),
        ([2, 0, 1], 0, "labels or indices"),
        ([1.0, 2.0, 3.0], [2], "labels or indices"),
        (list("123"), [1], "labels or indices"),
        ([(5, 5), (5, 6), (0, 1)], (0, 1), "labels or indices"),
        (list("abc"), pd.Series({"c": 1}), "flags or states"),
        (list("abc"), pd.Series([0, 0, 1]), "flags or states"),
        (list("abc"), ["d"], "unknown state 'd' in terminal"),
    ],
)
def test_terminal_that_could_be_read_two_ways(states, terminal, message):
    with refused(message):
        values(states=states, terminal=terminal, **RING)


def test_sparse_entries_that_repeat():
    def matrix(*entries):
        return sparse.coo_array((entries, ([0, 0, 1], [1, 1, 1])), (2, 2))

    given = {"transitions": matrix(0.25, 0.75, 1), "terminal": [1]}
    close(values(rewards=matrix(-1, -1, 0), **given), [-1])
    close(values(rewards=matrix(4, 8, 0), **given), [0.25 * 4 + 0.75 * 8])
    close(values(rewards=[3, 0], **given), [3])
    listed = {"transitions": [given["transitions"]] * 2, "rewards": [matrix(4, 8, 0)] * 2}
    close(values(**given | listed), [7])
    assert given["transitions"].nnz == 3
    given["transitions"] = given["transitions"].tocsr()
    with refused("sparse rewards repeat an entry"):
        values(rewards=matrix(-1, -1, 0), **given)
    close(values(rewards=matrix(-1, -1, 0).tocsr(), **given), [-2])


def test_labels_that_differ_in_case_can_be_merged():
    rows = ["state,next_state,probability,reward,terminated", "on,ON,0.5,1,no", "on,,0.5,1,yes"]
    Path("model.csv").write_text("\n".join(rows))
    with refused("case='merge'"):
        rlsim.source("model", path="model.csv")
    close(rlsim.solve(rlsim.source("model", path="model.csv", case="merge")), [2])


@pytest.mark.parametrize("given", [{"reward": 5}, {"terminated": "over"}, {"ignore": "total"}])
@pytest.mark.parametrize("form", ["arrays", "mapping", "npz"])
def test_a_tables_parameters_are_refused_where_there_is_no_table(form, given):
    arrays = {"transitions": [[0.5, 0.5], [0.0, 1.0]], "rewards": [1.0, 0.0]}
    np.savez("model.npz", **arrays)
    mapping = {"transitions": {"a": {"go": [(1.0, "a", 1.0, True)]}}}
    forms = {"arrays": arrays, "mapping": mapping, "npz": {"path": "model.npz"}}
    with refused(f"{next(iter(given))} is for a table's columns"):
        rlsim.source("model", **forms[form], **given)


def test_two_accounts_of_one_thing_are_refused():
    data = {"state": ["a"], "next_state": ["a"], "probability": [1.0], "terminated": [True]}
    np.savez("model.npz", transitions=[[1.0]], rewards=[1.0])
    with refused("give only one of"):
        rlsim.source("model", path="model.npz", data=data)
    with refused("reward or rewards, not both"):
        rlsim.source("model", data=data, reward=5, rewards=1)
