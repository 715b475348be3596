"""The built-in features, against their formulas."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, refused


def of(labels, name, **given):
    """The features of a source with these states."""
    n = len(labels)
    source = rlsim.source("model", transitions=np.eye(n), rewards=np.ones(n), states=list(labels))
    return rlsim.feature_table(source, rlsim.features(name, **given))


def test_series_along_one_axis():
    u, orders = np.arange(1, 11)[:, None] / 10, np.arange(4)
    close(of(range(1, 11), "polynomial"), u**orders)
    close(of(range(-4, 6), "fourier"), np.cos(np.pi * u * orders))
    close(of([0.5, 1.0, 2.5], "polynomial", order=1)[1], [0, 0.25, 1])
    close(of([2, 4], "polynomial", order=1, low=0, high=8)[1], [0.25, 0.5])


def test_series_over_several_parts():
    labels = list(itertools.product([1, 2], [1, 2, 3, 4]))
    u = np.array(labels) / [2, 4]
    for name, term in (
        ("polynomial", lambda i: (u**i).prod(axis=1)),
        ("fourier", lambda i: np.cos(np.pi * u @ i)),
    ):
        table = of(labels, name, order=2)
        assert table.columns.tolist() == list(itertools.product(range(3), repeat=2))
        close(table.T, [term(np.array(i)) for i in table.columns])
    close(of(labels, "polynomial", order=1, parts=1)[1], u[:, 1])
    for bounds in ([0, -4], {1: -4}):
        close(of(labels, "polynomial", order=1, low=bounds).iloc[:, 1], (u[:, 1] + 1) / 2)


def test_groups_are_equal_stretches():
    close(of(range(1, 13), "groups", count=3), np.eye(3).repeat(4, axis=0))
    tenths = of([i / 10 for i in range(11)], "groups", count=10)
    assert tenths.idxmax(axis=1).tolist() == [0, *range(10)]
    by_player = rlsim.feature_table("blackjack", rlsim.features("groups", count=2, parts="player"))
    close(by_player[1], by_player.index.get_level_values("player") > 16)


@pytest.mark.parametrize("size", [{"width": 20}, {"count": 5}])
def test_states_share_a_tile_in_proportion_to_their_nearness(size):
    tiles = of(range(1, 101), "tiles", tilings=20, **size).to_numpy()
    distances = np.abs(np.subtract.outer(range(100), range(100)))
    close(tiles @ tiles.T, np.maximum(20 - distances, 0))


def test_random_features_depend_on_the_label_and_the_seed_alone():
    some, all_of_them = of(["c", "a"], "random"), of(["a", "b", "c"], "random")
    close(some, all_of_them.loc[["c", "a"]])
    assert not np.isin(of(["c", "a"], "random", seed=1), some).any()
    assert of(range(300), "random", count=20).to_numpy().var() == pytest.approx(1 / 20, rel=0.1)
    binary = of(range(20), "random", count=6, active=2)
    assert (np.sort(binary) == [0, 0, 0, 0, 1, 1]).all()


def test_bounds_allow_for_single_precision():
    labels = np.array([-1.2, 0.6], np.float32).tolist()
    close(of(labels, "polynomial", order=1, low=-1.2, high=0.6)[1], [0, 1])


@pytest.mark.parametrize(
    ("labels", "given", "message"),
    [
        (["a", "b"], {}, "they need numbers, and 'a' is among the states"),
        ([1, 9], {"high": 5}, "9 is among the states, outside"),
        ([(1, 2), (3, 4)], {"parts": 2}, "unknown part 2"),
        ([(1, 2), (3, 4)], {"low": [0]}, "one for each of the parts"),
        ([1, 2], {"width": 0}, "width must be above 0"),
        ([1, 2], {"width": 1, "count": 2}, "not both"),
    ],
)
def test_what_has_no_place_on_an_axis_is_refused(labels, given, message):
    with refused(message):
        of(labels, "tiles", **given)


def from_text(text, labels=(1, 2), **given):
    Path("features.csv").write_text(text, encoding="utf-8")
    return of(labels, "table", path="features.csv", **given)


@pytest.mark.parametrize(
    ("text", "given"),
    [
        ("state,a,b\n2,0,1.5\n1,1,-2\n", {}),
        ("\ufeffState;a;b;\n1;1;-2\n2;0;1,5\n", {}),
        (",state,a,b\n0,1.0,True,-2\n1,2.0,False,1.5\n2,3.0,,\n", {}),
        ("id,note,a,b\n1,x,1,-2\n2,y,0,1.5\n", {"state": "id", "columns": ["a", "b"]}),
        (
            "state,a,b\n2024-01-01,1,-2\n2024-01-02,0,1.5\n",
            {"labels": pd.date_range("2024", "2024-01-02")},
        ),
        ("i,j,a,b\n0,y,0,1.5\n0,x,1,-2\n", {"labels": [(0, "x"), (0, "y")], "state": ["i", "j"]}),
    ],
)
def test_a_file_of_features(text, given):
    table = from_text(text, **given)
    assert table.columns.tolist() == ["a", "b"]
    close(table, [[1, -2], [0, 1.5]])


def test_a_file_of_features_passes_the_checks():
    Path("features.csv").write_text("state,x\na,1\nb,2\nc,3\nd,4\n")
    findings = rlsim.testing.check(rlsim.features("table", path="features.csv"))
    assert {finding.status for finding in findings} == {"passed"}


def test_a_file_is_read_once_when_it_is_named():
    made = []
    for x in (1, 2):
        Path("features.csv").write_text(f"state,x\n1,{x}\n")
        made.append(rlsim.features("table", path="features.csv"))
    Path("features.csv").unlink()
    learners = rlsim.learner("linear-td", features=made, alpha=0, initial_weights=1)
    result = rlsim.run(rlsim.source("random-walk", states=1), learners, steps=1)
    close(result.values["value"], [1, 2])


def test_a_file_may_describe_pairs():
    Path("pairs.csv").write_text("action,state,x\nright,1,2\nleft,1,3\n")
    features, walk = (
        rlsim.features("table", path="pairs.csv"),
        rlsim.source("random-walk", states=1),
    )
    close(rlsim.feature_table(walk, features, predict="q")["x"], [3, 2])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("state,a\n1,1\n", "the state 2 is missing"),
        ("state,a\n1,1\n2,2\n1,3\n", "row 4.*has a row already"),
        ("state,a\n1,1\n2,many\n", "row 3.*'many' is not a finite number"),
        ("state,a,b\n1,1,1\n2,,1\n", "feature 'a' of the state 2 is nan"),
        ("state,a,\n1,1,5\n2,2,6\n", "has no name"),
        ("id,a\n1,1\n2,2\n", "no column 'state'"),
    ],
)
def test_a_bad_file_is_refused(text, message):
    with refused(message):
        from_text(text)


@pytest.mark.parametrize("spell", [str, lambda flag: str(flag).upper()], ids=["Python", "R"])
def test_a_file_may_spell_flags_in_its_own_way(spell):
    parts = ["player", "dealer", "usable_ace"]
    frame = rlsim.solve("blackjack").index.to_frame(index=False)
    frame["x"] = frame["player"] + 100 * frame["usable_ace"]
    frame.assign(usable_ace=frame["usable_ace"].map(spell)).to_csv("x.csv", index=False)
    read = rlsim.feature_table("blackjack", rlsim.features("table", path="x.csv", state=parts))
    close(read["x"], frame["x"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [({"width": 1, "high": 1e16}, "too narrow"), ({"high": 3.4e38}, "no bounds")],
)
def test_tiles_that_could_not_tell_the_states_apart_are_refused(given, cause):
    tiles = rlsim.features("tiles", low=-given["high"], **given)
    with pytest.raises(rlsim.InputError, match=cause):
        rlsim.run("random-walk", rlsim.learner("linear-td", features=tiles), steps=1)
