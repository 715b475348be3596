import io

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused

CHANCES = np.array([[0.1, 0.9], [0.7, 0.3], [1.0, 0.0], [0.0, 0.0]])
AVAILABLE = np.array([[True, True]] * 3 + [[False, False]])
GRID = rlsim.States.from_parts(["row", "column"], [(0, 0), (0, 1), (1, 0), (1, 1)])
LABELS = [
    (rlsim.States("abcz"), ["stay", "go"]),
    (rlsim.States(range(4)), [0, 1]),
    (rlsim.States([3, 1, 0, 2]), [1, 0]),
    (rlsim.States([1, 2, 3, 4]), [5, 7]),
    (GRID, ["stay", "go"]),
    (GRID, [1, 0]),
]


def checked(given, states=LABELS[0][0], actions=LABELS[0][1]):
    return rlsim.checked_policy(given, states, np.array(actions), AVAILABLE)


def frame_of(states=LABELS[0][0], actions=LABELS[0][1]):
    """Without the terminal state, and with rows and columns out of order."""
    frame = pd.DataFrame(CHANCES, states.pandas_index(np.arange(4)), actions)
    return frame.rename_axis(columns="action").iloc[[2, 0, 1], ::-1]


@pytest.mark.parametrize(("states", "actions"), LABELS)
@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame,
        lambda frame: frame.T,
        lambda frame: frame.set_axis(frame.index.to_flat_index().rename(None)),
        lambda frame: frame.where(frame > 0),
        lambda frame: frame.where(frame > 0).convert_dtypes(),
        lambda frame: frame.where(frame > 0).convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.rename(columns=str),
        lambda frame: frame.stack(),
        lambda frame: frame.stack().swaplevel(0, -1),
        lambda frame: frame.stack().rename_axis([None] * (frame.index.nlevels + 1)),
        lambda frame: frame.set_axis(frame.index.to_flat_index()).stack(),
        lambda frame: frame.to_dict("index"),
        lambda frame: pd.Series(frame.to_dict("index")),
        lambda frame: dict(frame.iterrows()),
    ],
)
def test_chances_are_read_by_label(form, states, actions):
    close(checked(form(frame_of(states, actions)), states, actions), CHANCES)


@pytest.mark.parametrize(("states", "actions"), LABELS)
def test_a_series_of_actions(states, actions):
    best = frame_of(states, actions).idxmax(axis=1)
    for given in (best, best.reindex(states.pandas_index(np.arange(4))), best.astype("category")):
        close(checked(given, states, actions), [[0, 1], [1, 0], [1, 0], [0, 0]])


def test_the_levels_of_a_state_are_read_by_name():
    close(checked(frame_of(GRID).swaplevel(), GRID), CHANCES)


def test_what_pandas_only_numbered_is_read_by_position():
    close(checked(pd.DataFrame(CHANCES)), CHANCES)
    close(checked(pd.DataFrame(CHANCES[:, ::-1], columns=["go", "stay"])), CHANCES)
    close(checked([pd.Series({"go": go, "stay": stay}) for stay, go in CHANCES]), CHANCES)
    with refused("unknown state 0 in the policy"):
        checked(pd.DataFrame(CHANCES), rlsim.States([1, 2, 3, 4]))


def test_labels_that_a_file_turned_into_numbers():
    frame = pd.read_csv(io.StringIO(",1,0\n0,1,0\n2,0.1,0.9\n1,0.7,0.3"), index_col=0)
    close(checked(frame, rlsim.States("2103"), [1, 0]), CHANCES)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (frame_of().rename({"a": "A"}), "unknown state 'A' in the policy; did you mean 'a'"),
        (frame_of().rename(columns={"go": "goo"}), "unknown action 'goo' in the policy"),
        (frame_of().iloc[[0, 1, 2, 1]], "'a' appears twice in the policy"),
        (frame_of().iloc[:, [0, 1, 0]], "'go' appears twice"),
        (frame_of().drop("b"), "in state 'b' the policy takes no action"),
        (frame_of().drop(columns="go"), "in state 'a' the policy sums to 0.1"),
        (pd.Series(["go", "stay", "go", "go"], list("abca")), "'a' appears twice"),
        (pd.Series({"a": "go", "b": "run"}), "unknown action 'run'"),
        ({"a": {"go": "often"}}, "numbers"),
    ],
)
def test_faults(given, message):
    with refused(message):
        checked(given)


def test_a_labelled_policy_and_behaviour_reach_the_run():
    """From state 1 the walk ends at once, and pays 1 on the right and -1 on the left."""
    walk = rlsim.source("random-walk", states=1)
    policy = pd.DataFrame({"right": [0.9], "left": [0.1]}, [1])
    behaviour = pd.Series({(1, "right"): 0.2, (1, "left"): 0.8})
    result = rlsim.run(
        walk, "td0", steps=1000, policy=policy, behaviour=behaviour, recorders="stream"
    )
    close(result.values["true_value"], 0.9 - 0.1)
    assert (result.tables["stream"]["reward"] == 1).mean() == pytest.approx(0.2, abs=0.05)


def test_a_behaviour_that_would_change_nothing_is_refused():
    with refused("do not depend on the behaviour"):
        rlsim.solve("random-walk", behaviour="uniform")


def test_a_list_of_actions_must_have_one_for_each_state():
    with refused("lists 2 actions; give one for each of the 19 states"):
        rlsim.solve("random-walk", policy=["left", "right"])


def test_returns_of_many_policies_need_policies_and_a_discount():
    model = rlsim.source("random-walk", states=1).model
    close(rlsim.PolicyReturns(model, 1.0)([[[0.25, 0.75]] * 3]), [0.5])
    with refused("must sum to 1"):
        rlsim.PolicyReturns(model, 1.0)(np.ones((1, 3, 2)))
    with refused("gamma must be"):
        rlsim.PolicyReturns(model, 7)
