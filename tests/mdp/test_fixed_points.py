"""Exact errors and TD's fixed points, against the literature and against dense linear algebra."""

import numpy as np
import pytest

import rlsim
from tests.helpers import close, random_arrays, random_mdp, refused

WALK = rlsim.source("random-walk", states=1000, jump=100)
RECORDERS = ["rmsve", "rmspbe"]


def shares(source, **task):
    source = rlsim.as_source(source)
    problem = source.problem(rlsim.Task(**{"gamma": source.default_gamma, **task}))
    return rlsim.Dynamics.of(problem).shares[~problem.terminal]


def rmsve(source, d, features, lam, policy=None, **more):
    fitted = rlsim.solve(source, features=features, lam=lam, policy=policy, **more)
    return np.sqrt(d @ (fitted - rlsim.solve(source, policy=policy)) ** 2)


def chain(moves, rewards, **more):
    return rlsim.source("model", transitions=moves, rewards=rewards, **{"start": 0, **more})


def queue(n, up):
    moves = np.zeros((n, n))
    for s in range(n):
        moves[s, min(s + 1, n - 1)] += up
        moves[s, max(s - 1, 0)] += 1 - up
    return chain(moves, -np.arange(n, dtype=float))


@pytest.mark.parametrize(
    ("source", "expected"),
    [("baird", [5.318432, 8.221408]), ("boyan", [15.074241, 2.927252]), ("collision", [0.689078])],
)
def test_the_benchmarks_errors_at_the_start(source, expected):
    result = rlsim.run(source, rlsim.learner("linear-td", alpha=0), steps=1, recorders=RECORDERS)
    assert result.metrics[RECORDERS].iloc[0].round(6).tolist()[: len(expected)] == expected


def test_boyans_features_fit_exactly():
    close(rlsim.solve("boyan"), -2 * np.arange(1, 13))
    close(rlsim.solve("boyan", lam=0), -2 * np.arange(1, 13))
    close(rlsim.feature_table("boyan") @ [-24, -16, -8, 0], -2 * np.arange(1, 13))


def test_collisions_shares_and_limits():
    d, truth = np.array([2, 4, 6, 8, 8, 4, 2, 1]) / 35, 0.9 ** np.arange(7, -1, -1)
    close(shares("collision"), d)
    close(rlsim.solve("collision"), truth)
    problem = rlsim.source("collision").problem(rlsim.Task(gamma=0.9))
    dynamics, rng, errors = rlsim.Dynamics.of(problem), np.random.default_rng(0), []
    moves = 0.9 * np.eye(8, k=1)
    emphasis = np.linalg.solve(np.eye(8) - moves.T, d)
    for _ in range(2000):
        x = problem.features(rng)
        assert x.shape == (8, 6)
        assert (np.sort(x) == [0, 0, 0, 1, 1, 1]).all()
        limits = [dynamics.fixed_point(rlsim.Basis(x, {}), lam) for lam in (1, 0)]
        weighted = x.T * emphasis
        limits.append(x @ np.linalg.pinv(weighted @ (x - moves @ x), 1e-10) @ weighted[:, 7])
        errors.append(np.sqrt((np.array(limits) - truth) ** 2 @ d))
    error_of_difference = np.std(errors, axis=0) * np.sqrt(2 / 2000)
    assert (np.abs(np.mean(errors, axis=0) - [0.070, 0.311, 0.109]) < 3 * error_of_difference).all()


def test_emphatic_td_reaches_its_own_limit():
    x, moves = rlsim.feature_table("collision").to_numpy(), 0.9 * np.eye(8, k=1)
    weighted = x.T * np.linalg.solve(np.eye(8) - moves.T, shares("collision"))
    limit = x @ np.linalg.pinv(weighted @ (x - moves @ x), 1e-10) @ weighted[:, 7]
    result = rlsim.run("collision", rlsim.learner("emphatic-td", alpha=2e-4), steps=2_000_000)
    close(result.values["value"], limit, 0.02)


