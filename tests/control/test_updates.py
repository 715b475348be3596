"""Each built-in controller against its pseudocode, on the steps that it recorded."""

import collections

import numpy as np
import pytest

import rlsim
from rlsim_plugins.learners.control import DoubleQ, DynaQ, Sarsa
from tests.control.examples import BUILT_IN, listed, q_of, steps_of
from tests.helpers import close, identical, random_mdp

GAMMA, ALPHA, EPSILON = 0.9, 0.3, 0.25
SETTING = {"alpha": ALPHA, "epsilon": EPSILON, "initial": 0.5}


def played(learner, limit=None, seed=0, **parameters):
    source = random_mdp(seed, time_limit=limit)
    chosen = rlsim.learner(learner, **SETTING | parameters)
    return rlsim.run(source, chosen, episodes=60, gamma=GAMMA, recorders="stream", seed=seed)


def first_table():
    return np.vstack([np.full((4, 2), 0.5), np.zeros(2)])


def expected(q, state):
    chances = np.full(2, EPSILON / 2)
    chances[q[state].argmax()] += 1 - EPSILON
    return chances @ q[state]


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize(
    ("name", "ahead"), [("q-learning", lambda q, s: max(q[s])), ("expected-sarsa", expected)]
)
@pytest.mark.parametrize("decay", [None, 0.7])
def test_one_step_rules(name, ahead, limit, decay):
    result, q, counts = played(name, limit, decay=decay), first_table(), collections.Counter()
    for t in steps_of(result):
        counts[t.state, t.action] += 1
        step = ALPHA / counts[t.state, t.action] ** (decay or 0)
        q[t.state, t.action] += step * (
            t.reward + GAMMA * ahead(q, t.next_state) - q[t.state, t.action]
        )
    close(q_of(result), q[:4])


@pytest.mark.parametrize("lam", [0.0, 0.6, 1.0])
def test_sarsa(lam):
    result, q, z = played("sarsa", lam=lam), first_table(), np.zeros((5, 2))
    steps = steps_of(result)
    for t, following in zip(steps, [*steps[1:], steps[0]], strict=True):
        delta = t.reward + GAMMA * q[t.next_state, following.action] - q[t.state, t.action]
        z[t.state, t.action] = 1.0
        q += ALPHA * delta * z
        z *= 0.0 if t.terminated else GAMMA * lam
    close(q_of(result), q[:4])


def test_sarsa_completes_a_cut_with_an_action_that_it_would_have_taken():
    source = listed(
        ("a", "go", "b", 0),
        ("b", "x", "end", 0),
        ("b", "y", "end", 0),
        ("c", "x", "end", 1),
        start="a",
        time_limit=1,
    )
    sarsa = rlsim.learner(
        "sarsa",
        decay=1.0,
        epsilon=0.5,
        initial={("b", "x"): 4.0, ("b", "y"): 0.0, ("a", "go"): 0.0, ("c", "x"): 0.0},
    )
    learned = q_of(rlsim.run(source, sarsa, episodes=20_000, gamma=0.5)).loc["a", "go"]
    assert abs(learned - 0.5 * 0.75 * 4) < 4 * 0.5 * 4 * np.sqrt(0.75 * 0.25 / 20_000)


@pytest.mark.parametrize("limit", [None, 3])
@pytest.mark.parametrize("visit", ["first", "every"])
@pytest.mark.parametrize("period", [4, 1000])
def test_monte_carlo(visit, limit, period):
    result = played("mc-control", limit, visit=visit, period=period, alpha=None, decay=1.0)
    q, returns, episode = first_table(), collections.defaultdict(list), []
    for t in steps_of(result):
        episode.append(t)
        if t.terminated or t.truncated or len(episode) == period:
            rewards = [*(each.reward for each in episode), expected(q, t.next_state)]
            pairs = [(each.state, each.action) for each in episode]
            for i, pair in enumerate(pairs):
                if visit == "every" or pair not in pairs[:i]:
                    returns[pair].append(sum(GAMMA**k * r for k, r in enumerate(rewards[i:])))
                    q[pair] = np.mean(returns[pair])
            episode = []
    close(q_of(result), q[:4])


