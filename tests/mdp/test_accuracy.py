"""Exact values against rational arithmetic and closed forms, where floats lose their digits."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import rlsim
from rlsim.mdp import elimination, solver
from rlsim.mdp.bicgstab import Iteration
from tests.helpers import close, refused


def same(actual, expected):
    assert_allclose(actual, expected, rtol=1e-9, atol=0)


def rational(weights, leaks, rewards, transposed=False):
    """By Gauss-Jordan elimination in fractions."""
    n = len(rewards)
    system = np.array([[-Fraction(weight) for weight in row] for row in weights])
    for i in range(n):
        system[i, i] += Fraction(leaks[i]) - system[i].sum()
    rows = np.column_stack([system.T if transposed else system, list(map(Fraction, rewards))])
    for i in range(n):
        rows[i] /= rows[i, i]
        for k in np.flatnonzero(rows[:, i]):
            if k != i:
                rows[k] -= rows[k, i] * rows[i]
    return rows[:, -1].astype(float)


def stiff_chain(rng, n, decades):
    """Weights, leaks and rewards, each of any magnitude."""

    def magnitudes(*shape):
        return 10 ** (-decades * rng.random(shape)) * (rng.random(shape) < 0.3)

    weights, leaks = magnitudes(n, n), magnitudes(n) * 10.0**-decades
    weights[np.arange(1, n), np.arange(n - 1)] += 10 ** (-decades * rng.random(n - 1))
    leaks[0] += 10.0**-decades
    totals = weights.sum(axis=1) + leaks
    return weights / totals[:, None], leaks / totals, magnitudes(n) * 10.0**decades


def lifted(rng, weights, copies):
    """A shuffled chain with copies of each state, which are all worth what that state is."""
    n = len(weights) * copies
    blocks = [
        [weight * step_to(rng.permutation(copies)) if weight else None for weight in row]
        for row in weights + np.diag(np.diag(weights) == 0) * 1e-300
    ]
    order = rng.permutation(n)
    return sparse.block_array(blocks, format="csr")[order][:, order], order // copies


def step_to(next_states):
    n = len(next_states)
    return sparse.csr_array((np.ones(n), (np.arange(n), next_states % n)), shape=(n, n))


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("copies", [1, 37, 38, 70])
@pytest.mark.parametrize("decades", [2, 8, 25])
def test_stiff_chains_of_any_size(decades, copies, transposed):
    assert 8 * 37 <= solver.LARGEST_DENSE < 8 * 38
    for seed in range(2):
        rng = np.random.default_rng([seed, decades])
        weights, leaks, rewards = stiff_chain(rng, 8, decades)
        large, of = lifted(rng, weights, copies)
        values = rlsim.fixed_point(large, rewards[of], leaks=leaks[of], transposed=transposed)
        same(values, rational(weights, leaks, rewards, transposed)[of])


@pytest.mark.parametrize("transposed", [False, True])
def test_iteration_answers_only_what_it_has_proved(transposed):
    answers = []
    for seed in range(40):
        rng = np.random.default_rng(seed)
        weights, leaks, rewards = stiff_chain(rng, 7, 1 + seed // 2)
        with np.errstate(all="ignore"):
            found = Iteration(sparse.csr_array(weights), leaks, transposed, 100, None).solve(
                rewards
            )
        if found is not None:
            same(found, rational(weights, leaks, rewards, transposed))
        answers.append(found is not None)
    assert 10 < sum(answers) < 40


def test_a_walk_that_shuns_its_ends():
    def centre(states):
        right = np.select([np.arange(states + 2) < (states + 1) / 2], [0.7], 0.3)
        right[(states + 1) // 2] = 0.5
        walk = rlsim.source("random-walk", states=states, left_reward=0)
        return rlsim.solve(walk, policy=np.column_stack([1 - right, right]))[(states + 1) // 2]

    same([centre(99), centre(999)], 0.5)
    with refused("last over 1e280 steps; lower gamma"):
        centre(4999)


@pytest.mark.parametrize("chance", [1e-13, 1e-17, 1e-200])
def test_a_state_that_is_seldom_left(chance):
    arrays = {"transitions": [[1 - chance, chance], [0, 1]], "rewards": [[0, 1], [0, 0]]}
    same(rlsim.solve(rlsim.source("model", **arrays))[0], 1)
    same(rlsim.solve(rlsim.source("model", terminal=[1], **arrays), predict="q"), 1)


def climb(n, up=0.1, **more):
    """Up with a small chance, else down, for 1 a step, until the top."""
    moves = up * np.eye(n + 1, k=1) + (1 - up) * np.eye(n + 1, k=-1)
    moves[0, 0], moves[n] = 1 - up, np.eye(n + 1)[n]
    return rlsim.source("model", transitions=moves, rewards=1.0, terminal=[n], start=0, **more)


def test_a_long_climb():
    # From level k the next takes 1.25 (9^(k+1) − 1) steps.
    levels = 1.25 * (9.0 ** np.arange(1, 21) - 1)
    same(rlsim.solve(climb(20)), levels[::-1].cumsum()[::-1])


def test_gamma_near_1():
    gamma = 1 - 2.0**-45
    source = rlsim.source("model", transitions=[[0.3, 0.7], [0.9, 0.1]], rewards=1.0)
    same(rlsim.solve(source, gamma=gamma), 2.0**45)


def test_rewards_that_cancel():
    assert abs(rlsim.solve("random-walk")[10]) < 1e-15
    swap = np.eye(2)[::-1]
    same(rlsim.fixed_point(0.999 * swap, [1, -1]), [1 / 1.999, -1 / 1.999])
    with refused("gains and losses cancel"):
        rlsim.fixed_point((1 - 1e-13) * swap, [1, -1], leaks=np.full(2, 1e-13))


@pytest.mark.parametrize("n", [5, 400])
@pytest.mark.parametrize("kind", ["rows", "columns", "neither", "signed"])
def test_without_leaks_any_convergent_weights_will_do(kind, n):
    rng = np.random.default_rng(0)
    weights = 0.9 * rng.dirichlet(np.full(n, 0.1), size=n)
    scales = rng.uniform(1, 9, n)
    weights = {
        "rows": weights,
        "columns": weights.T,
        "neither": weights * scales / scales[:, None],
        "signed": weights * rng.choice([-1, 1], (n, n)),
    }[kind]
    values = rng.uniform(1, 2, n)
    same(rlsim.fixed_point(weights, values - weights @ values), values)


@pytest.mark.parametrize("weights", [np.full((3, 3), 1 / 3), np.full((10, 10), 0.1), [[1.5]]])
def test_weights_that_never_fade_are_refused(weights):
    with refused("never end"):
        rlsim.fixed_point(np.array(weights), np.ones(len(weights)))


@pytest.mark.parametrize("n", [3, 400])
def test_without_leaks_the_weights_are_taken_exactly(n):
    row = np.array([0.1, 0.7, 0.2 - 1e-13])
    weights = sum(weight * step_to(np.arange(n) + k) for k, weight in enumerate(row))
    same(rlsim.fixed_point(weights, np.ones(n)), float(1 / (1 - sum(map(Fraction, row)))))


@pytest.mark.parametrize(
    ("rewards", "message"),
    [([1], "one reward"), ([1, np.nan], "finite"), (pd.Series({1: 0, 0: 1}), "same labels")],
)
def test_rewards_that_do_not_fit_are_refused(rewards, message):
    with refused(message):
        rlsim.fixed_point(pd.DataFrame(np.zeros((2, 2))), rewards)


@pytest.mark.parametrize("scale", [1.0, 1e-30])
@pytest.mark.parametrize("offsets", [[-2, 1], [-150, 1, 77]])
def test_large_systems_in_any_unit(offsets, scale):
    n, rng = 400, np.random.default_rng(0)
    moves = sparse.diags_array([0.3 * rng.random(n - abs(k)) for k in offsets], offsets=offsets)
    values = rng.normal(size=n)
    close(rlsim.fixed_point(moves, scale * (values - moves @ values)) / scale, values)


@pytest.mark.parametrize("n", [2, 400])
def test_an_unsolvable_system_is_refused(n):
    with refused("cannot be computed accurately"):
        rlsim.fixed_point(sparse.eye_array(n).tocsr(), np.ones(n))


def test_values_past_the_range_of_a_float_are_refused():
    with refused("scale the rewards down"):
        rlsim.fixed_point(np.array([[0.99]]), [1e307])


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("rewards", [[1e307, 1e307], [1.7e308, -1.7e308]], ids=["values", "flow"])
def test_iteration_gives_up_when_anything_overflows(rewards, transposed):
    swap = Iteration(0.99 * step_to(np.array([1, 0])), np.full(2, 0.01), transposed, 100, None)
    with np.errstate(all="ignore"):
        assert swap.solve(np.array(rewards)) is None


@pytest.mark.slow
def test_a_well_mixed_chain_whose_values_overflow_is_refused():
    rng, n = np.random.default_rng(0), 2000
    moves = 0.99 * sum(step_to(rng.permutation(n)) for _ in range(5)) / 5
    with refused("scale the rewards down"):
        rlsim.fixed_point(moves, np.full(n, 1e307))


def shapes(rng, n):
    here, anywhere = np.arange(n), step_to(rng.integers(n, size=n))
    ring = (step_to(here + 1) + step_to(here - 1)) / 2
    size = n // 4
    clusters = sum(step_to(here // size * size + rng.integers(size, size=n)) for _ in range(4)) / 4
    return {
        "ring with jumps": 0.99 * step_to(here + 1) + 0.01 * anywhere,
        "ring with rare jumps": (1 - 1e-6) * ring + 1e-6 * anywhere,
        "clusters": (1 - 1e-9) * clusters + 1e-9 * anywhere,
        "torus": (ring + (step_to(here + 80) + step_to(here - 80)) / 2) / 2,
    }


@pytest.mark.parametrize("gamma", [0.99, 0.9999, 1])
@pytest.mark.parametrize("shape", ["ring with jumps", "ring with rare jumps", "clusters", "torus"])
def test_sparse_chains_are_never_filled_in(shape, gamma, monkeypatch):
    """The rewards are made from the values, and an allowance stands in for a clock."""
    affordable = elimination.affordable_order
    monkeypatch.setattr(elimination, "affordable_order", lambda moves, _: affordable(moves, 3e8))
    n, rng = 6400, np.random.default_rng(0)
    order = rng.permutation(n)
    kept = gamma * (1 - np.eye(1, n)[0] / 2)
    moves = sparse.diags_array(kept) @ shapes(rng, n)[shape][order][:, order]
    leaks = 1 - kept
    same(rlsim.fixed_point(moves, 7 * leaks, leaks=leaks), 7)
    rewards = rng.random(n)
    values = rlsim.fixed_point(moves, rewards, leaks=leaks)
    visits = rlsim.fixed_point(moves, np.ones(n), leaks=leaks, transposed=True)
    same([visits @ rewards, visits @ leaks], [values.sum(), n])


def test_a_chain_that_no_method_can_afford_is_refused(monkeypatch):
    monkeypatch.setattr(elimination, "affordable_order", lambda *_: None)
    rng = np.random.default_rng(0)
    weights, leaks, rewards = stiff_chain(rng, 8, 60)
    large, of = lifted(rng, weights, 50)
    with refused("too large for how slowly it mixes; lower gamma"):
        rlsim.fixed_point(large, rewards[of], leaks=leaks[of])
    same(rlsim.fixed_point(0.9 * large, 0.1 + 0.9 * leaks[of], leaks=0.1 + 0.9 * leaks[of]), 1)


def test_the_optimum_of_a_well_mixed_model_at_gamma_near_1(monkeypatch):
    """Near 1 the best policy no longer depends on gamma."""
    monkeypatch.setattr(elimination, "affordable_order", lambda *_: None)
    garnet, gamma = rlsim.source("garnet", states=600), 1 - 1e-12
    best = rlsim.solve(garnet, gamma=gamma, policy=garnet.policy("optimal", 1 - 1e-6))
    same(rlsim.solve(garnet, gamma=gamma, policy="optimal"), best)


def test_batch_td_keeps_its_digits():
    gamma = 1 - 2.0**-45
    source = rlsim.source("model", transitions=[[0.3, 0.7], [0.9, 0.1]], rewards=1.0)
    same(rlsim.run(source, "batch-td", steps=1000, gamma=gamma).values["value"], 2.0**45)


def shares(transitions, start=0):
    model = rlsim.source("model", transitions=transitions, rewards=1.0, start=start).model
    return rlsim.MarkovChain(model, np.ones(model.shape)).visits(model.start, None)


def test_the_shares_of_a_stream_that_never_ends():
    same(shares([[1 - 1e-12, 1e-12], [3e-12, 1 - 3e-12]]), [0.75, 0.25])
    forks = [[0.6, 0.1, 0.3, 0], [0, 1, 0, 0], [0, 0, 0, 1], [0, 0, 0.5, 0.5]]
    same(shares(forks), [0, 0.25, 0.25, 0.5])
    rising = 0.9 * np.eye(400, k=1) + 0.1 * np.eye(400, k=-1)
    rising[0, 0], rising[-1, -1] = 0.1, 0.9
    same(shares(rising)[:-101:-1], 8 / 9 * 9.0 ** -np.arange(100))


@pytest.mark.parametrize("gamma", [0.9, 1])
def test_absurdly_long_episodes_are_refused_with_remedies_that_work(gamma):
    with refused(r"episodes=1 would take about 1.7e\+19 steps"):
        rlsim.run(climb(20), "mc", episodes=1, gamma=gamma)
    by_steps = rlsim.run(climb(20), "mc", steps=50, gamma=gamma)
    limited = rlsim.run(climb(20, time_limit=50), "mc", episodes=1, gamma=gamma)
    assert by_steps.values["visits"].sum() == limited.values["visits"].sum() == 50


def test_episodes_too_long_to_count_are_refused():
    with refused("would take too many steps"):
        rlsim.run(climb(400), "td0", episodes=1, gamma=0.9)


def test_a_trap_matters_only_if_the_run_may_fall_into_it():
    def trapped(chance):
        moves = [[0, chance, 1 - chance], [0, 1 - 1e-13, 1e-13], [0, 0, 1]]
        return rlsim.source("model", transitions=moves, rewards=1.0, terminal=[2], start=0)

    with refused(r"about 1e\+13 steps"):
        rlsim.run(trapped(1e-4), "mc", episodes=10_000)
    for chance in (0, 1e-12):
        assert rlsim.run(trapped(chance), "mc", episodes=100).values["visits"].sum() == 100
