import collections
import random
import threading
import unittest

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl, testing
from rlsim.specs import registry
from tests.helpers import MyTD, refused
from tests.testing.findings import failures, not_passed

UNCHECKED = {
    "dp": dict.fromkeys(("terminal", "cut", "gamma", "tail", "episode-leak"), "waived"),
    "greedy-path": {"blocks": "skipped"},
    **{name: {"rho": "skipped"} for name in ("mc", "ensemble")},  # off-policy, mc needs weighting
    **{name: {"truth": "skipped"} for name in ("generator", "log")},
}
BUILT_IN = {e.name: e.module for e in registry.entry_points() if registry.package_of(e) == "rlsim"}
QUICK = ("td0", "mc", "td-lambda", "dp", "q-learning", "lstd")


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.slow] * (".learners." in module and name not in QUICK)
        )
        for name, module in BUILT_IN.items()
        if name != "table"  # it needs a file
    ],
)
def test_built_ins_pass(name):
    assert not_passed(name) == UNCHECKED.get(name, {})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plugin", "skipped"),
    [
        (rlsim.learner("mc", visit="first", weighting="weighted"), []),
        (rlsim.learner("mc", visit="start", weighting="weighted"), []),
        (rlsim.learner("mc", horizon=30, weighting="ordinary"), ["cut"]),
        (rlsim.learner("mc", drop_cut=True), ["rho"]),
        (rlsim.learner("td-lambda", trace="accumulating"), []),
        (rlsim.learner("td-lambda", trace="accumulating", offline=True), []),
        (rlsim.learner("lambda-return", offline=True), []),
        (rlsim.source("blackjack", decks=1), ["truth"]),
    ],
    ids=str,
)
def test_so_do_their_variants(plugin, skipped):
    assert not_passed(plugin) == dict.fromkeys(skipped, "skipped")


class TD(MyTD):
    """TD(0), with its target open to change."""

    def target(self, t):
        return t.reward + t.discount * self.values[t.next_state]

    @hookimpl
    def on_transition(self, transition):
        self.values[transition.state] += self.alpha * (
            self.target(transition) - self.values[transition.state]
        )


def aiming_at(name, target, **more):
    return type(name, (TD,), {"target": target, **more})


class TwoStep(rlsim.Learner):
    @hookimpl
    def on_run_start(self):
        self.waiting = collections.deque()

    @hookimpl
    def on_transition(self, transition):
        self.waiting.append(transition)
        if len(self.waiting) == 2:
            a, b = self.waiting.popleft(), transition
            self.move(
                a.state,
                a.reward + a.discount * (b.reward + self.weight(b) * self.values[b.next_state]),
            )

    @hookimpl
    def on_episode_end(self):
        t = self.waiting.pop()
        self.move(t.state, t.reward + t.discount * self.values[t.next_state])

    def weight(self, second):
        return second.discount

    def move(self, state, target):
        self.values[state] += 0.1 * (target - self.values[state])


class DropsTail(TwoStep):
    @hookimpl
    def on_episode_end(self):
        self.waiting.clear()


class DiscountsOnce(TwoStep):
    def weight(self, second):
        return float(second.discount > 0)


class KeepsTrace(rlsim.Learner):
    """Right when an episode terminates, since the discount is then 0; wrong at a cut."""

    @hookimpl
    def on_run_start(self, run):
        self.z = np.zeros(run.n_states)

    @hookimpl
    def on_transition(self, transition):
        t = transition
        self.z[t.state] = 1
        self.values += (
            0.1
            * (t.reward + t.discount * self.values[t.next_state] - self.values[t.state])
            * self.z
        )
        self.z *= 0.8 * t.discount


class FadesWithoutGamma(rlsim.Learner):
    @hookimpl
    def on_run_start(self, run):
        self.z = np.zeros(run.n_states)

    @hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.z[t.state] = 1
        v += 0.1 * (t.reward + t.discount * v[t.next_state] - v[t.state]) * self.z
        self.z *= 0.5 * (not (t.terminated or t.truncated))


