"""Different problems never pool. The reference for each is an experiment on it alone."""

import json

import attrs
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot as plt

import rlsim
from tests.helpers import close, random_arrays, refused

LEARNERS = [rlsim.learner("td0", alpha=[0.05, 0.5]), "mc"]
WALK = rlsim.source("random-walk", states=5)
GARNETS = rlsim.source("garnet", states=5, seed=range(4))
PROBLEMS = {"random-walk": WALK, "gridworld": "gridworld", "garnet": GARNETS}


def run(sources, learners=LEARNERS, **keywords):
    return rlsim.run(sources, learners, **{"steps": 60, "every": 20, "runs": 4} | keywords)


def problems(sources, **keywords):
    """Each problem's label and number of sources."""
    summary = run(sources, "td0", runs=1, **keywords).summary()
    return dict(zip(summary.get("problem", ["one"]), summary["runs"], strict=True))


def curves(panel):
    return [line.get_ydata() for line in panel.lines]


@pytest.fixture(scope="module")
def together():
    return run([GARNETS[:2], WALK, GARNETS[2:], "gridworld"])


@pytest.fixture(scope="module")
def alone():
    return {name: run(source) for name, source in PROBLEMS.items()}


@pytest.fixture(autouse=True)
def closing_figures():
    yield
    plt.close("all")


@pytest.mark.parametrize(
    "table",
    [
        lambda result: result.summary("final"),
        lambda result: result.compare("mc"),
        lambda result: result.best(),
        lambda result: result.best([]),
        lambda result: result.bias_variance(),
    ],
)
def test_each_problem_has_the_rows_that_it_has_alone(table, together, alone):
    assert set(table(together)["problem"]) == set(PROBLEMS)
    for name, rows in table(together).groupby("problem"):
        rows = rows.drop(columns="problem").reset_index(drop=True)
        pd.testing.assert_frame_equal(rows, table(alone[name]))


def test_best_takes_problem_as_a_column_and_needs_two_samples_of_each(together):
    pd.testing.assert_frame_equal(together.best(["problem", "group"]), together.best())
    with refused("runs=2 or more"):
        run([GARNETS, WALK], runs=1).best()


def test_each_problem_has_its_own_curves_and_true_values(together, alone):
    for draw in (rlsim.Result.plot, lambda result: result.plot(x="alpha")):
        panels = draw(together).axes
        assert {panel.get_title() for panel in panels} == set(PROBLEMS)
        for panel in panels:
            close(curves(panel), curves(draw(alone[panel.get_title()]).axes[0]))
    panels = {panel.get_title(): panel for panel in together.plot_values().axes}
    close(curves(panels["random-walk"])[-1], np.arange(-2, 3) / 3)


def test_problems_that_share_a_panel_have_lines_of_their_own():
    result = run([WALK, rlsim.source("random-walk", states=5, left_reward=0)], "td0")
    assert len(result.plot(by="problem", panel="group").axes[0].lines) == 2
    (panel,) = result.plot_values(rows="group", columns="learner").axes
    close(curves(panel)[-2:], [np.arange(-2, 3) / 3, np.arange(1, 6) / 6])
    mixed = run([WALK, "gridworld", rlsim.source("chain", dt=[0.5, 1])], "td0")
    assert [len(panel.lines) for panel in mixed.plot(panel="source_dt").axes] == [1, 1, 2]


def test_each_map_has_its_own_exact_values():
    grids = ["gridworld", rlsim.source("gridworld", time_limit=9)]
    figure = run(grids, "td0").plot_values(x="column", y="row", columns="source")
    assert sum(panel.get_title().endswith("exact") for panel in figure.axes) == 2


def test_problems_are_named_by_what_differs():
    assert problems(rlsim.source("garnet", states=[4, 5], seed=range(3))) == {
        "garnet(states=4)": 3,
        "garnet(states=5)": 3,
    }
    assert problems(rlsim.source("aliased", source=GARNETS, width=2)) == {"one": 4}
    inner = rlsim.source("garnet", states=[4, 5], seed=range(2))
    assert problems(rlsim.source("aliased", source=inner, width=2)) == {
        "aliased(source.states=4)": 2,
        "aliased(source.states=5)": 2,
    }


def test_a_copy_is_no_new_sample():
    assert problems([WALK, WALK]) == {"random-walk": 1, "random-walk #2": 1}
    assert problems([GARNETS, GARNETS[0]]) == {"garnet": 4, "garnet #2": 1}


