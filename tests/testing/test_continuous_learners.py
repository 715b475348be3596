"""The checks of linear controllers, of learners with `predict`, and of their use of states."""

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl
from rlsim.compiler import program
from rlsim.streams.rows import Rows
from tests.testing.findings import failures, finding, not_passed


def variant(base, **members):
    return type("Variant", (base,), members)


class LinearQ(rlsim.LinearController):
    def ahead(self, t):
        return t.discount * self.action_values(t.next_state).max()

    def move(self, t, change):
        self.weights[t.action] += change * self.features[t.state]

    @hookimpl
    def on_transition(self, transition):
        t = transition
        self.move(t, 0.1 * (t.reward + self.ahead(t) - self.action_values(t.state)[t.action]))


def past_the_end(self, t):
    return super(type(self), self).ahead(t._replace(discount=self.gamma))


def not_past_a_cut(self, t):
    return super(type(self), self).ahead(t) * (not t.truncated)


def undiscounted(self, t):
    return super(type(self), self).ahead(t._replace(discount=float(not t.terminated)))


def backwards(self, t, change):
    super(type(self), self).move(t, -change)


def first_row(self, t, change):
    super(type(self), self).move(t._replace(action=0), change)


def every_row(self, t, change):
    self.weights += change * self.features[t.state]


def as_if_binary(self, t, change):
    self.weights[t.action, self.features[t.state] != 0] += change


class Counting:
    """Its steps shrink with the visits to a state, which it counts in a table."""

    @hookimpl
    def on_run_start(self, run):
        self.visits = np.zeros(run.n_states)

    def move(self, t, change):
        self.visits[t.state] += 1
        super().move(t, change * (0.5 + 0.5 / self.visits[t.state]))


class Comparing:
    def move(self, t, change):
        super().move(t, change * (0.9 if t.state == t.next_state else 1.0))


def only_finite(self, run):
    if run.problem.is_continuous:
        raise rlsim.InputError("it counts visits")


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        ("terminal", variant(LinearQ, ahead=past_the_end)),
        ("continuous", type("Comparing", (Comparing, LinearQ), {})),
        ("continuous", type("Counting", (Counting, LinearQ), {})),
        ("cut", variant(LinearQ, ahead=not_past_a_cut)),
        ("gamma", variant(LinearQ, ahead=undiscounted)),
        ("improvement", variant(LinearQ, move=backwards)),
        ("improvement", variant(LinearQ, move=first_row)),
        ("improvement", variant(LinearQ, move=every_row)),
        ("features", variant(LinearQ, move=as_if_binary)),
    ],
)
def test_a_linear_controllers_fault_is_found(check, plugin):
    found = finding(plugin, check)
    assert found.status == "failed"
    assert "cause:" in found.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    "plugin",
    [
        LinearQ,
        LinearQ(features="tiles", temperature=0.3),
        *rlsim.learner("linear-sarsa", lam=0.9, trace=["replacing", "accumulating", "true-online"]),
        *rlsim.learner("linear-q-learning", epsilon=0.5, epsilon_decay=0.99),
        *rlsim.learner("expected-sarsa", temperature=[0.05, 1.0]),
    ],
    ids=str,
)
def test_sound_controllers_pass(plugin):
    assert not_passed(plugin) == {}


def test_a_linear_controller_may_refuse_continuous_states():
    found = finding(type("Counting", (Counting, LinearQ), {"accept": only_finite}), "continuous")
    assert (found.status, "it counts visits" in found.detail) == ("skipped", True)


class LinearTD(rlsim.LinearLearner):
    def move(self, t, change):
        self.weights += change * self.features[t.state]

    @hookimpl
    def on_transition(self, transition):
        t, w, x = transition, self.weights, self.features
        self.move(t, 0.05 * (t.reward + t.discount * (w @ x[t.next_state]) - w @ x[t.state]))


@rlsim.kernel
def count(visits, rows):
    for row in rows:
        visits[row.state] += 1


class CountingInAKernel:
    """No index is checked there, so a continuous state would crash the process."""

    @hookimpl
    def on_episode_end(self, episode):
        count(np.zeros(len(self.features)), episode.rows)


@pytest.mark.parametrize(
    ("habit", "got"),
    [(Counting, "IndexError"), (Comparing, "other values"), (CountingInAKernel, "IndexError")],
)
def test_a_linear_learner_that_needs_finite_states_is_told_so_and_does_not_fail(habit, got):
    found = finding(type("Finite", (habit, LinearTD), {}), "continuous")
    assert found.status == "skipped"
    assert "use it only on finite states" in found.detail
    assert got in found.detail
    assert finding(LinearTD, "continuous").status == "passed"


@pytest.mark.slow
@pytest.mark.parametrize("name", ["linear-td", "linear-q-learning"])
def test_compiled_covers_sparse_features(name, monkeypatch):
    @rlsim.compiler.marking.trusted
    def all_but_one(self, k):
        return self.counts[k] - 1

    program._programs.cache_clear()
    monkeypatch.setattr(Rows, "_count", all_but_one)
    try:
        found = finding(name, "compiled")
        assert (found.status, "expected: the same" in found.detail) == ("failed", True)
    finally:
        program._programs.cache_clear()