class SharesCounts(rlsim.Learner):
    counts = collections.Counter()  # noqa: RUF012

    @hookimpl
    def on_transition(self, transition):
        t = transition
        self.counts[t.state] += 1
        self.values[t.state] += (
            t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
        ) / self.counts[t.state] ** 0.6


class Vectorised(rlsim.Learner):
    @hookimpl
    def on_transitions(self, batch):
        self.values[batch.state] += 0.1 * (
            batch.reward + batch.discount * self.values[batch.next_state] - self.values[batch.state]
        )


class ScalesRewards(rlsim.Learner):
    @hookimpl
    def on_episode_end(self, episode):
        episode.reward[:] *= 2


class Unlocks(rlsim.Learner):
    @hookimpl
    def on_transitions(self, batch):
        batch.rows.setflags(write=True)
        batch.rows["reward"] *= 2


class HasWrongTwin(TD):
    pass


class WrongTwin(rlsim.Twin):
    twin_of = HasWrongTwin

    @hookimpl
    def on_transitions(self, batch):
        for t in batch:
            self.values[t.state] += self.alphas[0] * (
                t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
            )


class ForgetsMark(MyTD):
    def on_transition(self, transition):
        pass


WRONG = [
    ("terminal", aiming_at("PastTheEnd", lambda s, t: t.reward + s.gamma * s.values[t.next_state])),
    (
        "cut",
        aiming_at(
            "CutIsEnd",
            lambda s, t: t.reward + t.discount * s.values[t.next_state] * (not t.truncated),
        ),
    ),
    (
        "gamma",
        aiming_at("NoGamma", lambda s, t: t.reward + s.values[t.next_state] * (not t.terminated)),
    ),
    (
        "gamma",
        aiming_at(
            "OwnGamma", lambda s, t: t.reward + 0.9 * s.values[t.next_state] * (not t.terminated)
        ),
    ),
    (
        "gamma",
        aiming_at(
            "TooEarly", lambda s, t: s.gamma * t.reward + t.discount * s.values[t.next_state]
        ),
    ),
    (
        "gamma",
        aiming_at("Twice", lambda s, t: t.reward + s.gamma * t.discount * s.values[t.next_state]),
    ),
    ("gamma", DiscountsOnce),
    ("gamma", FadesWithoutGamma),
    ("tail", DropsTail),
    ("episode-leak", KeepsTrace),
    ("run-leak", SharesCounts),
    ("randomness", aiming_at("Stdlib", lambda s, t: TD.target(s, t) + random.gauss(0, 0.01))),
    ("randomness", aiming_at("Legacy", lambda s, t: TD.target(s, t) + np.random.normal(0, 0.01))),  # noqa: NPY002
    (
        "randomness",
        aiming_at(
            "Unseeded",
            lambda s, t: (
                TD.target(s, t) + (np.random.default_rng().normal(0, 0.01) if t.terminated else 0)
            ),
        ),
    ),
    ("batch-size", Vectorised),
    ("read-only", ScalesRewards),
    ("read-only", Unlocks),
    ("worker", aiming_at("Locked", TD.target, lock=threading.Lock())),
    ("twin", HasWrongTwin),
    ("rho", aiming_at("Claims", TD.target, uses_rho=True)),
    (
        "convergence",
        aiming_at("Negated", lambda s, t: -t.reward + t.discount * s.values[t.next_state]),
    ),
    ("hooks", ForgetsMark),
]


@pytest.mark.parametrize(
    ("check", "learner"), WRONG, ids=lambda each: getattr(each, "__name__", each)
)
def test_wrong_learners_are_caught_by_the_check_meant_for_them(check, learner):
    found = failures(learner)
    assert all(word in found[check] for word in ("fed:", "expected:", "got:", "cause:"))
    assert len(found) <= 2 or learner is Vectorised


