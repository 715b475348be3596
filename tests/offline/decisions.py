"""Random logs of decisions, for a policy whose return is known from linear algebra.

Each function takes a generator, and returns a log, keywords for `estimate_return`, and the truth.
"""

import numpy as np
import pandas as pd

import rlsim


def played(rng, moves, pay, noise, behaviour, episodes, limit=None, ends_at_limit=False):
    """`moves` is [s, a, s′], and what a row lacks of 1 is the chance of ending. Starts are in 0."""
    episode, state, steps = np.arange(episodes), np.zeros(episodes, int), []
    while len(episode) and len(steps) != limit:
        action = (behaviour[state].cumsum(axis=1) < rng.random((len(state), 1))).sum(axis=1)
        after = (moves[state, action].cumsum(axis=1) < rng.random((len(state), 1))).sum(axis=1)
        over = (after == len(moves)) | (ends_at_limit and len(steps) + 1 == limit)
        step = {"episode": episode, "state": state, "action": action, "terminated": over}
        step |= {"reward": noise(rng, pay[state, action]), "probability": behaviour[state, action]}
        steps.append(step | {"next_state": np.where(over, state, after)})
        episode, state = episode[~over], after[~over]
    return pd.DataFrame({name: np.concatenate([s[name] for s in steps]) for name in steps[0]})


def worth(moves, pay, policy, gamma=1.0, horizon=None):
    onward, paid = gamma * np.einsum("sa,sat->st", policy, moves), (policy * pay).sum(axis=1)
    if horizon is None:
        return np.linalg.solve(np.eye(len(moves)) - onward, paid)[0]
    return sum(np.linalg.matrix_power(onward, t) @ paid for t in range(horizon))[0]


NOISES = {
    "normal": lambda rng, mean: mean + rng.normal(size=len(mean)),
    "none": lambda rng, mean: mean,
    "clicks": lambda rng, mean: 1.0 * (rng.random(len(mean)) < mean),
    "rare": lambda rng, mean: 20.0 * (rng.random(len(mean)) < mean / 20),
}


def random_model(states, actions, length):
    """The last action pays more and ends fewer episodes, so weights and returns go together."""
    rng = np.random.default_rng(states)
    going_on = np.clip(1 - np.linspace(1.3, 0.7, actions) / length, 0, 1) * (length > 1)
    moves = rng.dirichlet(np.full(states, 0.5), (states, actions)) * going_on[:, None]
    return moves, 0.5 * rng.random((states, actions)) + np.linspace(0, 0.5, actions)


def as_mapping(policy):
    return {state: dict(enumerate(row)) for state, row in enumerate(policy.tolist())}


def offers(
    rng,
    episodes=300,
    length=5,
    shift=0.2,
    states=4,
    actions=2,
    noise="normal",
    gamma=1.0,
    cut=None,
    unlogged=0.0,
    as_rho=False,
):
    """The behaviour is uniform, and the policy moves a share `shift` of its choices to the last.

    With `unlogged`, it also has that chance of a better action, which is never logged in state 1.
    """
    moves, pay = random_model(states, actions, length)
    behaviour = np.full((states, actions), 1 / actions)
    policy = (1 - shift) * behaviour + shift * np.eye(actions)[-1]
    if unlogged:
        behaviour[1] = np.append(np.full(actions - 1, 1 / (actions - 1)), 0)
        policy[1] = (1 - unlogged) * behaviour[1] + unlogged * np.eye(actions)[-1]
    data = played(rng, moves, pay, NOISES[noise], behaviour, episodes, cut)
    truth = worth(moves, pay, policy, gamma)
    if as_rho:
        data["rho"] = policy[data["state"], data["action"]] / data.pop("probability")
        return rlsim.source("log", data=data.drop(columns="action")), {"gamma": gamma}, truth
    return rlsim.source("log", data=data), {"gamma": gamma, "policy": as_mapping(policy)}, truth