def test_the_five_state_walk():
    walk, policy = rlsim.source("random-walk", states=5), np.tile([0.4, 0.6], (7, 1))
    d = np.array([1, 2, 3, 2, 1]) / 9
    close(rlsim.solve(walk, policy=policy), np.array([-179, 145, 361, 505, 601]) / 665)
    close(shares(walk, policy=policy, behaviour="uniform"), d)
    dependent = np.array([[1, 0, 0], [1, 1, 0], [1, 1, 1], [0, 1, 1], [0, 0, 1]])
    dependent = dependent / np.linalg.norm(dependent, axis=1, keepdims=True)
    errors = [rmsve(walk, d, dependent, lam, policy, behaviour="uniform") for lam in (0, 1)]
    assert np.round(errors, 6).tolist() == [0.092986, 0.069767]
    close(rmsve(walk, d, (1 - np.eye(5)) / 2, 0, policy, behaviour="uniform"), 0)


@pytest.mark.parametrize(
    ("features", "least", "of_td", "digits"),
    [
        ({"name": "groups", "count": 10}, 0.054377, 0.116735, 6),
        ({"name": "fourier", "order": 5}, 0.007825, 0.007924, 6),
        ({"name": "tiles", "tilings": 50, "width": 200}, 0.0021, 0.0023, 4),
    ],
)
def test_the_thousand_state_walk(features, least, of_td, digits):
    assert round(rlsim.solve(WALK)[1], 6) == -0.921960
    errors = [rmsve(WALK, shares(WALK), features, lam) for lam in (1, 0)]
    assert np.round(errors, digits).tolist() == [least, of_td]


def test_powers_up_to_the_twentieth_lose_nothing():
    u, d, truth = np.arange(1, 1001) / 1000, shares(WALK), rlsim.solve(WALK).to_numpy()
    best = np.polynomial.Legendre.fit(u, truth, 20, w=np.sqrt(d))(u)
    close(rlsim.solve(WALK, features=rlsim.features("polynomial", order=20), lam=1), best)
    raw = rmsve(WALK, d, np.vander(u, 21, increasing=True), 1)
    assert raw == pytest.approx(np.sqrt(d @ (best - truth) ** 2), rel=1e-3)


def dense(seed, gamma, predict, limit):
    """For a random MDP: the keywords of a run, each step's chances, γP and r."""
    rng = np.random.default_rng(seed)
    transitions, rewards = random_arrays(seed, 5)
    policy, behaviour = rng.dirichlet([3, 3], (2, 6))
    t, r = transitions[:5, :, :5], (transitions * rewards).sum(axis=2)[:5]
    if predict == "v":
        moves = [np.einsum("sa,sat->st", each[:5], t) for each in (policy, behaviour)]
        r, start = (policy[:5] * r).sum(axis=1), np.full(5, 0.2)
    else:
        moves = [np.einsum("sat,tb->satb", t, x[:5]).reshape(10, 10) for x in (policy, behaviour)]
        r, start = r.ravel(), 0.2 * behaviour[:5].ravel()
    chances = [start @ np.linalg.matrix_power(moves[1], k) for k in range(limit or 400)]
    keywords = {"policy": policy, "behaviour": behaviour, "gamma": gamma, "predict": predict}
    return keywords, np.array(chances), gamma * moves[0], r


@pytest.mark.parametrize("predict", "vq")
@pytest.mark.parametrize(("seed", "gamma", "limit"), [(0, 1.0, None), (1, 0.8, 3), (2, 0.0, None)])
def test_against_dense_algebra(seed, gamma, limit, predict):
    keywords, chances, moves, r = dense(seed, gamma, predict, limit)
    source, d = random_mdp(seed, 5, time_limit=limit), chances.sum(axis=0) / chances.sum()
    plain = np.random.default_rng(seed).normal(size=(5, 2))
    given = np.column_stack([plain * [1e-7, 1e7], plain.sum(axis=1)])  # of rank 2
    x = plain if predict == "v" else np.kron(plain, np.eye(2))
    truth, step = np.linalg.solve(np.eye(len(r)) - moves, r), np.eye(len(r)) - moves
    projection = x @ np.linalg.solve(x.T * d @ x, x.T * d)
    close(rlsim.solve(source, features=given, lam=1, **keywords), projection @ truth)
    for lam in (0, 0.6):
        # The step at time t lends its features to the errors of the steps that follow, until a cut.
        reach = np.cumsum([np.linalg.matrix_power(lam * moves, k) for k in range(len(chances))], 0)
        z = sum(x.T * now @ ahead for now, ahead in zip(chances, reach[::-1], strict=True))
        expected = x @ np.linalg.solve(z @ step @ x, z @ r)
        close(rlsim.solve(source, features=given, lam=lam, **keywords), expected)

    learners = [rlsim.learner("linear-td", features=given), "td0"]
    result = rlsim.run(source, learners, steps=50, recorders=RECORDERS, **keywords)
    linear, tabular = result.values["value"].to_numpy().reshape(2, -1)
    final = result.metrics.query("step == 50")
    close(final["rmsve"], np.sqrt([d @ (v - truth) ** 2 for v in (linear, tabular)]))
    errors = projection @ (r - step @ linear), r - step @ tabular
    close(final["rmspbe"], np.sqrt(np.square(errors) @ d))


