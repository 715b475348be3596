"""The linear learners and `retrace`, against their equations, their cousins and known results."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest

import rlsim
from tests.helpers import close, log_of, random_mdp, refused, table

N = 5
RNG = np.random.default_rng(0)
X = np.vstack([RNG.normal(size=(N, 3)) / 2, np.zeros(3)])
POLICY, BEHAVIOUR = RNG.dirichlet([2, 2], N + 1), RNG.dirichlet([9, 9], N + 1)
POLICY[1] = 1, 0
OFF_POLICY = {"policy": POLICY, "behaviour": BEHAVIOUR}
ON_POLICY_ONLY = ("linear-true-online", "linear-mc")
SETTINGS = {
    "linear-td": {},
    "tdc": {"eta": [0.5, 2.0]},
    "tdrc": {"eta": 2.0, "beta": [0.3, 1.0]},
    "gtd2": {"eta": [0.5, 2.0]},
    "htd": {"eta": [0.5, 2.0]},
    "emphatic-td": {"beta": [None, 0.4]},
    "tree-backup": {},
    "v-trace": {"clip": [math.inf, 1.0]},
    "linear-true-online": {},
    "linear-mc": {},
    "lstd": {},
}


def steps_of(stream, gamma, pairs):
    """Each step's (x, r, x′, g, ρ, π, whether it is an episode's last)."""
    for row in stream.itertuples():
        x, after, pi = X[row.state], X[row.next_state], POLICY[row.state, row.action]
        if pairs:
            x, after = np.kron(np.eye(2)[row.action], x), np.kron(np.eye(2)[row.next_action], after)
            pi = POLICY[row.next_state, row.next_action]
        g, last = gamma * (not row.terminated), row.terminated or row.truncated
        yield x, row.reward, after, g, getattr(row, "rho", 1.0), pi, last


def literal(name, steps, w, alpha=0, lam=0, eta=1, beta=None, clip=math.inf):
    """The final weights, by the papers' equations as they are written."""
    z, u, h, w_before = np.zeros(len(w)), np.zeros(len(w)), np.zeros(len(w)), w
    a, b, episode = np.zeros((len(w), len(w))), np.zeros(len(w)), []
    g_ = rho_ = pi_ = f = 0.0
    for x, r, after, g, rho, pi, last in steps:
        y = g * after
        delta, old = r + w @ y - w @ x, w
        if name == "emphatic-td":
            f = 1 + (beta if beta is not None and g_ else g_) * rho_ * f
            z = rho * (g_ * lam * z + (lam + (1 - lam) * f) * x)
            w = w + alpha * delta * z
        elif name == "tree-backup":
            z = g_ * lam * pi_ * z + x
            w = w + alpha * rho * delta * z
        elif name == "v-trace":
            z = g_ * lam * min(1, rho_) * z + x
            w = w + alpha * min(clip, rho) * delta * z
        elif name == "linear-true-online":
            z = g_ * lam * z + (1 - alpha * g_ * lam * z @ x) * x
            d = (w - w_before) @ x
            w = w + alpha * (delta + d) * z - alpha * d * x
        elif name == "linear-mc":
            episode.append((x, r, g))
            completion = w @ after
            for t in range(len(episode)) if last else ():
                target = completion
                for _, reward, discount in episode[t:][::-1]:
                    target = reward + discount * target
                w = w + alpha * (target - w @ episode[t][0]) * episode[t][0]
            episode = [] if last else episode
        else:
            z, u = rho * (g_ * lam * z + x), g_ * lam * u + x
            correction, of_h = (1 - lam) * (z @ h) * y, delta * z - (h @ x) * x
            of_w, of_h = {
                "tdc": (delta * z - correction, of_h),
                "tdrc": (delta * z - correction, of_h - (beta or 0) * h),
                "gtd2": ((h @ x) * x - correction, of_h),
                "htd": (delta * z + ((z - u) @ h) * (x - y), delta * z - (u @ h) * (x - y)),
            }.get(name, (delta * z, 0))
            w, h = w + alpha * of_w, h + eta * alpha * of_h
            a, b = a + np.outer(z, x - y), b + r * z
        g_, rho_, pi_, w_before = 0.0 if last else g, rho, pi, old
    return np.linalg.pinv(a, rtol=1e-12) @ b if name == "lstd" else w


