"""Columns for a plugin inside a learner."""

import pytest

import rlsim
from rlsim.storage import migrations
from tests.compiler.test_parents import Centred
from tests.helpers import MyTD, identical

ALPHAS, LAMBDAS = [0.001, 0.1, 1.0], [0.0, 0.5]


@pytest.fixture(scope="module")
def result():
    inner = rlsim.learner("td-lambda", alpha=ALPHAS, lam=LAMBDAS)
    return rlsim.run("random-walk", rlsim.learner(Centred, inner=inner, eta=0), episodes=20, runs=8)


@pytest.fixture(scope="module")
def plain():
    sweep = rlsim.learner("td-lambda", alpha=ALPHAS, lam=LAMBDAS)
    return rlsim.run("random-walk", sweep, episodes=20, runs=8)


def test_select_best_and_tuned_do_as_they_do_without_the_parent(result, plain):
    chosen = result.select(**{"inner.alpha": 0.1}).summary()
    assert chosen["inner.lam"].tolist() == LAMBDAS
    assert chosen["rmse"].tolist() == pytest.approx(
        plain.select(alpha=0.1).summary()["rmse"].tolist()
    )
    ours, theirs = result.best(by="inner.lam"), plain.best(by="lam")
    assert ours["inner.alpha"].tolist() == theirs["alpha"].tolist()
    assert (
        ours["at_edge"].tolist() == theirs["at_edge"].str.replace("alpha", "inner.alpha").tolist()
    )
    assert (
        result.tuned().summary()["inner.alpha"].tolist()
        == plain.tuned().summary()["alpha"].tolist()
    )


def test_a_plot_has_a_line_for_each_other_setting(result):
    (axes,) = result.plot(x="inner.alpha", by="inner.lam").axes
    assert [line.get_xdata().tolist() for line in axes.lines if len(line.get_xdata())] == [
        ALPHAS
    ] * 2
    assert axes.get_xlabel() == "inner α"


def test_a_plot_against_one_text_and_none_has_a_point_and_a_level():
    sweep = rlsim.learner(Centred, inner=rlsim.learner("mc", weighting=[None, "weighted"]))
    result = rlsim.run("random-walk", sweep, episodes=2, runs=2, compiled=False)
    (axes,) = result.plot(x="inner.weighting").axes
    assert [list(line.get_xdata()) for line in axes.lines] == [[0, 1], ["weighted"]]


def cells(learner):
    (row,) = rlsim.run("random-walk", learner, steps=1, compiled=False).layout.learners
    return {name: value for name, value in row.items() if "." in name}


@pytest.mark.parametrize(
    "inner",
    ["n-step", {"name": "n-step"}, rlsim.learner("n-step"), rlsim.learner("n-step")[0].prototype],
)
def test_a_child_has_them_however_it_is_given(inner):
    assert cells(rlsim.learner(Centred, inner=inner)) == {
        "inner.name": "n-step",
        "inner.n": 4,
        "inner.alpha": None,
        "inner.decay": None,
    }


@pytest.mark.parametrize("none", [None, "None"])  # the command line gives text
def test_a_childs_default_step_is_selected_as_a_learners_own_is(none):
    sweep = rlsim.learner(Centred, inner=rlsim.learner("td0", alpha=[None, 0.1]))
    chosen = rlsim.run("random-walk", sweep, steps=1, compiled=False).select(
        **{"inner.alpha": none}
    )
    assert chosen.summary()["inner.alpha"].isna().tolist() == [True]


def test_features_and_grandchildren_have_them():
    linear = rlsim.learner("linear-td", features=rlsim.features("polynomial", order=2), lam=0.5)
    found = cells(rlsim.learner(Centred, inner=rlsim.learner(Centred, inner=linear)))
    assert (found["inner.inner.features.order"], found["inner.inner.lam"]) == (2, 0.5)
    assert cells(linear)["features.order"] == 2
    assert cells(rlsim.learner("linear-td", features=lambda state: [1.0, state])) == {
        "features.name": "<lambda>"
    }
    labelled = rlsim.features(lambda state: [1.0], label="line (raw)")
    assert cells(rlsim.learner("linear-td", features=labelled)) == {"features.name": "line (raw)"}
    assert cells(MyTD) == {}


def test_a_table_with_a_list_in_it_sweeps():
    sweep = rlsim.learner(Centred, inner={"name": "td0", "alpha": ALPHAS})
    assert [cells(each)["inner.alpha"] for each in sweep] == ALPHAS
    for first in ({"name": "td0", "alpha": ALPHAS}, rlsim.learner("td0", alpha=ALPHAS)):
        sweep = rlsim.learner(Centred, inner=[first, "mc"])
        assert [cells(each).get("inner.alpha") for each in sweep] == [*ALPHAS, None]


def test_a_saved_study_keeps_them_as_it_grows(tmp_path):
    def sweep(orders):
        return rlsim.learner("linear-td", features=rlsim.features("polynomial", order=orders))

    rlsim.run("random-walk", sweep([1, 2]), episodes=2, out=tmp_path / "out")
    rlsim.run("random-walk", sweep([3]), episodes=2, out=tmp_path / "out")
    identical(rlsim.load(tmp_path / "out"), rlsim.run("random-walk", sweep([1, 2, 3]), episodes=2))


@pytest.mark.parametrize(
    ("name", "parameter", "cell", "saved", "gained"),
    [
        ("linear-td", "features", "fourier(order=5)", {"name": "fourier", "order": 5}, None),
        ("Own", "inner", "td0(initial=0)", {"name": "td0", "initial": 0.0}, None),
        ("Own", "inner", "td0", {"name": "td0", "initial": 0.0}, {"name": "td0"}),
        (
            "variance-td",
            "value_learner",
            "td0",
            "td0",
            {"name": "td0", "alpha": None, "decay": None},
        ),
        ("retrace", "trace", "retrace", "retrace", {}),
    ],
)
def test_a_folder_of_format_2_gains_them(name, parameter, cell, saved, gained):
    stored = {
        "layout": {"learners": [{parameter: cell}], "highest": [], "of_the_stream": []},
        "identities": {"recorders": []},
        "experiment": {"learners": [{"name": name, parameter: saved}], "recorders": []},
    }
    (migrated,) = migrations.from_format_2(stored, "")["layout"]["learners"]
    gained = saved if gained is None else gained
    assert migrated == {parameter: cell} | {f"{parameter}.{k}": v for k, v in gained.items()}