def seeded_class():
    @attrs.define
    class Seeded(rlsim.ModelSource):
        seed: int = 0
        extra: object = None

        @property
        def default_gamma(self):
            return 0.5 if self.seed < 9 else 0.9

        def build(self):
            return rlsim.source("garnet", states=3, seed=self.seed).model

    return Seeded


def test_differences_that_labels_cannot_show():
    transitions, rewards = random_arrays(0, 40)
    models = []
    for _ in range(2):  # one array, changed in place
        rewards += 1
        models.append(
            rlsim.source("model", transitions=transitions, rewards=rewards, terminal=[40])
        )
    assert problems(models) == {"model": 1, "model #2": 1}
    tosses = [lambda rng, paid=paid: [("s", paid, None, True)] for paid in (0, 1)]
    assert len(problems(rlsim.source("generator", function=tosses))) == 2
    first, second = seeded_class(), seeded_class()
    assert problems([first(seed=0), second(seed=1)]) == {"Seeded": 1, "Seeded #2": 1}
    assert len(problems([first(seed=0), first(seed=9)])) == 2  # their discounts differ
    for large in (np.zeros, lambda n: pd.DataFrame({"a": np.zeros(n)})):
        extras = [large(2000), large(2000), large(2000) + 1]
        sources = [first(seed=seed, extra=extra) for seed, extra in enumerate(extras)]
        assert problems(sources) == {"Seeded": 2, "Seeded #2": 1}


def test_a_problem_without_true_values_is_not_ranked():
    toss = rlsim.source("generator", function=lambda rng: [("s", rng.random(), None, True)])
    result = run([toss, WALK])
    assert result.summary().groupby("problem")["rmse"].count().tolist() == [0, 3]
    for table in (result.best(), result.compare("mc"), result.bias_variance()):
        assert set(table["problem"]) == {"random-walk"}


def test_resampled_logs_keep_their_own_percentiles():
    data = pd.DataFrame({"episode": range(9), "state": "s", "reward": np.arange(9.0)})
    logs = [
        rlsim.source("log", data=data.assign(reward=data["reward"] + more), resample=True)
        for more in (0, 100)
    ]
    result = rlsim.run(logs, "mc", runs=39, every=9, recorders="episodes")
    returns = result.metrics.groupby("source")["episode_return"]
    bounds = result.summary()[["episode_return_low", "episode_return_high"]]
    close(bounds, returns.agg(["min", "max"]))


def test_format_1_did_not_record_its_problems(tmp_path):
    seeded = seeded_class()
    opaque = [seeded(seed=seed, extra=np.zeros(2000)) for seed in range(2)]
    aliased = rlsim.source("aliased", source=GARNETS[:2], width=2)
    result = run([GARNETS, WALK, aliased, opaque], "td0", runs=1, out=tmp_path)
    pd.testing.assert_frame_equal(rlsim.load(tmp_path).summary(), result.summary())
    manifest = json.loads((tmp_path / "experiment.json").read_text())
    kept = {key: manifest[key] for key in ("experiment", "layout", "versions", "report")}
    del kept["layout"]["problems"]
    (tmp_path / "experiment.json").write_text(json.dumps(kept | {"format": 1, "fingerprint": {}}))
    for file in tmp_path.glob("runs/*/part.json"):
        part = json.loads(file.read_text())
        file.write_text(json.dumps({key: part[key] for key in ("runs", "tables")}))
    assert rlsim.load(tmp_path).summary()[["problem", "runs"]].to_numpy().tolist() == [
        *(["garnet", 4], ["random-walk", 1], ["aliased", 2], ["Seeded", 1], ["Seeded #2", 1])
    ]


def test_the_command_reports_each_problem(cli, tmp_path):
    alphas = ",".join(str(step / 50) for step in range(1, 23))
    common = "run", "-s", "random-walk", "-s", "gridworld", "-l", f"td0 alpha={alphas}"
    for runs, rows in (("1", 15), ("2", 1)):
        lines = cli(*common, "--episodes", "2", "--runs", runs, "--out", runs).splitlines()
        for name in ("random-walk", "gridworld"):
            assert sum(line.startswith(name) for line in lines) == rows
    for name, reward in (("a", 1), ("b", 3)):
        (tmp_path / f"{name}.csv").write_text(f"episode,state,reward,terminated\n1,s,{reward},1\n")
    lines = cli(
        "run", "-s", "log path=a.csv", "-s", "log path=b.csv", "-l", "mc", "--out", "logs"
    ).splitlines()
    assert [line.split()[-1] for line in lines if line.startswith("log(")] == ["1", "3"]