@pytest.mark.slow_after(11)
@pytest.mark.parametrize("name", SETTINGS)
@pytest.mark.parametrize(("predict", "compiled"), [("v", True), ("q", True), ("v", False)])
def test_each_rule_is_its_equation(name, predict, compiled):
    given = {"alpha": [0.02, 0.05], "lam": [0.0, 0.7], **SETTINGS[name]}
    given.pop({"lstd": "alpha", "linear-mc": "lam"}.get(name), None)
    first = np.zeros(3) if name == "lstd" else np.array([0.5, -1.0, 0.25])
    specs = rlsim.learner(name, features=X, initial_weights=first, **given)
    policies = {"policy": POLICY} if name in ON_POLICY_ONLY else OFF_POLICY
    result = rlsim.run(
        random_mdp(3, N, time_limit=4),
        specs,
        steps=300,
        gamma=0.9,
        predict=predict,
        compiled=compiled,
        recorders="stream",
        **policies,
    )
    stream, pairs = result.tables["stream"], predict == "q"
    assert stream["terminated"].sum() > 20 < stream["truncated"].sum()
    learned = result.tables["weights"]["weight"].to_numpy().reshape(len(specs), -1)
    for spec, weights in zip(specs, learned, strict=True):
        own = {key: spec.parameters[key] for key in given}
        close(
            weights, literal(name, steps_of(stream, 0.9, pairs), np.tile(first, 1 + pairs), **own)
        )
    values = np.einsum("laf,sf->lsa", learned.reshape(len(specs), -1, 3), X[:N])
    close(result.values["value"], values.ravel())


@pytest.mark.parametrize("steps", [1, 2, 3])
def test_lstd_with_little_data_gives_the_pseudo_inverse(steps):
    learner = rlsim.learner("lstd", features=X, lam=0.5)
    result = rlsim.run(random_mdp(3, N), learner, steps=steps, gamma=0.9, recorders="stream")
    expected = literal("lstd", steps_of(result.tables["stream"], 0.9, False), np.zeros(3), lam=0.5)
    close(result.tables["weights"]["weight"], expected)


@pytest.mark.parametrize(
    "features",
    [
        lambda s: [1, 20240100 + s],
        lambda s: [1e-9, 1e9 * s],
        lambda s: [1, 1e-20 * s, 1],
        lambda s: [1e-15, s < 10, s >= 10, s, (s < 10) + 2 * s],
    ],
)
def test_lstd_learns_the_same_from_any_features_that_span_the_same_values(features):
    plain = (lambda s: [1, s]) if len(features(1)) < 5 else (lambda s: [s < 10, s >= 10, s])
    learned, expected = (
        table("random-walk", rlsim.learner("lstd", features=each), steps=5000, every=5000)
        for each in (features, plain)
    )
    close(learned, expected, 1e-6)


def test_lstd_stays_nearest_its_first_weights_when_nothing_has_been_paid():
    source = rlsim.source("model", transitions=np.roll(np.eye(3), 1, 1), rewards=[0, 1, 1], start=0)
    learner = rlsim.learner("lstd", features=[[1, 0], [1, 1], [1, 2]], initial_weights=[1, 2])
    first, a = np.array([1, 2]), np.outer([1, 0], [0.1, -0.9])
    learned = rlsim.run(source, learner, steps=1, gamma=0.9).tables["weights"]["weight"]
    close(learned, first - np.linalg.pinv(a) @ a @ first)


def test_lstd_takes_rounding_for_zero():
    moves, features = [[0, 1], [0, 1]], [[0.27], [0.3]]  # 0.27 − 0.9 × 0.3 is not quite 0
    source = rlsim.source("model", transitions=moves, rewards=[1, 1], start=0, time_limit=1)
    close(table(source, rlsim.learner("lstd", features=features), gamma=0.9, steps=50), 0)


ACCUMULATING = {"name": "td-lambda", "trace": "accumulating", "lam": 0.7, "alpha": 0.1}
TD0 = {"name": "td0", "alpha": 0.1}


