"""Each bundled experiment draws its picture, and shows what the manual says that it shows."""

import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim.experiment import files
from tests.helpers import close

CLAIMS = {}


def claim(function):
    CLAIMS[function.__name__.replace("_", "-")] = function


def errors(result, over="mean"):
    return result.summary(over).set_index("learner")["rmse"]


def curves(result):
    return result.metrics.pivot_table("rmse", result.layout.unit, "learner")


def surely_better(result, learner, baseline):
    return result.compare(baseline).set_index("learner")["difference_high"][learner] < 0


@claim
def n_step_walk(result):
    table = result.summary().pivot(index="n", columns="alpha", values="rmse")
    close(table[0.0], np.sqrt(0.3))
    best = table.min(axis=1)
    assert best.idxmin() in (2, 4, 8)
    assert best[1] > best.min() + 0.05 < best[64]
    assert table.idxmin(axis=1).is_monotonic_decreasing
    assert table[[tenths / 10 for tenths in range(11)]].notna().sum(axis=None) == 110
    assert table.loc[512, 0.02] == pytest.approx(0.48, abs=0.01)


@claim
def gridworld_sweeps(result):
    kept = result.tables["snapshots"].set_index("step")
    names = rlsim.source("gridworld").model.actions.tolist()

    def is_optimal(k):
        rows = [
            [name in actions for name in names] for actions in ["up", *kept.loc[k, "greedy"], "up"]
        ]
        policy = np.array(rows) / np.sum(rows, axis=1, keepdims=True)
        return np.allclose(
            rlsim.solve("gridworld", policy=policy), rlsim.solve("gridworld", policy="optimal")
        )

    assert [is_optimal(k) for k in (2, 3, 10, 200)] == [False, True, True, True]


@claim
def gridworld_convergence(result):
    rates = (curves(result) / curves(result).shift()).iloc[60:]
    assert (rates.std() < 1e-4).all()
    assert rates["in place"].max() < rates["synchronous"].min() < 1


@claim
def blackjack(result):
    kept = result.tables["snapshots"]
    error = (
        (kept["value"] - kept["true_value"])
        .abs()
        .groupby([kept["episode"], kept["usable_ace"]])
        .mean()
    )
    assert error[10_000, True] > 2 * error[10_000, False]
    assert (error[500_000] < error[10_000] / 4).all()


@claim
def walk_values(result):
    tables = result.tables["snapshots"].pivot(index="episode", columns="state", values="value")
    close(tables.loc[0], 0.5)
    close(np.sort((tables.loc[1] - 0.5).abs()), [0, 0, 0, 0, 0.05])
    assert (tables - np.arange(1, 6) / 6).pow(2).mean(axis=1).is_monotonic_decreasing
    close(tables.loc[100], np.arange(1, 6) / 6, 0.1)


@claim
def mc_vs_td(result):
    by_algorithm = result.summary().groupby("algorithm")["rmse"]
    assert by_algorithm.max()["td0"] < by_algorithm.min()["mc"]


@claim
def batch_mc_vs_td(result):
    assert surely_better(result, "batch TD", "batch MC")


@claim
def first_vs_every(result):
    assert surely_better(result, "first visit", "every visit")
    assert (curves(result).loc[100] < curves(result).loc[10] / 2.5).all()


@claim
def bias_variance(result):
    table = result.bias_variance().set_index("n")
    assert table["variance"].is_monotonic_increasing
    assert table.loc[:16, "bias2"].is_monotonic_decreasing
    assert table["mse"].idxmin() in (8, 16)


@claim
def initial_values(result):
    final = errors(result, "final")
    assert final["MC(initial=5)"] < 1.2 * final["MC(initial=0.5)"]
    assert final["TD(initial=5)"] > 10 * final["TD(initial=0.5)"]


@claim
def step_sizes(result):
    early, late = curves(result).loc[500:1000].mean(), curves(result).loc[4500:].mean()
    assert late["constant(alpha=0.1)"] > 0.85 * early["constant(alpha=0.1)"]
    assert late["decaying(decay=0.6)"] < 0.75 * early["decaying(decay=0.6)"]
    assert (late.idxmin(), late.idxmax()) == ("default", "decaying(decay=1)")


@claim
def lambda_sweeps(result):
    assert result.best()["lam"].between(0.4, 0.95).all()
    summary = result.summary()
    assert set(summary.loc[summary["diverged"] > 0, "trace"]) == {"accumulating"}


@claim
def forward_backward(result):
    forward, backward = result.values["value"].to_numpy().reshape(2, -1)
    assert np.abs(forward).max() > 0.1
    close(forward, backward)


@claim
def waiting_td(result):
    exact, waiting, eager = curves(result).loc[4000:32_000:40].to_numpy().T
    np.testing.assert_allclose(waiting, exact, rtol=0.06)
    assert (eager < exact / 4).all()


