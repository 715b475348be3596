"""How often `estimate` shows an interval that misses the truth, and what a large log costs.

Run it by hand from the top of a clone: python -m tests.benchmarks.estimates [PART ...]
"""

import itertools
import resource
import sys
import time

import numpy as np
import pandas as pd

import rlsim
from tests.offline import simulated

TRIALS = 200


def grid(simulate, **sweeps):
    for point in itertools.product(*sweeps.values()):
        yield simulate, dict(zip(sweeps, point, strict=True))


BOTH = True, False
SETTINGS = {
    "censoring": [
        *grid(simulated.panel, customers=(5, 20, 100, 1000), gamma=(1, 0.95), next_state=BOTH),
        *grid(simulated.panel, customers=(50, 200, 1000), months=[1]),
        *grid(simulated.panel, customers=(30, 150), churn=(0.01, 0.002), gamma=[0.99]),
        *grid(simulated.tiers, customers=(20, 100, 1000), next_state=BOTH),
        *grid(simulated.walk, episodes=(20, 200), time_limit=[4]),
    ],
    "visits": [
        *grid(simulated.visits, rewards=simulated.REWARDS, count=(5, 20, 50, 200), states=(1, 20)),
        *grid(simulated.walk, episodes=(5, 20, 200)),
        *grid(simulated.funnel, visitors=(400, 1000, 4000)),
        *grid(simulated.grouped, groups=(5, 20), alike=(0, 0.5, 1), chance=(0.05, 0.5)),
        *grid(simulated.panel, customers=(5, 20, 200), months=[10**6]),
    ],
    "off-policy": [
        *grid(
            simulated.off_policy,
            episodes=(20, 300),
            length=(2, 10),
            target=(0.55, 0.6, 0.7, 0.9, 1),
        ),
        *grid(simulated.off_policy, episodes=[3000], target=(0.6, 0.65, 0.7)),
        *grid(simulated.off_policy, episodes=(10, 50, 300), logged=[0.02], as_rho=BOTH),
    ],
}


def misses(part):
    print(f"{part}: the percentage of states with an interval, and with one that misses")
    for simulate, settings in SETTINGS[part]:
        shares = 100 * simulated.coverage(simulate, TRIALS, **settings)
        figures = [
            f"{name} {shown:3.0f} {missed:4.1f}" for name, shown, missed in shares.itertuples()
        ]
        print(" ", *figures, simulate.__name__, settings, sep="  ", flush=True)


def cost():
    rng = np.random.default_rng(0)
    for rows, states in ((600_000, 200_000), (600_000, 1000), (60_000, 20_000)):
        episode = (rng.random(rows) < 0.1).cumsum()
        state, reward = rng.integers(states, size=rows), rng.normal(size=rows)
        frame = pd.DataFrame({"episode": episode, "state": state, "reward": reward})
        started = time.perf_counter()
        table = rlsim.estimate(rlsim.source("log", data=frame), progress=False)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{rows:,} rows, {len(table) // 2:,} states: {seconds:.1f} s; peak {peak:.0f} MB")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["cost", *SETTINGS]:
        cost() if name == "cost" else misses(name)