@attrs.define(slots=False)
class Layers:
    """A network with one hidden layer, which needs a Box to scale its inputs by."""

    alpha: float = 0.02

    @hookimpl
    def on_run_start(self, run):
        self.box, n_outputs = run.states.box, run.n_actions if run.is_control else 1
        self.inner, self.bias = self.rng.normal(size=(len(self.box), 12)), self.rng.normal(size=12)
        self.outer = self.rng.normal(0, 0.1, (12, n_outputs))

    def scaled(self, observations):
        return 2 * (observations - self.box.low) / (self.box.high - self.box.low) - 1

    def predict(self, observations):
        self.hidden = np.tanh(self.scaled(observations) @ self.inner + self.bias)
        return self.hidden @ self.outer

    def ahead(self, t):
        return t.discount * self.predict(self.observations[[t.next_state]]).max()

    @hookimpl
    def on_transition(self, transition):
        t = transition._replace(action=transition.action % self.outer.shape[1])
        target = t.reward + self.ahead(t)
        value = self.predict(self.observations[[t.state]])[0, t.action]
        self.move(t, self.alpha * (t.rho if self.uses_rho else 1) * (target - value))

    def move(self, t, change):
        back = change * self.outer[:, t.action] * (1 - self.hidden[0] ** 2)
        self.outer[:, t.action] += change * self.hidden[0]
        self.inner += np.outer(self.scaled(self.observations[t.state]), back)
        self.bias += back


@attrs.define(slots=False)
class Network(Layers, rlsim.Learner):
    uses_rho = True


@attrs.define(slots=False)
class QNetwork(Layers, rlsim.Controller):
    pass


def four_parts(self, run):
    if len(run.states.parts) != 4:
        raise rlsim.InputError("it needs four parts")


class Table(rlsim.Learner):
    """It has `predict`, yet takes each observation for a finite state's number."""

    uses_rho, accept = True, only_finite

    @hookimpl
    def on_run_start(self, run):
        self.table = np.zeros(run.n_states)

    def predict(self, observations):
        return self.table[observations[:, 0].astype(int)]

    @hookimpl
    def on_transition(self, transition):
        t, v = transition, self.table
        v[t.state] += 0.05 * t.rho * (t.reward + t.discount * v[t.next_state] - v[t.state])


class MonteCarlo(Network):
    uses_rho, on_transition = False, None

    def accept(self, run):
        if run.problem.time_limit:
            raise rlsim.InputError("it needs whole episodes")

    @hookimpl
    def on_episode_end(self, episode):
        following = 0.0
        for t in reversed(list(episode)):
            following = t.reward + t.discount * following
            error = following - self.predict(self.observations[[t.state]]).item()
            self.move(t._replace(action=0), self.alpha * error)


@pytest.mark.slow
@pytest.mark.parametrize(
    "plugin",
    [
        *(Network, Network(alpha=0.002), variant(Network, accept=four_parts), Table, MonteCarlo),
        *(QNetwork, QNetwork(alpha=0.002), QNetwork(temperature=0.3)),
    ],
    ids=str,
)
def test_sound_networks_pass(plugin):
    assert not_passed(plugin) == ({"cut": "skipped"} if plugin is MonteCarlo else {})


def with_dropout(self, observations):
    return Layers.predict(self, observations) * (self.rng.random() < 0.9)


def cooling(self, observations):
    self.alpha *= 0.999
    return Layers.predict(self, observations)


def centred(self, observations):
    return Layers.predict(self, observations - 0.1 * observations.mean(axis=0))


def ignoring_rho(self, t, change):
    Layers.move(self, t, change / t.rho)


class ByTheBatch(Network):
    on_transition = None

    @hookimpl
    def on_transitions(self, batch):
        for t in batch:
            Layers.on_transition(self, t._replace(rho=t.rho / len(batch)))


@pytest.mark.parametrize("base", [Network, QNetwork])
@pytest.mark.parametrize(
    ("predict", "cause"),
    [(with_dropout, "draws random"), (cooling, "changes the learner"), (centred, "a row depends")],
)
def test_a_fault_of_predict_is_found(base, predict, cause):
    found = finding(variant(base, predict=predict), "predict")
    assert (found.status, cause in found.detail) == ("failed", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        *(("terminal", variant(base, ahead=past_the_end)) for base in (Network, QNetwork)),
        *(("cut", variant(base, ahead=not_past_a_cut)) for base in (Network, QNetwork)),
        *(("gamma", variant(base, ahead=undiscounted)) for base in (Network, QNetwork)),
        ("convergence", variant(Network, move=backwards)),
        ("rho", variant(Network, move=ignoring_rho)),
        ("batch-size", ByTheBatch),
        ("improvement", variant(QNetwork, move=backwards)),
        ("improvement", variant(QNetwork, move=first_row)),
    ],
)
def test_a_networks_fault_is_found(check, plugin):
    found = finding(plugin, check)
    assert found.status == "failed"
    assert "cause:" in found.detail


@pytest.mark.slow
def test_a_predict_that_changes_the_learner_is_not_blamed_on_batches():
    assert "batch-size" not in failures(variant(Network, predict=cooling))
