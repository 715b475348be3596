"""Random logs whose true values are known from mathematics, for tests and for the benchmark.

Each function takes a generator, and returns a log, keywords for `estimate`, and the true values.
"""

import numpy as np
import pandas as pd

import rlsim


def _rows(lengths):
    """Each row's episode, and whether it is that episode's last."""
    episode = np.arange(len(lengths)).repeat(lengths)
    return episode, np.append(episode[1:] != episode[:-1], True)


def panel_frame(rng, customers=1000, churn=0.05, months=12):
    """Customers pay 10 a month until they leave, and are each watched for a random time."""
    life, watched = rng.geometric(churn, customers), rng.integers(1, months + 1, customers)
    episode, last = _rows(np.minimum(life, watched))
    columns = {"episode": episode, "state": "paying", "reward": 10.0, "next_state": "paying"}
    return pd.DataFrame(columns | {"terminated": last & (life <= watched)[episode]})


def panel(rng, customers=1000, churn=0.05, months=12, gamma=1.0, next_state=True):
    data = panel_frame(rng, customers, churn, months)
    log = rlsim.source("log", data=data if next_state else data.drop(columns="next_state"))
    return log, {"gamma": gamma}, {"paying": 10 / (1 - gamma * (1 - churn))}


def tiers(rng, customers=300, months=6, gamma=1.0, next_state=True):
    """The same, with three plans that customers move between."""
    chances = np.array([[0.7, 0.15, 0.0, 0.15], [0.1, 0.7, 0.13, 0.07], [0.0, 0.1, 0.87, 0.03]])
    pay, rows = np.array([1.0, 10.0, 30.0]), []
    for customer in range(customers):
        state = rng.choice(3, p=[0.7, 0.2, 0.1])
        for _ in range(rng.integers(1, months + 1)):
            after = chances[state].cumsum().searchsorted(rng.random())
            rows.append((customer, state, pay[state], min(after, 2), after == 3))
            if (state := after) == 3:
                break
    data = pd.DataFrame(rows, columns=["episode", "state", "reward", "next_state", "terminated"])
    log = rlsim.source("log", data=data if next_state else data.drop(columns="next_state"))
    truth = np.linalg.solve(np.eye(3) - gamma * chances[:, :3], pay)
    return log, {"gamma": gamma}, dict(enumerate(truth))


REWARDS = {
    "rare": (lambda rng, n: 1.0 * (rng.random(n) < 0.03), 0.03),
    "normal": (lambda rng, n: rng.normal(size=n), 0.0),
    "exponential": (lambda rng, n: rng.exponential(size=n), 1.0),
    "lognormal": (lambda rng, n: rng.lognormal(size=n), np.exp(0.5)),
    "very skewed": (lambda rng, n: rng.lognormal(0, 2, n), np.exp(2)),
    "purchases": (lambda rng, n: (rng.random(n) < 0.1) * rng.lognormal(size=n), np.exp(0.5) / 10),
}


def visits(rng, count, rewards="rare", states=1):
    """One-step episodes, `count` of them in each state."""
    draw, mean = REWARDS[rewards]
    state = np.arange(states).repeat(count)
    data = {"episode": np.arange(len(state)), "state": state, "reward": draw(rng, len(state))}
    return rlsim.source("log", data=data), {}, dict.fromkeys(range(states), mean)


def funnel(rng, visitors=1000, chance=0.015):
    """A few visitors go on to a purchase, whose size is very skewed."""
    episode, last = _rows(1 + (rng.random(visitors) < chance))
    buying = np.append(False, ~last[:-1])
    data = {"episode": episode, "state": np.where(buying, "buying", "visiting")}
    data["reward"] = buying * rng.lognormal(0, 1.5, len(buying))
    log = rlsim.source("log", data=data, ends="terminated")
    mean = np.exp(1.5**2 / 2)
    return log, {}, {"buying": mean, "visiting": chance * mean}


def grouped(rng, groups, alike, chance, states=4, size=10):
    """One-step episodes that pay 1 by chance. A share `alike` of them repeat their group's luck."""
    group = np.arange(groups * states).repeat(size)
    luck = np.where(rng.random(len(group)) < alike, rng.random(groups * states)[group], np.nan)
    reward = 1.0 * (np.where(np.isnan(luck), rng.random(len(group)), luck) < chance)
    data = {"episode": np.arange(len(group)), "team": group, "state": group % states}
    log = rlsim.source("log", data=data | {"reward": reward}, group="team")
    return log, {}, dict.fromkeys(range(states), chance)


def games(seed, n_games=60, per_game=10):
    """One-step episodes whose rewards are alike within a game."""
    rng = np.random.default_rng(seed)
    game = np.arange(n_games).repeat(per_game)
    reward = rng.normal(size=n_games)[game] + 0.1 * rng.normal(size=len(game))
    return pd.DataFrame({"episode": range(len(game)), "game": game, "state": "A", "reward": reward})


def walk(rng, episodes, states=5, time_limit=None):
    """The random walk from its centre, which pays 1 on the right."""
    rows = []
    for episode in range(episodes):
        state, age = (states + 1) // 2, 0
        while 0 < state <= states and age != time_limit:
            after, age = state + (1 if rng.random() < 0.5 else -1), age + 1
            rows.append((episode, state, 1.0 * (after > states), after, not 0 < after <= states))
            state = after
    data = pd.DataFrame(rows, columns=["episode", "state", "reward", "next_state", "terminated"])
    return rlsim.source("log", data=data), {}, {s: s / (states + 1) for s in range(1, states + 1)}


def off_policy(rng, episodes=300, logged=0.5, target=0.9, length=10, as_rho=False):
    """Action 1 pays 1 and ends the episode less often than action 0, which pays nothing."""
    ending, rows = np.array([1.4, 0.6]) / length, []
    for episode in range(episodes):
        while not rows or rows[-1][0] != episode or not rows[-1][2]:
            action = int(rng.random() < logged)
            rows.append((episode, action, rng.random() < ending[action]))
    data = pd.DataFrame(rows, columns=["episode", "action", "terminated"])
    taken = np.where(data["action"], logged, 1 - logged)
    data = data.assign(state="s", reward=data["action"] * 1.0, probability=taken)
    truth = {"s": target / min(np.dot([1 - target, target], np.minimum(ending, 1)), 1)}
    if as_rho or data["action"].nunique() < 2:
        data = data.assign(rho=np.where(data["action"], target, 1 - target) / taken)
        return rlsim.source("log", data=data.drop(columns=["action", "probability"])), {}, truth
    return rlsim.source("log", data=data), {"policy": [[1 - target, target]]}, truth


def coverage(simulate, trials, learners=None, resamples=None, **settings):
    """For each learner: the shares of states with an interval, and with one that misses."""
    tables = []
    for seed in range(trials):
        log, keywords, truth = simulate(np.random.default_rng(seed), **settings)
        table = rlsim.estimate(log, learners, resamples=resamples, seed=seed, **keywords)
        tables.append(table.assign(truth=table["state"].map(truth)))
    rows = pd.concat(tables)
    rows["shown"] = rows["value_low"].notna()
    rows["missed"] = (rows["truth"] < rows["value_low"]) | (rows["truth"] > rows["value_high"])
    return rows.groupby("learner")[["shown", "missed"]].mean()