@pytest.mark.slow_after(6)
@pytest.mark.parametrize(
    ("linear", "tabular", "policies"),
    [
        ({"name": "linear-td", "alpha": 0.1}, TD0, OFF_POLICY),
        ({"name": "linear-td", "alpha": 0.1, "lam": 0.7}, ACCUMULATING, {}),
        ({"name": "htd", "alpha": 0.1, "lam": 0.7}, ACCUMULATING, {}),
        ({"name": "v-trace", "alpha": 0.1, "lam": 0.7}, ACCUMULATING, OFF_POLICY),
        ({"name": "tree-backup", "alpha": 0.1, "lam": 1}, ACCUMULATING | {"lam": 0.5}, {}),
        ({"name": "tdc", "alpha": 0.1, "eta": 0}, TD0, OFF_POLICY),
        ({"name": "tdrc", "alpha": 0.1, "eta": 0}, TD0, OFF_POLICY),
        ({"name": "emphatic-td", "alpha": 0.1, "beta": 0}, TD0, OFF_POLICY),
        ({"name": "linear-mc", "alpha": 0.1}, {"name": "mc", "alpha": 0.1}, {}),
        (
            {"name": "linear-true-online", "alpha": 0.1, "lam": 0.7},
            {"name": "true-online", "alpha": 0.1, "lam": 0.7},
            {},
        ),
        ({"name": "lstd"}, {"name": "batch-td"}, OFF_POLICY),
    ],
)
@pytest.mark.parametrize("ends", [True, False])
def test_one_hot_features_give_the_tabular_learner(linear, tabular, policies, ends):
    source = random_mdp(1, N, ends=ends, time_limit=6 if ends else None)
    both = [each | {"initial": {0: 1.5, 3: -2.0}} for each in (linear, tabular)]
    result = rlsim.run(source, both, steps=400, every=50, gamma=0.8, **policies)
    close(*result.values["value"].to_numpy().reshape(2, -1))
    close(*result.metrics["rmse"].to_numpy().reshape(2, -1))


def tree_backup_return(rows, q, lam, kept):
    """The forward view: G = R + γ(Σπq + λc(G′ − q(S′, A′)))."""
    row, *later = rows
    if row.terminated:
        return row.reward
    onward = 0.0
    if later:
        onward = tree_backup_return(later, q, lam, kept) - q[row.next_state, row.next_action]
    return row.reward + 0.9 * (
        POLICY[row.next_state] @ q[row.next_state] + lam * kept(row) * onward
    )


KEPT = {
    "retrace": lambda row: min(1, row.rho),
    "tree-backup": lambda row: POLICY[row.next_state, row.next_action],
}


@pytest.mark.parametrize(("trace", "lam"), [*itertools.product(KEPT, [0.0, 0.6, 1.0])])
def test_retrace_is_its_backward_view_and_in_the_limit_its_forward_view(trace, lam):
    first = np.random.default_rng(1).normal(size=(N + 1, 2))
    initial, alphas = pd.DataFrame(first), [0.2, 1e-7]
    result = rlsim.run(
        random_mdp(3, N, time_limit=4),
        rlsim.learner("retrace", lam=lam, trace=trace, alpha=alphas, initial=initial),
        steps=200,
        gamma=0.9,
        predict="q",
        recorders="stream",
        **OFF_POLICY,
    )
    large, small = result.values["value"].to_numpy().reshape(2, N, 2)
    q, change = first.copy(), np.zeros(first.shape)
    for _, episode in result.tables["stream"].groupby("episode"):
        z, rows = np.zeros(q.shape), list(episode.itertuples())
        for t, row in enumerate(rows):
            pair = row.state, row.action
            expected = (not row.terminated) * POLICY[row.next_state] @ q[row.next_state]
            z[pair] += 1
            q += 0.2 * (row.reward + 0.9 * expected - q[pair]) * z
            z *= 0.9 * lam * KEPT[trace](row)
            change[pair] += tree_backup_return(rows[t:], first, lam, KEPT[trace]) - first[pair]
    close(large, q[:N])
    close((small - first[:N]) / 1e-7, change[:N], 1e-3)


@pytest.mark.parametrize(("source", "gamma"), [("random-walk", 1), ("garnet", 0.99)])
@pytest.mark.parametrize("trace", KEPT)
def test_retrace_converges_by_default_with_long_traces(source, gamma, trace):
    learner = rlsim.learner("retrace", lam=1, trace=trace)
    values = rlsim.run(source, learner, predict="q", gamma=gamma, steps=200_000).values
    error = np.sqrt(np.mean((values["value"] - values["true_value"]) ** 2))
    assert error < 0.1 * values["true_value"].max()


def test_learners_refuse_what_they_cannot_learn_from():
    with refused('give predict="q"'):
        rlsim.run("gridworld", "retrace", episodes=1)
    with refused("policy's chance of each action"):
        rlsim.run(log_of("A 1 end"), "tree-backup")
    for name in ON_POLICY_ONLY:
        with refused("uses_rho"):
            rlsim.run("collision", name, episodes=1)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("name", "given", "lam"),
    [
        *[(name, {}, 0) for name in ("linear-td", "tdc", "tdrc", "gtd2", "htd", "lstd")],
        *[(name, {"lam": 0.8}, 0.8) for name in ("linear-td", "linear-true-online", "v-trace")],
        ("tree-backup", {"lam": 1}, 0.5),
        ("linear-mc", {}, 1),
    ],
)
def test_default_steps_approach_the_fixed_point_in_any_units(name, given, lam):
    walk = rlsim.source("random-walk", states=9)
    groups = rlsim.feature_table(walk, rlsim.features("groups", count=3)).to_numpy()
    learners = rlsim.learner(name, features=[groups, groups * [1e-6, 1, 1e5]], **given)
    plain, scaled = table(walk, learners, steps=400_000, every=400_000).reshape(2, -1)
    close(plain, scaled, 1e-8)
    assert np.abs(plain - rlsim.solve(walk, features=groups, lam=lam)).max() < 0.06


