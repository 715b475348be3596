"""Each rule, written out in NumPy, on recorded steps whose discount varies by state."""

import functools
from typing import NamedTuple

import numpy as np
import pytest

import rlsim
from rlsim import learner, question
from rlsim_plugins.learners import returns
from tests.helpers import close, random_mdp, refused

N, ALPHA, LAM = 4, 0.05, 0.7
STOPPING, FADING = (0.0, 1.0, 0.6, 1.0), (0.1, 1.0, 0.3, 1.0)
POLICY = np.array([[0.7, 0.3], [0.4, 0.6], [1.0, 0.0], [0.35, 0.65], [0.5, 0.5]])
SOURCES = {"cut": random_mdp(3, time_limit=7), "endless": random_mdp(3, ends=False)}
STEPS = 400
HUB = question(reward=1, gamma=lambda state: float(state != 0))


class Step(NamedTuple):
    s: int
    r: float
    after: int
    g: float
    rho: float
    pi: float
    ends: bool
    cut: bool


@functools.cache
def recorded(source, discounts, off_policy=False, predict="v"):
    """The behaviour is even, so a ratio is twice the policy's chance."""
    run = rlsim.run(SOURCES[source], Listener, gamma=0.5, steps=STEPS, predict=predict)
    policy, width = POLICY if off_policy else np.full((5, 2), 0.5), 1 + (predict == "q")
    steps = []
    for t in run.tables["heard"].itertuples():
        pi = policy.flat[t.after] if predict == "q" else policy[t.s, t.a]
        pi = 0.5 if t.done and predict == "q" else pi
        g = 0.0 if t.done else discounts[t.after // width]
        steps.append(Step(t.s, t.r, t.after, g, 2 * pi, pi, t.done or t.cut, t.cut))
    return steps


class Listener(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self):
        self.heard = []

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        self.heard.append((t.state, t.action, t.reward, t.next_state, t.terminated, t.truncated))

    @rlsim.hookimpl
    def on_run_end(self):
        names = "s", "a", "r", "after", "done", "cut"
        return {"heard": dict(zip(names, map(list, zip(*self.heard, strict=True)), strict=True))}


def agrees(learners, expected, source, discounts, off_policy=False, predict="v", column="value"):
    policy = POLICY if off_policy else None
    asked = question(gamma=dict(enumerate(discounts)), policy=policy)
    keywords = {"gamma": 0.5, "steps": STEPS, "every": 37, "predict": predict, "questions": asked}
    for compiled in (False, True):
        values = rlsim.run(SOURCES[source], learners, compiled=compiled, **keywords).values
        close(values[column], expected[: N * (1 + (predict == "q"))])


def linear(name, steps):
    eye = np.diag([1.0] * N + [0.0])
    w, h, z, u, old_w = np.zeros((5, N + 1))
    a, b = np.zeros((N + 1, N + 1)), np.zeros(N + 1)
    g = rho = pi = follow_on = 0.0
    for t in steps:
        x, y = eye[t.s], t.g * eye[t.after]
        delta, dh = t.r + w @ y - w @ x, 0.0
        if name in ("v-trace", "tree-backup"):
            z = g * LAM * (min(1, rho) if name == "v-trace" else pi) * z + x
            dw = t.rho * delta * z
        elif name == "emphatic-td":
            follow_on = 1 + g * rho * follow_on
            z = t.rho * (g * LAM * z + (LAM + (1 - LAM) * follow_on) * x)
            dw = delta * z
        elif name.endswith("true-online"):
            z = g * LAM * z + (1 - ALPHA * g * LAM * z @ x) * x
            dw, old_w = delta * z + (w - old_w) @ x * (z - x), w
        else:
            z, u = t.rho * (g * LAM * z + x), g * LAM * u + x
            a, b = a + np.outer(z, x - y), b + t.r * z
            dw, dh = delta * z, delta * z - (h @ x) * x - h * (name == "tdrc")
            if name in ("tdc", "tdrc", "gtd2"):
                dw = ((h @ x) * x if name == "gtd2" else dw) - (1 - LAM) * (z @ h) * y
            if name == "htd":
                dw, dh = dw + ((z - u) @ h) * (x - y), delta * z - (u @ h) * (x - y)
        w, h = w + ALPHA * dw, h + ALPHA * dh
        g, rho, pi = 0.0 if t.ends else t.g, t.rho, t.pi
    return np.linalg.solve(a[:N, :N], b[:N]) if name == "lstd" else w


ON_POLICY = ["true-online", "linear-true-online"]
OFF_POLICY = ["emphatic-td", "linear-td", "tdc", "tdrc", "gtd2", "htd", "lstd", "tree-backup"]


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("name", [*OFF_POLICY, "v-trace", *ON_POLICY])
def test_rules_with_traces(name):
    off_policy = name not in ON_POLICY
    rule = learner(name, lam=LAM, **{} if name == "lstd" else {"alpha": ALPHA})
    for source in SOURCES:
        expected = linear(name, recorded(source, STOPPING, off_policy))
        agrees(rule, expected, source, STOPPING, off_policy)


@pytest.mark.parametrize("source", SOURCES)
def test_td_lambda(source):
    expected = linear("v-trace", recorded(source, STOPPING, True))
    rule = learner("td-lambda", lam=LAM, alpha=ALPHA, trace="accumulating")
    agrees(rule, expected, source, STOPPING, True)


@pytest.mark.parametrize("source", SOURCES)
def test_retrace(source):
    q, z = np.zeros((2, 10))
    for t in recorded(source, STOPPING, True, "q"):
        z[t.s] += 1
        onward = POLICY[t.after // 2] @ q.reshape(5, 2)[t.after // 2]
        q += ALPHA * (t.r + t.g * onward - q[t.s]) * z
        z *= t.g * LAM * min(1, t.rho) * (not t.ends)
    agrees(learner("retrace", lam=LAM, alpha=ALPHA), q, source, STOPPING, True, "q")


@pytest.mark.parametrize("source", SOURCES)
def test_variance_td(source):
    v, variance = np.zeros((2, N + 1))
    for t in recorded(source, STOPPING, True):
        delta = t.r + t.g * v[t.after] - v[t.s]
        variance[t.s] += ALPHA * t.rho * (delta**2 + t.g**2 * variance[t.after] - variance[t.s])
        v[t.s] += ALPHA * t.rho * delta
    td0 = learner("td0", alpha=ALPHA)[0]
    rule = learner("variance-td", value_learner=td0, variance_learner=td0)
    agrees(rule, variance, source, STOPPING, True, column="variance")


@pytest.mark.parametrize("source", SOURCES)
def test_waiting_td(source):
    v = frozen = np.zeros(N + 1)
    for count, t in enumerate(recorded(source, STOPPING)):
        frozen = frozen if count % 10 else v.copy()
        v[t.s] += ALPHA * (t.r + t.g * frozen[t.after] - v[t.s])
    agrees(learner("waiting-td", alpha=ALPHA, period=10), v, source, STOPPING)


@pytest.mark.parametrize("source", SOURCES)
def test_batch_td(source):
    discounts = (0.0, 1.0, 1.0, 1.0)
    a, b = np.zeros((N + 1, N + 1)), np.zeros(N + 1)
    for t in recorded(source, discounts, True):
        a[t.s, t.s] += t.rho
        a[t.s, t.after] -= t.rho * t.g
        b[t.s] += t.rho * t.r
    agrees("batch-td", np.linalg.solve(a[:N, :N], b[:N]), source, discounts, True)


@pytest.mark.parametrize("source", SOURCES)
def test_dp_alone_and_as_a_child(source):
    model, v = SOURCES[source].model, np.zeros(N + 1)
    chances = model.probability * POLICY[model.state, model.action]
    for _ in range(STEPS // 100):
        targets = model.reward + np.append(STOPPING, 0)[model.next_state] * v[model.next_state]
        v = np.bincount(model.state, chances * targets, N + 1)
    dp = learner("dp", period=100)
    for rule in (dp, learner("ensemble", members=dp)):
        agrees(rule, v, source, STOPPING, True)


def by_returns(steps, *, n=None, lam=1.0, ordinary=False, drop_cut=False, fades=False, q=False):
    """Monte Carlo, the λ-return or n-step TD. Each return is summed afresh."""
    v, waiting, older, left = np.zeros(10), [], 0, 1.0
    for t in steps:
        waiting.append(t._replace(rho=1.0) if q and not t.g else t)
        left, due = left * t.g * lam, int(len(waiting) == n)
        if t.ends or not t.g:
            due, older, left = len(waiting), 0, 1.0
        elif fades and left <= 1e-6:
            due, older, left = older, len(waiting) - older, 1.0
        before = v.copy()
        for i in range(0 if drop_cut and t.cut and t.g else due):
            target, weight = before[t.after], np.prod([each.rho for each in waiting[i:]])
            for each in reversed(waiting[i:]):
                target = each.r + each.g * ((1 - lam) * before[each.after] + lam * target)
            s = waiting[i].s
            if ordinary:
                v[s] += ALPHA * (weight * target - v[s])
            else:
                v[s] += min(ALPHA * weight, np.inf if n else 1) * (target - v[s])
        del waiting[:due]
    return v


@pytest.mark.parametrize("discounts", [STOPPING, FADING], ids=["stopping", "fading"])
@pytest.mark.parametrize("source", SOURCES)
class TestReturns:
    @pytest.mark.parametrize("name", ["mc", "linear-mc", "lambda-return"])
    def test_on_policy(self, name, source, discounts):
        lam = {"lam": LAM} if name == "lambda-return" else {}
        expected = by_returns(recorded(source, discounts), fades=source == "endless", **lam)
        agrees(learner(name, alpha=ALPHA, **lam), expected, source, discounts)

    @pytest.mark.parametrize("predict", "vq")
    @pytest.mark.parametrize("weighting", ["ordinary", "weighted"])
    def test_a_return_is_weighted_by_its_own_steps(self, weighting, predict, source, discounts):
        if (source, discounts) == ("endless", FADING):
            discounts = (0.001, 1.0, 0.01, 1.0)  # or else no return would have any weight
        steps = recorded(source, discounts, True, predict)
        options = {"ordinary": weighting == "ordinary", "fades": source == "endless"}
        expected = by_returns(steps, q=predict == "q", **options)
        rule = learner("mc", alpha=ALPHA, weighting=weighting)
        agrees(rule, expected, source, discounts, True, predict)

    @pytest.mark.parametrize("predict", "vq")
    def test_n_step(self, predict, source, discounts):
        expected = by_returns(recorded(source, discounts, True, predict), n=3, q=predict == "q")
        agrees(learner("n-step", alpha=ALPHA, n=3), expected, source, discounts, True, predict)


def test_a_cut_drops_only_the_returns_that_are_open():
    expected = by_returns(recorded("cut", STOPPING), drop_cut=True)
    agrees(learner("mc", alpha=ALPHA, drop_cut=True), expected, "cut", STOPPING)


def test_a_horizon_ends_at_a_discount_of_0():
    values = rlsim.run("two-loops", learner("mc", horizon=3), questions=HUB, steps=1000).values
    close(values["value"], np.minimum([5, 4, 3, 2, 1, 4, 3, 2, 1], 3))


def test_the_offline_views_still_agree():
    common = {"lam": LAM, "alpha": ALPHA, "offline": True}
    both = learner("lambda-return", **common) + learner("td-lambda", trace="accumulating", **common)
    asked = question(gamma=dict(enumerate(STOPPING)))
    values = rlsim.run(SOURCES["cut"], both, questions=asked, steps=STEPS).values["value"]
    close(values[:N], values[N:])


WHOLE_RETURNS = ["mc", learner("lambda-return", lam=1), learner("linear-mc", alpha=1)]


def test_steps_until_the_hub_are_learned_on_reaching_it():
    values = rlsim.run("two-loops", WHOLE_RETURNS, questions=HUB, steps=100, every=5).values
    close(values["value"], [5, 4, 3, 2, 1, 4, 3, 2, 1] * 3)


@pytest.mark.parametrize("compiled", [False, True])
def test_a_discount_that_stays_at_1_holds_no_more_than_two_windows(compiled, monkeypatch):
    """State 0 pays and leads to a loop, which the behaviour never leaves."""
    moves = np.array([[[0, 1, 0], [0, 1, 0], [0, 0, 1]], [[0, 1, 0], [0, 0, 1], [1, 0, 0]]])
    loop = rlsim.source(
        "model",
        transitions=moves,
        rewards=[[3, 3], [1, 1], [1, 1]],
        axes="action,state,next_state",
        start=0,
    )
    asked = question(visits=0, gamma={0: 0.5, 1: 1.0, 2: 1.0})
    monkeypatch.setattr(returns, "_UNDISCOUNTED_WINDOW", 10)
    keywords = {"steps": 30, "every": 1, "gamma": 0.5, "compiled": compiled, "policy": [0, 0, 0]}
    errors = rlsim.run(loop, WHOLE_RETURNS, questions=asked, **keywords).metrics
    assert errors.query("rmse > 0").groupby("learner")["step"].max().tolist() == [19] * 3


class Rebuilds(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child = rlsim.Child(self, "td0", run)

    @rlsim.hookimpl
    def on_transitions(self, batch):
        kept = "state", "reward", "next_state", "terminated", "truncated"
        self.child.feed(rlsim.Transitions.of(**{name: getattr(batch, name) for name in kept}))


def test_the_largest_discount_never_stands_in_for_one_that_was_left_out():
    with refused("has no discount, and a question's varies"):
        rlsim.run("two-loops", Rebuilds, questions=HUB, steps=10)


def test_dp_notices_a_parent_that_rewrites_such_discounts():
    class Halves(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.child = rlsim.Child(self, "dp", run)

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.child.feed(transition._replace(discount=transition.discount / 2))

    with refused("dp reads the model"):
        rlsim.run("two-loops", Halves, questions=HUB, steps=10)