def test_double_q_updates_one_table_from_the_other_by_a_fair_coin():
    seen = []

    class Watched(DoubleQ):
        @rlsim.hookimpl
        def on_transition(self, transition):
            super().on_transition(transition)
            seen.append(self.tables.copy())

    first = dict(zip(np.ndindex(4, 2), np.linspace(-1, 1, 8), strict=True))
    result = played(Watched, 5, initial=first)
    tables, heads = np.array([np.append(np.linspace(-1, 1, 8), [0, 0]).reshape(5, 2)] * 2), 0
    for t, after in zip(steps_of(result), seen, strict=True):
        side = int((after[1] != tables[1]).any())
        own, other = tables[side], tables[1 - side]
        target = t.reward + GAMMA * other[t.next_state, own[t.next_state].argmax()]
        own[t.state, t.action] += ALPHA * (target - own[t.state, t.action])
        close(after, tables)
        tables, heads = after.copy(), heads + side
    close(q_of(result), tables.mean(axis=0)[:4])
    assert abs(heads - len(seen) / 2) < 2 * np.sqrt(len(seen))


def test_dyna_plans_from_a_seen_state_and_its_latest_outcome():
    updates = []

    class Watched(DynaQ):
        def alpha_for(self, t):
            updates.append((t.state, t.action))
            return super().alpha_for(t)

    result, q, model = played(Watched, 5, planning=20), first_table(), {}
    counts, chances = np.zeros((2, 4, 2))
    for t, pairs in zip(steps_of(result), np.reshape(updates, (-1, 21, 2)).tolist(), strict=True):
        model[t.state, t.action] = t.reward, t.next_state
        assert pairs[0] == [t.state, t.action]
        for s, a in pairs:
            q[s, a] += ALPHA * (model[s, a][0] + GAMMA * max(q[model[s, a][1]]) - q[s, a])
        np.add.at(counts, tuple(np.transpose(pairs[1:])), 1)
        tried = collections.Counter(s for s, _ in model)
        for s, a in model:
            chances[s, a] += 20 / len(tried) / tried[s]
    close(q_of(result), q[:4])
    assert (np.abs(counts - chances) < 4 * np.sqrt(chances)).all()


def test_dyna_without_planning_is_q_learning():
    close(q_of(played("dyna-q", planning=0)), q_of(played("q-learning")), 0)


def test_the_default_step_is_whole_until_an_outcome_varies_and_then_averages():
    source = listed(
        ("a", "go", "b", 1), ("b", "go", "end", 2, 0.5), ("b", "go", "end", 6, 0.5), start="a"
    )
    result = rlsim.run(source, "q-learning", episodes=50, recorders="stream")
    paid = result.tables["stream"].query("state == 'b'")["reward"]
    close(q_of(result)["go"], [1 + paid[:-1].mean(), paid.mean()])


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("name", BUILT_IN)
def test_compiled_equals_python(name):
    sources = [random_mdp(1, time_limit=7), "max-bias"]
    both = [rlsim.run(sources, name, episodes=80, gamma=GAMMA, compiled=c) for c in (True, False)]
    identical(*both)


def test_sarsa_follows_a_subclasss_own_choices():
    class Worst(Sarsa):
        @rlsim.hookimpl
        def choose_action(self, state):
            return self.best_action(state, -self.q[state])

    source = listed(("a", "x", "b", 0), ("b", "x", "end", 1), ("b", "y", "end", -1), start="a")
    close(q_of(rlsim.run(source, Worst(alpha=0.5), episodes=200)).loc["a", "x"], -1)


def test_in_episodes_of_one_step_lam_leaves_sarsas_default_step_a_mean():
    source = listed(("a", "go", "end", 0, 0.9), ("a", "go", "end", 10, 0.1))
    result = rlsim.run(source, rlsim.learner("sarsa", lam=0.9), episodes=300)
    close(result.values["value"], result.metrics["episode_return"].mean())