@claim
def long_trajectory(result):
    final, mean_value = errors(result, "final"), result.values["true_value"].mean()
    for horizon in (10, 30):
        assert final[f"MC(horizon={horizon})"] == pytest.approx(0.9**horizon * mean_value, rel=0.05)
    assert max(final["MC(horizon=100)"], final["TD(0)"]) < 0.02


@claim
def aliasing(result):
    final = errors(result, "final")
    assert (0.35 / 19) ** 0.5 < final["Monte Carlo"] < 0.15  # no staircase of these steps errs less
    assert min(final["TD(0)"], final["batch TD"]) > 0.3


@claim
def time_step(result):
    best = result.summary(by_source=True).pivot_table("rmse", "source_dt", "algorithm", "min")
    assert best["mc"].max() < 0.05
    assert best.loc[:0.1, "td0"].is_monotonic_decreasing
    assert best.loc[0.001, "td0"] > 0.45


@claim
def off_policy_blackjack(result):
    squared = result.metrics.assign(square=result.metrics["rmse"] ** 2).pivot_table(
        "square", "episode", "weighting"
    )
    assert squared.loc[:10, "ordinary"].mean() > 2 * squared.loc[:10, "weighted"].mean()
    start = result.values.query("player == 13 and dealer == 2 and usable_ace")
    close(start.groupby("weighting")["value"].mean(), -0.2772, 0.02)


@claim
def policy_iteration(table):
    best = rlsim.expected_return("blackjack", policy="optimal")
    close(table["exact"].iloc[-1], best)
    assert (table[["mc", "td0"]].iloc[0] < best - 0.25).all()
    assert (table[["mc", "td0"]].iloc[2:] > best - 0.01).all(axis=None)


@claim
def state_aggregation(result):
    monte_carlo, td = result.summary("final")["rmsve"]
    close([monte_carlo, td], [0.054377, 0.116735], 0.015)


@claim
def features(result):
    early = result.metrics.query("episode == 1000").groupby("learner")["rmsve"].mean().to_numpy()
    late = result.metrics.query("episode > 4500").groupby("learner")["rmsve"].mean().to_numpy()
    assert early[:2].max() < early[2:].min()
    assert late[[0, 1, 4]].max() < 0.09 < late[[2, 3]].min()


@claim
def baird(result):
    td, *gradient = result.summary("final").itertuples()
    assert td.rmsve > 1000
    assert all(row.rmspbe < 0.03 < 1 < row.rmsve < 7 for row in gradient)


@claim
def collision(result):
    best = result.summary().groupby(["algorithm", "lam"])["rmsve"].min()
    for name in ("linear-td", "tdc"):
        assert best[name, 0] > 0.3 > 0.13 > best[name, 0.9]
    assert best["emphatic-td"].max() < 0.15 < best["v-trace"].min()


@claim
def cliff(result):
    paths = result.tables["greedy_path"].groupby(["learner", "run"])["row"]
    assert paths.min().groupby("learner").median().to_dict() == {"Q-learning": 2, "Sarsa": 0}
    assert paths.size()["Q-learning"].eq(14).all()
    assert result.compare("Q-learning")["difference_low"].item() > 10


@claim
def cliff_step_sizes(result):
    table = result.summary().pivot(index="alpha", columns="algorithm", values="episode_return")
    close(table.index, np.linspace(0.1, 1, 19))
    sarsa, q_learning, expected = (table[x] for x in ("sarsa", "q-learning", "expected-sarsa"))
    assert (expected > sarsa).all()
    assert (sarsa > q_learning)[:0.95].all()
    assert (table.loc[:0.5].diff().dropna() > 0).all(axis=None)
    assert expected.is_monotonic_increasing
    assert 0.5 < sarsa.idxmax() < 1
    assert sarsa[1] < sarsa.max() - 2
    close([table.loc[0.1].mean(), expected[1], q_learning[1]], [-141, -44, -74], 3)


@claim
def max_bias(result):
    single, double = result.metrics.pivot_table(
        "action_share", "learner", "episode", sort=False
    ).to_numpy()
    assert single.max() > 0.9 > 0.55 > double.max()
    assert single[-50:].mean() > 0.1 > double[-50:].mean()


@claim
def dyna_maze(result):
    lengths = result.metrics.pivot_table("episode_length", "episode", "planning")
    assert lengths.loc[5, 50] < 20 < 100 < lengths.loc[5, 0]
    assert lengths.loc[2:].mean().is_monotonic_decreasing


@claim
def blackjack_control(result):
    best = rlsim.expected_return("blackjack", policy="optimal")
    assert best - 0.0005 < result.metrics["greedy_return"].iloc[-1] <= best + 1e-12
    exact = rlsim.solve("blackjack", policy="optimal", predict="q").unstack().idxmax(axis=1)
    assert (result.policy().idxmax(axis=1) == exact).sum() >= 195


