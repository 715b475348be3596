"""The statistics of continuous sources, alone and beside finite ones."""

import numpy as np
import pytest

import rlsim
from rlsim.core.errors import say_once
from rlsim.storage import parts
from tests.helpers import close, refused
from tests.results.belt import Belt, Knowing, Leaning, exact

OFF = rlsim.learner(Knowing, offset=[1, 2])
FIRST = "Knowing(offset=1)"
BRIEF = {"episodes": 2, "runs": 4, "compiled": False}


@pytest.fixture(params=["in memory", "loaded", "in pieces"])
def run(request, monkeypatch):
    def played(*arguments, **keywords):
        if request.param == "in memory":
            return rlsim.run(*arguments, **BRIEF | keywords)
        rlsim.run(*arguments, **BRIEF | keywords, out="study")
        if request.param == "in pieces":
            monkeypatch.setattr(parts, "PIECE_BYTES", 500)
        return rlsim.load("study")

    return played


def test_the_error_against_returns_is_the_default_where_there_is_no_other(run):
    result = run(Belt(anywhere=False), OFF)  # with no noise, each return is the exact value
    close(result.table().astype(float), [[1], [2]])
    assert "includes the returns' own spread" in repr(result.table())
    close(result.best()["return_rmse"], [1])
    close(result.tuned().table().astype(float), [[1]])
    close(result.compare(FIRST)["difference"], [1])
    close(result.curves()["return_rmse"], [1, 1, 2, 2])
    assert result.plot().axes[0].get_ylabel() == "RMS error against returns"
    assert len(result.export("files", baseline=FIRST)) == 4
    with refused("true values are known"):
        result.bias_variance()


@pytest.mark.parametrize("order", [1, -1])
def test_beside_a_finite_source_each_selection_has_its_own_metric(run, caplog, order):
    say_once.cache_clear()
    result = run([Belt(anywhere=False), "random-walk"][::order], "linear-td")
    assert list(result.table("return_rmse")) == ["Belt"]
    assert list(result.select(sources="Belt").table()) == ["Belt"]
    assert list(result.select(sources="random-walk").tuned().table()) == ["random-walk"]
    assert not caplog.text
    assert list(result.table()) == ["random-walk"]
    assert "Belt has no true values, so what goes by rmse leaves it out" in caplog.text
    with refused("select one source to draw, such as 'Belt'"):
        result.plot_values()
    assert result.select(sources="Belt").plot_values().axes[0].get_ylabel() == "y"
    assert result.select(sources="random-walk").plot_values().axes[0].get_xlabel() == "state"


def test_with_no_metric_the_refusal_says_why(run):
    result = run(Belt(anywhere=False), OFF, probes=[[0.1, 0.2]])
    assert list(result.summary()["runs"]) == [4, 4]
    for method in (result.table, result.best, result.tuned, result.curves, result.plot):
        with refused("probes have neither true values, which need .* start_at, nor returns"):
            method()


def test_the_noise_of_rollouts_is_no_bias(run):
    # Four steps with noise 2 have variance 16, so the mean of 4 rollouts has variance 4.
    probes = np.zeros((1000, 2))
    result = run(Belt(noise=2), rlsim.learner(Knowing, offset=[0, 1]), probes=probes, rollouts=4)
    table = result.bias_variance()
    close(table["variance"], 0)
    close(table[["bias2", "mse"]], [[0, 0], [1, 1]], 0.7)  # over three standard errors
    close(result.summary()["rmse"] ** 2, [4, 5], 0.7)
    assert "exact values would score about 2." in repr(result.table())
    (note,) = result.plot().axes[0].texts
    assert "exact values would score about 2" in note.get_text()


def test_rollouts_with_no_chance_in_them_need_no_caveat():
    result = rlsim.run(Belt(), OFF, **BRIEF, probes=10)
    close(result.bias_variance()["bias2"], [1, 4])
    assert "rollouts" not in repr(result.table())
    assert not result.plot().axes[0].texts


def test_one_sources_noise_is_not_taken_from_anothers_bias():
    alone = rlsim.run("random-walk", "linear-td", **BRIEF).bias_variance()
    both = rlsim.run([Belt(noise=2), "random-walk"], "linear-td", **BRIEF)
    close(both.bias_variance()["bias2"][1:], alone["bias2"])
    assert " on Belt." in repr(both.table())


def test_a_policy_shows_the_parts_and_is_no_sources_policy(run):
    policy = run(Belt(), Leaning, probes=[[0.2, 0.1], [0.5, 0.3], [0.9, 0.4]]).policy()
    assert policy.index.names == ["state", "x", "y"]
    assert list(policy.index) == [(0, 0.2, 0.1), (1, 0.5, 0.3), (2, 0.9, 0.4)]
    close(policy[["stay", "go"]], [[1, 0], [0.5, 0.5], [0, 1]])
    with refused("the policy must be a name, or a function"):
        rlsim.run(Belt(), Knowing, policy=policy, episodes=1)


def test_a_finite_source_does_not_take_probes_for_its_states():
    policy = rlsim.run(Belt(), Leaning, **BRIEF, probes=np.full((48, 2), 0.1)).policy()
    policy = policy.set_axis(["up", "right"], axis=1).assign(down=0.0, left=0.0)
    with pytest.raises(rlsim.InputError):
        rlsim.run("cliff", "td0", policy=policy, steps=1)


@pytest.mark.parametrize("order", [1, -1])
def test_parts_are_found_wherever_other_sources_have_put_them(order):
    result = rlsim.run([Belt(), "cliff"][::order], "linear-q-learning", **BRIEF)
    assert result.policy(source="Belt").index.names == ["state", "x", "y"]
    assert result.select(sources="cliff").plot_policy().axes[0].patches  # the arrows


def test_a_learners_own_column_is_no_part():
    class Reporting(Knowing):
        @rlsim.hookimpl
        def on_checkpoint(self):
            return {"doubt": np.arange(2)}

    result = rlsim.run(Belt(parts=1), Reporting, **BRIEF, probes=[0.1, 0.9])
    assert "doubt" in result.values
    close(result.plot_values().axes[0].lines[0].get_xydata(), [[0.1, -4], [0.9, -1]])


@pytest.mark.parametrize(("anywhere", "column"), [(True, "true_value"), (False, "return")])
def test_snapshots_keep_what_is_known_at_the_probes(anywhere, column):
    result = rlsim.run(Belt(anywhere=anywhere), Knowing, recorders="snapshots", **BRIEF, probes=5)
    kept = result.tables["snapshots"]
    close(kept[column], exact(kept["x"]))
    assert ("true_value_se" in kept) == anywhere


def test_the_command_prints_the_probes_or_the_caveat(cli, tmp_path):
    (tmp_path / "own.py").write_text("from tests.results.belt import Belt, Knowing\n")

    def printed(out, source, more=""):
        (tmp_path / "study.toml").write_text(
            f'episodes = 1\nlearners = "own.py:Knowing"\n{more}\n'
            f'source = {{name = "own.py:Belt", {source}}}\n'
        )
        return cli("run", "study.toml", "--out", out, "--no-compiled")

    said = printed("a", "anywhere = false", "probes = [[0.1, 0.25], [0.9, 0.75]]")
    assert "There is no error to measure" in said
    assert ["Knowing", "1", "0.9", "0.75", "-1"] in [line.split() for line in said.splitlines()]
    assert "return_rmse includes the returns' own spread" in printed("b", "anywhere = false")
    assert "exact values would score about" in printed("c", "noise = 1.0")