def test_default_steps_allow_for_traces_that_are_cut():
    learner = rlsim.learner("tree-backup", lam=1)
    result = rlsim.run(rlsim.source("garnet", states=20), learner, gamma=0.99, steps=300_000)
    assert result.metrics["rmse"].iloc[-1] < 0.5  # the values are about 50


@pytest.mark.parametrize("name", ["linear-td", "linear-true-online", "tdc", "linear-mc", "retrace"])
def test_default_steps_allow_for_bootstrapping_at_a_time_limit(name):
    source = rlsim.source("garnet", states=10, time_limit=10)
    learner = rlsim.learner(name, **{} if name == "linear-mc" else {"lam": 1})
    result = rlsim.run(source, learner, gamma=0.99, steps=500_000, predict="q")
    assert result.metrics["rmse"].iloc[-1] < 1  # the values are about 50


def test_retrace_never_overshoots_by_default_in_long_episodes():
    grid, learner = rlsim.source("gridworld", size=8), rlsim.learner("retrace", lam=1)
    errors = rlsim.run(grid, learner, predict="q", steps=300_000).metrics["rmse"]
    assert errors.max() < 147  # the largest value's size
    assert errors.iloc[-1] < 15


def test_default_steps_ignore_states_that_are_never_reached():
    moves = [[0.5, 0.5, 0], [0.5, 0.5, 0], [1, 0, 0]]
    source = rlsim.source("model", transitions=moves, rewards=[3, 1, 7], start=0)
    learners = rlsim.learner("linear-td", features=[[[1], [2], [x]] for x in (2, 1e9)])
    close(*table(source, learners, gamma=0.9, steps=1000).reshape(2, 3)[:, :2])


def test_on_baird_td_diverges_and_the_gradient_methods_do_not():
    learners = [rlsim.learner(name, alpha=0.005) for name in ("linear-td", "tdc", "gtd2")]
    result = rlsim.run("baird", learners, steps=20_000, runs=20, recorders=["rmsve", "rmspbe"])
    td, *others = result.summary("final").itertuples()
    assert td.diverged == 20
    for row in others:
        assert row.rmspbe < 0.01
        assert row.rmsve_low < 2 < row.rmsve_high


@pytest.mark.parametrize(
    ("name", "lam", "power", "mean", "deviation"),
    [
        ("linear-td", 0, -5, 0.326, 0.141),
        ("emphatic-td", 0, -8, 0.125, 0.042),
        ("linear-td", 0.9, -7, 0.110, 0.030),
    ],
)
def test_collision_gives_what_its_authors_code_gives(name, lam, power, mean, deviation):
    """Their means are of 50 runs, and ours of 200."""
    learner = rlsim.learner(name, lam=lam, alpha=2.0**power)
    result = rlsim.run("collision", learner, steps=20_000, runs=200, recorders="rmsve")
    assert abs(result.summary()["rmsve"][0] - mean) < 3 * deviation * math.sqrt(1 / 50 + 1 / 200)


def countdown(with_next_state):
    """Each step pays 1, so a state's value is its x. Most episodes stop being watched."""
    rng, rows = np.random.default_rng(0), []
    for episode in range(60):
        x, watched = rng.integers(1, 7, 2)
        rows += [(episode, k, k - 1, 1.0, k == 1) for k in range(x, max(0, x - watched), -1)]
    data = pd.DataFrame(rows, columns=["episode", "x", "next_x", "reward", "terminated"])
    more = {"next_state": ["account", "next_x"]} if with_next_state else {}
    return {"name": "log", "data": data.assign(account=data["episode"]), **more}


def test_steps_with_no_known_destination_never_bias_shared_weights():
    learner, state = rlsim.learner("lstd", features=lambda s: [1, s[1]]), ["account", "x"]
    with refused("would bias every state"):
        rlsim.run(countdown(False) | {"state": state}, learner)
    close(
        rlsim.run(countdown(True) | {"state": state}, learner).tables["weights"]["weight"], [0, 1]
    )