@pytest.mark.slow
@claim
def horizons(result):
    errors = []
    for gamma in (0.5, 0.8, 0.9, 0.95, 0.99):
        # v(s) = γ(v(s − 1) + v(s + 1)) / 2, where the ends count as ∓1/γ.
        angle = np.arccosh(1 / gamma)
        exact = np.sinh(np.arange(-9, 10) * angle) / np.sinh(10 * angle) / gamma
        values = result.select(questions={"gamma": gamma}).values
        close(values["true_value"][:19], exact)
        learned = values["value"].to_numpy().reshape(100, 2, 19)
        errors.append(np.sqrt(((learned - exact) ** 2).mean(axis=2)).mean(axis=0))
    one_step, traced = np.transpose(errors)
    assert abs(one_step[0] - traced[0]) < 0.01
    assert (np.diff(one_step - traced) > 0).all()
    assert one_step[-1] > 2 * traced[-1]


@claim
def successors(result):
    walls = {(1, 2), (2, 2), (3, 2), (0, 7), (1, 7), (2, 7), (4, 5)}
    cells = [cell for cell in np.ndindex(6, 9) if cell not in {*walls, (0, 8)}]
    steps = np.zeros((46, 46))
    for i, (row, column) in enumerate(cells):
        for to in (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1):
            if to != (0, 8):
                steps[i, cells.index(to) if to in cells else i] += 1 / 4
    exact = np.linalg.inv(np.eye(46) - 0.95 * steps)
    learned = result.values.pivot_table("value", "state", "question_visits").to_numpy()
    close(learned, exact, 0.25)
    assert np.abs(learned - exact).mean() < 0.03

    def visits(to, start):
        return learned[cells.index(start), cells.index(to)]

    assert visits((2, 1), (2, 3)) < visits((2, 1), (4, 1)) / 3  # both are two cells away
    assert max(visits((1, 8), cell) for cell in cells if cell[1] < 7) < visits((1, 8), (2, 8)) / 4


@claim
def cost_to_go(result):
    kept = result.tables["snapshots"]
    costs = -kept.groupby(["position", "velocity", "episode"])["value"].max().unstack()
    assert costs.max()[[4, 12, 104, 1000]].is_monotonic_increasing
    assert 100 < costs[9000].max() < 124  # pumping takes 124 steps from rest in the valley
    position, velocity = costs[9000].idxmax()
    assert abs(position + np.pi / 6) < 0.15  # the valley's floor
    assert abs(velocity) < 0.015
    assert (costs.loc[0.5, -0.07] == 0).all()
    pushes = result.policy().reset_index().query("-0.9 < position < -0.3 and abs(velocity) < 0.04")
    assert pushes.query("velocity > 0.005")["right"].mean() > 2 / 3
    assert pushes.query("velocity < -0.005")["left"].mean() > 2 / 3


@claim
def car_traces(result):
    steps = result.summary().pivot(index="lam", columns="alpha", values="episode_length")
    best = steps.min(axis=1)
    # A plain loop over Sutton's tiles takes 283 steps at λ = 0 and α = 0.5 / 8, and 188 at λ = 0.9
    # and α = 1 / 8.
    assert steps.loc[0, 0.075] < 283 < steps.loc[0, 0.05]
    assert steps.loc[0.92, 0.125] == pytest.approx(188, abs=10)
    assert best.idxmin() in (0.92, 0.96)
    assert best.min() == pytest.approx(180, abs=15)
    assert best[0] == pytest.approx(230, abs=15)
    assert steps[0.025].is_monotonic_decreasing
    assert steps.loc[0.99, 0.2] > best[0.99] + 20


def test_the_published_sweep_has_the_papers_settings_and_ranking():
    tables = files.read(files.locate("collision-sweep"))
    assert (tables["runs"], tables["steps"], tables["every"]) == (50, 20_000, 1000)
    assert len(files.structure(tables).prepare().learners) == 12_768
    learners = [
        each | {"lam": 0, **({"eta": 1} if "eta" in each else {})} for each in tables["learners"]
    ]
    learners = [each for each in learners if "beta" not in each]
    result = rlsim.run("collision", learners, steps=20_000, every=1000, runs=50, recorders="rmsve")
    best = result.summary().groupby("algorithm")["rmsve"].min()
    assert abs(best["emphatic-td"] - 0.12) < 0.02
    assert best.drop("emphatic-td").between(0.27, 0.37).all()


@pytest.mark.slow_after(6)
@pytest.mark.parametrize("name", [name for name in files.bundled() if name != "collision-sweep"])
def test_claims(name, cli, tmp_path):
    assert "figure.png" in cli("run", name, "--out", "out")
    assert (tmp_path / "out/figure.png").read_bytes().startswith(b"\x89PNG")
    saved = (tmp_path / "out/experiment.json").exists()
    CLAIMS[name](rlsim.load("out") if saved else pd.read_csv("out/summary.csv"))