def fixed_length(rng, episodes=300, length=5, shift=0.2, noise="normal"):
    """Every episode has `length` steps, and the state counts them."""
    pay = np.tile([0.2, 0.7], (length, 1))
    moves = np.eye(length, k=1)[:, None].repeat(2, axis=1)
    behaviour = np.full((length, 2), 0.5)
    policy = (1 - shift) * behaviour + shift * np.eye(2)[1]
    log = rlsim.source("log", data=played(rng, moves, pay, NOISES[noise], behaviour, episodes))
    return log, {"policy": as_mapping(policy)}, worth(moves, pay, policy)


def contexts(rng, episodes=1000, states=20, actions=10, noise="clicks"):
    """Single choices among many actions, in many states, of which the policy always takes one."""
    pay = 0.5 * np.random.default_rng(0).random((states, actions))
    state, action = rng.integers(states, size=episodes), rng.integers(actions, size=episodes)
    data = {"episode": np.arange(episodes), "state": state, "action": action}
    data |= {"reward": NOISES[noise](rng, pay[state, action]), "probability": 1 / actions}
    policy = as_mapping(np.eye(actions)[pay.argmax(axis=1)])
    return rlsim.source("log", data=data), {"policy": policy}, pay.max(axis=1).mean()


def one_in_each(rng, stores=200, size=10):
    """One customer in each store is treated, so that no state shows that action twice."""
    action = 1 * (np.arange(stores * size) % size == 0)
    data = {"episode": np.arange(len(action)), "state": np.arange(len(action)) // size}
    data |= {"action": action, "reward": action + rng.normal(size=len(action))}
    data["probability"] = np.where(action, 1 / size, 1 - 1 / size)
    return rlsim.source("log", data=data), {"policy": [1] * stores}, 1.0


def cliff(rng, episodes=100, logged=0.02, target=0.05, spread=0.0):
    """Six steps cost 1 each. A rare slip, which the policy makes more often, may cost 100 more."""
    moves, pay = np.eye(6, k=1)[:, None].repeat(2, axis=1), np.tile([-1.0, -11.0], (6, 1))
    behaviour, policy = (np.tile([1 - slip, slip], (6, 1)) for slip in (logged, target))

    def noise(rng, mean):
        fell = rng.random(len(mean)) < (-1 - mean) / 100
        return rng.normal(-1, spread, len(mean)) - 100.0 * fell

    log = rlsim.source("log", data=played(rng, moves, pay, noise, behaviour, episodes))
    return log, {"policy": as_mapping(policy)}, worth(moves, pay, policy)


def hidden_state(rng, episodes=1000, target=0.8):
    """The first action decides what the second step pays, and the state does not show it."""
    moves = np.zeros((3, 2, 3))
    moves[0, 0, 1] = moves[0, 1, 2] = 1
    pay, policy = np.array([[0, 0], [0, 0], [2.0, 2.0]]), np.tile([1 - target, target], (3, 1))
    data = played(rng, moves, pay, NOISES["normal"], np.full((3, 2), 0.5), episodes)
    data = data.drop(columns="next_state").assign(state=data["state"].clip(upper=1))
    return rlsim.source("log", data=data), {"policy": policy[:2]}, worth(moves, pay, policy)


def from_starts(simulate, starts):
    """One of `simulated`'s logs, with the chance of starting in each state."""

    def logged(rng, **settings):
        log, keywords, values = simulate(rng, **settings)
        return log, keywords, sum(chance * values[state] for state, chance in starts.items())

    logged.__name__ = simulate.__name__
    return logged


def trials(simulate, count, resamples=None, **settings):
    """Many logs' tables, with the `truth`, and whether each interval is `shown` and `missed`."""
    tables = []
    for seed in range(count):
        log, keywords, truth = simulate(np.random.default_rng(seed), **settings)
        table = rlsim.estimate_return(log, resamples=resamples, seed=seed, **keywords)
        tables.append(table.assign(truth=truth))
    rows = pd.concat(tables, ignore_index=True)
    missed = (rows["truth"] < rows["value_low"] - 1e-9) | (
        rows["truth"] > rows["value_high"] + 1e-9
    )
    return rows.assign(shown=rows["value_low"].notna(), missed=missed)
