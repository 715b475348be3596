"""How often `estimate` and `estimate_return` show an interval that misses, and what they cost.

Run it by hand from the top of a clone: python -m tests.benchmarks.estimates [PART ...]
"""

import functools
import itertools
import resource
import sys
import time

import numpy as np
import pandas as pd

import rlsim
from tests.offline import decisions, simulated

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


PANEL = decisions.from_starts(simulated.panel, {"paying": 1})
TIERS = decisions.from_starts(simulated.tiers, {0: 0.7, 1: 0.2, 2: 0.1})
FUNNEL = decisions.from_starts(simulated.funnel, {"visiting": 1})
GROUPED = decisions.from_starts(simulated.grouped, dict.fromkeys(range(4), 0.25))
OFFERS = decisions.offers
RETURNS = {
    "near": [
        *grid(OFFERS, episodes=(10, 100, 1000), length=(1, 5, 40), shift=[0.1]),
        *grid(OFFERS, episodes=(50, 500), noise=("none", "rare"), gamma=(1, 0.9)),
        *grid(OFFERS, episodes=(50, 500), states=(30, 100), shift=[0.2]),
        *grid(OFFERS, episodes=(50, 500), as_rho=[True]),
    ],
    "far": [
        *grid(OFFERS, episodes=(50, 1000), length=(2, 5, 40), shift=(0.5, 1), noise=["clicks"]),
        *grid(OFFERS, episodes=[1000], length=[40], shift=(0.3, 0.6), gamma=(0.5, 0.9)),
        *grid(
            decisions.fixed_length,
            episodes=(100, 2000),
            length=(3, 10),
            shift=(0.6, 1),
            noise=("none", "normal"),
        ),
        *grid(decisions.one_in_each, stores=(30, 200)),
        *grid(decisions.contexts, episodes=(200, 4000), states=(2, 20, 100)),
    ],
    "disasters": [*grid(decisions.cliff, episodes=(100, 300, 1000), spread=(0, 0.1))],
    "unlogged": [
        *grid(
            OFFERS, episodes=(30, 1000), unlogged=(0.05, 0.5, 1), length=(3, 20), noise=["clicks"]
        ),
        *grid(OFFERS, episodes=[300], unlogged=(0.1, 0.5), as_rho=BOTH, cut=(None, 4), gamma=[0.9]),
    ],
    "cuts": [
        *grid(OFFERS, episodes=(30, 500), length=(5, 40), cut=[4], shift=(0.2, 0.8)),
        *grid(PANEL, customers=(5, 20, 100, 1000), next_state=BOTH),
        *grid(TIERS, customers=(20, 100, 1000), next_state=BOTH),
        *grid(FUNNEL, visitors=(400, 4000)),
        *grid(GROUPED, groups=(5, 20), alike=(0.5, 1), chance=[0.2]),
    ],
}


def return_misses(part):
    print(f"{part}: for each estimator, the percentage of intervals shown, and shown and missed")
    for simulate, settings in RETURNS[part]:
        rows = decisions.trials(simulate, TRIALS, **settings)
        shares = 100 * rows.groupby("estimator", sort=False)[["shown", "missed"]].mean()
        figures = [
            f"{n[:3]} {shown:3.0f} {missed:4.1f}" for n, shown, missed in shares.itertuples()
        ]
        print(" ", *figures, simulate.__name__, settings, sep="  ", flush=True)


def return_cost():
    """Two actions, episodes of about ten steps, and a fifth of them cut."""
    rng = np.random.default_rng(0)
    sizes = [*itertools.product((10**5, 10**6, 10**7), [1000]), (10**6, 20)]
    for rows, states in [*sizes, (10**6, 200_000)]:
        last = rng.random(rows) < 0.1
        frame = pd.DataFrame({"episode": last.cumsum() - last, "probability": 0.5})
        frame["state"], frame["action"] = (
            rng.integers(states, size=rows),
            rng.integers(2, size=rows),
        )
        frame["reward"], frame["terminated"] = (
            rng.normal(size=rows),
            last & (rng.random(rows) < 0.8),
        )
        policy, times = np.tile([0.45, 0.55], (frame["state"].nunique(), 1)), []
        for _ in range(3):
            started = time.perf_counter()
            table = rlsim.estimate_return(frame, policy=policy)
            times.append(time.perf_counter() - started)
        shown = table["value_low"].notna().sum()
        print(f"{rows:,} rows, {len(policy):,} states: {np.median(times):.2f} s; {shown} intervals")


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
        table = rlsim.estimate(rlsim.source("log", data=frame, ends="terminated"), progress=False)
        seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{rows:,} rows, {len(table) // 2:,} states: {seconds:.1f} s; peak {peak:.0f} MB")


if __name__ == "__main__":
    parts = {"cost": cost, "return-cost": return_cost}
    parts |= {name: functools.partial(misses, name) for name in SETTINGS}
    parts |= {name: functools.partial(return_misses, name) for name in RETURNS}
    for name in sys.argv[1:] or parts:
        parts[name]()
