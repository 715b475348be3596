"""How often intervals over runs cover the mean: the table in docs/methods/statistics.md.

    python tests/benchmarks/run_intervals.py

Many runs of each experiment stand for all possible runs, and samples are drawn from them.
"""

import numpy as np
import pandas as pd
from scipy import stats

import rlsim
from rlsim.results import statistics

RUNS, SAMPLES, CHECKPOINTS = 3000, 10_000, 10
LEARNERS = [
    "mc",
    "td0",
    rlsim.learner("n-step", n=4, alpha=0.4),
    rlsim.learner("td-lambda", lam=0.8, alpha=0.1),
]


def experiments():
    """Each one's errors, shaped [run or seed, learner, checkpoint]."""
    short_walk = rlsim.source("random-walk", states=5, left_reward=0)
    blackjack = rlsim.source("blackjack", start=[13, 2, True])
    off_policy = rlsim.learner("mc", weighting=["ordinary", "weighted"], visit="start")
    garnets = rlsim.source("garnet", states=20, seed=range(RUNS))
    for name, source, learners, keywords in (
        ("19-state walk", "random-walk", LEARNERS, {"episodes": 10}),
        ("5-state walk", short_walk, LEARNERS, {"episodes": 100, "every": 10}),
        ("gridworld", "gridworld", LEARNERS, {"episodes": 50, "every": 5}),
        ("chain", "chain", LEARNERS, {"episodes": 50, "every": 5}),
        ("one Garnet", garnets[0], LEARNERS, {"steps": 2000, "every": 200}),
        ("Garnet seeds", garnets, LEARNERS, {"steps": 2000, "every": 200, "runs": 1}),
        (
            "blackjack",
            blackjack,
            off_policy,
            {"episodes": 100, "every": 10, "behaviour": "uniform"},
        ),
    ):
        errors = rlsim.run(source, learners, workers=1, **{"runs": RUNS} | keywords).metrics["rmse"]
        yield name, errors.to_numpy().reshape(RUNS, -1, CHECKPOINTS)


def quantities(errors):
    """What `summary`, `compare` and the bands of `plot` take the mean of."""
    for over, scores in (("mean", errors.mean(axis=2).T), ("final", errors[..., -1].T)):
        for learner, row in enumerate(scores):
            yield "scores", f"{over} of learner {learner}", row
            if learner:
                yield "differences", f"{over} of learner {learner}", row - scores[0]
    for checkpoint in (0, CHECKPOINTS // 2):
        for learner, row in enumerate(errors[..., checkpoint].T):
            yield "bands", f"checkpoint {checkpoint} of learner {learner}", row


def measure(population, runs, rng):
    samples, truth = rng.choice(population, (SAMPLES, runs)), population.mean()
    units, unbounded = pd.DataFrame(samples), rlsim.Metric(low=-np.inf)
    mean, low, high = statistics.with_interval(units, "score", unbounded, 0.95, False).to_numpy().T
    reach = stats.t.isf(0.025, runs - 1) * stats.sem(samples, axis=1)
    return {
        "covered": np.mean((low <= truth) & (truth <= high)),
        "by t": np.mean(np.abs(mean - truth) <= reach),
        "width": np.mean(high - low) / np.mean(2 * reach),
    }


def main():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"source": source, "kind": kind, "case": case, "runs": runs} | measure(row, runs, rng)
        for source, errors in experiments()
        for kind, case, row in quantities(errors)
        if row.std() > 1e-9
        for runs in (5, 10, 20, 50, 100)
    )
    summary = table.groupby("runs").agg(
        cases=("covered", "size"),
        under_94=("covered", lambda covered: (covered < 0.94).sum()),
        median=("covered", "median"),
        least=("covered", "min"),
        t_under_94=("by t", lambda covered: (covered < 0.94).sum()),
        t_least=("by t", "min"),
        width=("width", "median"),
    )
    print(summary.round(3).to_string(), end="\n\n")
    print(table.query("runs >= 10 and covered < 0.94").round(3).to_string(index=False))


if __name__ == "__main__":
    main()