class Replays(rlsim.Learner):
    @hookimpl
    def on_run_start(self):
        self.memory = []

    @hookimpl
    def on_transition(self, transition):
        self.memory.append(transition)
        for i in self.rng.integers(len(self.memory), size=2) if len(self.memory) > 50 else ():
            t = self.memory[i]
            self.values[t.state] += 0.1 * (
                t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
            )


class Normalised(TD):
    """One step size for all states, scaled by the recent errors."""

    scale = 1.0

    def target(self, t):
        error = TD.target(self, t) - self.values[t.state]
        self.scale += 0.01 * (abs(error) - self.scale)
        return self.values[t.state] + error / (1 + self.scale)


RIGHT = [
    MyTD,
    MyTD(alpha=0.01),
    MyTD(alpha=0.6, initial=3),
    TwoStep,
    Replays,
    Normalised,
    aiming_at("Noisy", lambda s, t: TD.target(s, t) + s.rng.normal(0, 0.1)),
    aiming_at("Shrunk", lambda s, t: 0.95 * TD.target(s, t)),
    aiming_at("Optimist", lambda s, t: TD.target(s, t) + 0.02),
    aiming_at("Clipped", lambda s, t: min(max(TD.target(s, t), -1), 1)),
    aiming_at(
        "Roulette", lambda s, t: t.reward + (s.rng.random() < t.discount) * s.values[t.next_state]
    ),
    aiming_at("Lazy", lambda s, t: TD.target(s, t) if s.rng.random() < 0.3 else s.values[t.state]),
]


@pytest.mark.slow_after(4)
@pytest.mark.parametrize("learner", RIGHT, ids=lambda each: getattr(each, "__name__", str(each)))
def test_unusual_right_learners_pass(learner):
    assert not_passed(learner) == {}


class CountsBatches(rlsim.Recorder):
    batches = 0

    @hookimpl
    def on_transitions(self):
        self.batches += 1

    @hookimpl
    def on_checkpoint(self):
        return {"batches": self.batches}


class Accumulates(rlsim.Recorder):
    seen = []  # noqa: RUF012

    @hookimpl
    def on_checkpoint(self):
        self.seen.append(1)
        return {"seen": len(self.seen)}


class Centres(rlsim.Recorder):
    @hookimpl
    def on_checkpoint(self, checkpoint):
        checkpoint.values[:] -= checkpoint.true_values


def walk_but(**changes):
    class Walk(rlsim.Source):
        def problem(self, task):
            problem = rlsim.source("random-walk", states=5, time_limit=20).problem(task)
            return attrs.evolve(
                problem, **{key: change(problem) for key, change in changes.items()}
            )

    return Walk


@pytest.mark.parametrize(
    ("check", "plugin"),
    [
        ("batch-size", CountsBatches),
        ("run-leak", Accumulates),
        ("read-only", Centres),
        ("truth", walk_but(true_values=lambda p: 0.5 * p.true_values)),
        ("stream", walk_but(time_limit=lambda p: None)),
        ("stream", walk_but(time_limit=lambda p: 5)),
        ("stream", walk_but(start=lambda p: ~p.start)),
        ("randomness", walk_but(stream=lambda p: lambda _: p.stream(np.random.default_rng()))),
    ],
)
def test_wrong_recorders_and_sources(check, plugin):
    assert list(failures(plugin)) == [check]


def test_waivers_need_a_reason_and_a_real_check():
    assert failures(KeepsTrace, waive={"episode-leak": "its cuts are only pauses"}) == {}
    with refused("give the reason"):
        testing.cases(KeepsTrace, waive={"episode-leak": " "})
    with refused("did you mean 'episode-leak'"):
        testing.cases(KeepsTrace, waive={"episode_leak": "why"})


def test_cases_pass_fail_and_skip_as_tests_do():
    cases = {str(case): case for case in testing.cases(KeepsTrace)}
    assert cases["KeepsTrace: terminal"]() is None
    with pytest.raises(AssertionError, match="leaks into the next episode"):
        cases["KeepsTrace: episode-leak"]()
    with pytest.raises(unittest.SkipTest, match="no twin"):
        cases["KeepsTrace: twin"]()
