import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl
from rlsim_plugins.learners.control import DynaQ
from tests.control.examples import Corridor, MyQ
from tests.testing.findings import failures, not_passed


class Q(rlsim.Controller):
    """Q-learning, with its target open to change."""

    def target(self, t):
        return t.reward + t.discount * self.q[t.next_state].max()

    @hookimpl
    def on_transition(self, transition):
        t = transition
        self.q[t.state, t.action] += 0.2 * (self.target(t) - self.q[t.state, t.action])


def aiming_at(target):
    return type("Aiming", (Q,), {"target": target})


def choosing(choose):
    return type("Choosing", (Q,), {"choose_action": hookimpl(choose)})


def first_best(self, state):
    explores = self.rng.random() < self.epsilon
    return self.random_action(state) if explores else int(self.q[state].argmax())


def random_only_if_all_tie(self, state):
    return self.random_action(state) if np.ptp(self.q[state]) == 0 else first_best(self, state)


def any_column(self, state):
    explores = self.rng.random() < self.epsilon
    return (
        self.rng.integers(self.q.shape[1]) if explores else self.best_action(state, self.q[state])
    )


def unseeded(self, state):
    return self.best_action(state, self.q[state] + np.random.default_rng().random(self.q.shape[1]))


def softmax(self, state):
    weights = np.exp((self.q[state] - self.q[state].max()) / 0.2)
    return self.rng.choice(len(weights), p=weights / weights.sum())


def zeroed(self, state):
    return np.where(self.available[state], self.q[state], 0.0)


def least(self, state):
    return self.q[state][self.available[state]].min()


class RemembersCutsAsEnds(DynaQ):
    def remember(self, t):
        super().remember(t._replace(discount=0.0) if t.truncated else t)


class Leaky(rlsim.Controller):
    @hookimpl
    def on_run_start(self):
        self.z = np.zeros(self.q.shape)

    @hookimpl
    def on_transition(self, transition):
        t, q = transition, self.q
        self.z *= 0.5
        self.z[t.state, t.action] = 1.0
        q += 0.1 * (t.reward + t.discount * q[t.next_state].max() - q[t.state, t.action]) * self.z


class OwnTable(Q):
    """It passes over the first table that it is given."""

    @hookimpl
    def on_run_start(self):
        self.q = np.zeros(self.q.shape)

    def target(self, t):
        return t.reward + self.gamma * self.q[t.next_state].max()


class EpisodicMC(rlsim.Controller):
    @hookimpl
    def on_episode_end(self, episode):
        following = 0.0
        for t in reversed(list(episode.transitions)):
            following = t.reward + t.discount * following
            self.q[t.state, t.action] += 0.1 * (following - self.q[t.state, t.action])


class DropsCuts(EpisodicMC):
    @hookimpl
    def on_episode_end(self, episode):
        if episode.terminated:
            super().on_episode_end(episode)


@rlsim.compiled
class KeepsADict(Q):
    @hookimpl
    def on_episode_end(self):
        self.last = {"q": 1}


@pytest.mark.slow_after(3)
@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        ("terminal", aiming_at(lambda s, t: t.reward + s.gamma * s.q[t.next_state].max())),
        ("terminal", OwnTable),
        ("cut", aiming_at(lambda s, t: t.reward if t.truncated else Q.target(s, t))),
        ("cut", EpisodicMC),
        ("gamma", aiming_at(lambda s, t: t.reward + (not t.terminated) * s.q[t.next_state].max())),
        ("cut", RemembersCutsAsEnds(planning=1)),
        ("gamma", aiming_at(lambda s, t: t.reward + t.discount**2 * s.q[t.next_state].max())),
        ("actions", aiming_at(lambda s, t: t.reward + t.discount * zeroed(s, t.next_state).max())),
        ("improvement", aiming_at(lambda s, t: t.reward + t.discount * least(s, t.next_state))),
        ("improvement", choosing(lambda self, state: self.best_action(state, -self.q[state]))),
        ("episode-leak", Leaky),
        ("ties", choosing(first_best)),
        ("ties", choosing(random_only_if_all_tie)),
        ("actions", choosing(any_column)),
        ("actions", aiming_at(lambda s, t: t.reward + t.discount * s.q[t.next_state].mean())),
        ("improvement", aiming_at(lambda s, t: -t.reward + t.discount * s.q[t.next_state].max())),
        ("randomness", choosing(unseeded)),
        ("compiled", KeepsADict),
    ],
)
def test_each_fault_fails_its_own_check_and_no_other(check, plugin):
    found = set(failures(plugin))
    assert check in found
    assert found <= {check, "improvement" if plugin is OwnTable or check == "terminal" else check}


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "plugin",
    [
        *(MyQ, Q, DropsCuts, choosing(softmax)),
        *rlsim.learner("sarsa", lam=0.9, alpha=0.1),
        *rlsim.learner("q-learning", epsilon=[0.0, 1.0]),
        *rlsim.learner("mc-control", visit="every", decay=1.0),
    ],
    ids=str,
)
def test_sound_controllers_pass(plugin):
    assert not_passed(plugin) == ({"cut": "skipped"} if plugin is DropsCuts else {})


def test_a_source_that_is_only_an_environment_is_checked_by_acting_in_it():
    class Unseeded(Corridor):
        def control_problem(self, gamma):
            problem = super().control_problem(gamma)
            unseeded = lambda _: problem.environment(np.random.default_rng())  # noqa: E731
            return attrs.evolve(problem, environment=unseeded)

    assert not_passed(Corridor) == {"truth": "skipped"}
    assert set(failures(Unseeded)) == {"randomness"}


@pytest.mark.slow
def test_a_recorder_of_control_alone_watches_a_controller():
    class Counts(rlsim.Recorder):
        seen = [0]  # noqa: RUF012

        def accept(self, run):
            if not run.is_control:
                raise rlsim.InputError("it needs controllers")

        @hookimpl
        def on_checkpoint(self):
            self.seen[0] += 1
            return {"count": self.seen[0]}

    assert set(failures(Counts)) == {"run-leak"}