def test_lstd_approaches_the_fixed_point_under_a_time_limit():
    walk = rlsim.source("random-walk", states=7, time_limit=5, start="uniform")
    features = rlsim.features("groups", count=2)
    result = rlsim.run(walk, rlsim.learner("lstd", features=features, lam=0.9), steps=2_000_000)
    close(result.values["value"], rlsim.solve(walk, features=features, lam=0.9), 0.005)


def test_states_that_look_alike_are_features_to_a_tabular_learner():
    walk = rlsim.source("random-walk", states=9)
    aliased, groups = rlsim.source("aliased", source=walk, width=3), {"name": "groups", "count": 3}
    close(rlsim.solve(aliased, lam=0), rlsim.solve(walk, features=groups))
    tabular, linear = (
        rlsim.run(source, learner, steps=200, recorders=RECORDERS).metrics[RECORDERS]
        for source, learner in [
            (aliased, rlsim.learner("td0", alpha=0.1)),
            (walk, rlsim.learner("linear-td", alpha=0.1, features=groups)),
        ]
    )
    close(tabular, linear)


def test_a_state_with_no_share_has_a_value_only_if_others_settle_it():
    source = chain([[0, 1, 0], [0, 0, 1], [0, 1, 0]], [5, 1, 1])
    close(rlsim.solve(source, gamma=0.5, lam=0), [np.nan, 2, 2])
    close(rlsim.solve(source, gamma=0.5, features=[[3], [1], [1]]), [6, 2, 2])


@pytest.mark.parametrize("lam", [0, 1])
def test_features_of_full_rank_give_the_truth_however_uneven_the_shares(lam):
    source = queue(30, 0.1)
    fitted = rlsim.solve(source, gamma=0.9, features=np.triu(np.ones((30, 30))), lam=lam)
    close(fitted, rlsim.solve(source, gamma=0.9))


@pytest.mark.parametrize("order", [12, 16, 20])
def test_a_fit_that_rounding_would_decide_is_refused(order):
    features = rlsim.features("fourier", order=order)
    with refused("rounding would decide"):
        rlsim.solve(queue(100, 0.2), gamma=0.9, features=features, lam=1)


def test_what_has_no_one_answer_is_refused():
    forks = chain([[0, 0.3, 0.7], [0, 1, 0], [0, 0, 1]], [0, 1, 2])
    with refused("one of 2 sets of states"):
        rlsim.solve(forks, gamma=0.9, features=np.ones((3, 1)))
    cut = chain([[0, 1], [0, 1]], [1, 1], time_limit=1)
    with refused("no share of the time"):
        rlsim.solve(cut, gamma=0.9, lam=0)
    with refused("no single fixed point"):
        rlsim.solve(cut, gamma=0.5, features=[[1], [2]])
    with refused("anew for each run"):
        rlsim.solve("collision", lam=0)
    with refused("lam must be"):
        rlsim.solve("boyan", lam=2)
    for recorder in RECORDERS:
        with refused(f"{recorder}: it needs a source with a model"):
            rlsim.run(rlsim.source("blackjack", decks=1), "td0", episodes=1, recorders=recorder)


def test_a_model_that_pays_nothing_is_a_stream():
    """From w to 2w: each step from the first state multiplies w by 1 + α(2γ − 1)."""
    source = chain([[0, 1], [0, 1]], [0, 0])
    learner = rlsim.learner("linear-td", features=[[1], [2]], initial_weights=1, alpha=0.1)
    result = rlsim.run(source, learner, gamma=0.9, steps=3)
    close(result.tables["weights"]["weight"], (1 + 0.1 * 0.8) * (1 - 0.1 * 4 * 0.1) ** 2)
    close(result.values["true_value"], 0)
    close(rlsim.bellman(source, [1, 2], gamma=0.9), 1.8)
    with refused("may never end"):
        rlsim.run(source, learner, gamma=0.9, episodes=3)
