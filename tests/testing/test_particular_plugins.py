"""Plugins that accept only some streams are tested on those, and none passes untested."""

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl, testing

LEARNING = ["terminal", "cut", "gamma", "sign", "next-state", "tail", "episode-leak", "convergence"]

NEEDS = {
    "action values": lambda run: run.states.actions is not None,
    "off-policy": lambda run: run.problem.off_policy,
    "a discount": lambda run: 0 < run.gamma < 1,
    "no discount": lambda run: run.gamma == 1,
    "no end": lambda run: run.problem.continuing,
    "whole episodes": lambda run: (
        not (run.problem.time_limit or run.problem.irregular_cuts or run.problem.continuing)
    ),
    "a long time limit": lambda run: (run.problem.time_limit or 0) >= 10,
    "a model": lambda run: run.problem.model is not None,
    "recorded data": lambda run: run.problem.size and run.problem.model is None,
    "off-policy pairs": lambda run: run.problem.off_policy and run.states.actions is not None,
    "the impossible": lambda run: run.n_states == 1234,
}


def having(status, plugin, only=None, **keywords):
    cases = [c for c in testing.cases(plugin, **keywords) if not only or str(c).endswith(only)]
    return [case.finding.check for case in cases if case.finding.status == status]


class Particular:
    need = None

    def accept(self, run):
        if self.need and not NEEDS[self.need](run):
            raise rlsim.InputError(f"it needs {self.need}")


@attrs.define(slots=False)
class TD(Particular, rlsim.Learner):
    uses_rho = True
    alpha: float = 0.1

    @hookimpl
    def on_run_start(self, run):
        self.policy = run.policy

    def target(self, t):
        return t.reward + t.discount * self.values[t.next_state]

    @hookimpl
    def on_transition(self, transition):
        t = transition
        self.values[t.state] += self.alpha * t.rho * (self.target(t) - self.values[t.state])


def td(need, target=TD.target, **more):
    return type("Mine", (TD,), {"need": need, "target": target, **more})


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("need", list(NEEDS)[:-1])
def test_a_right_learner_passes_on_the_streams_that_it_accepts(need):
    inapplicable = {"no discount": ["gamma"], "whole episodes": ["cut"]}.get(need, [])
    others = [(f.check, f.status) for f in testing.check(td(need)) if f.status != "passed"]
    assert others == [(check, "skipped") for check in ("blocks", *inapplicable, "twin", "compiled")]


FAULTS = {
    "terminal": lambda s, t: t.reward + s.gamma * s.values[t.next_state],
    "cut": lambda s, t: t.reward + t.discount * s.values[t.next_state] * (not t.truncated),
    "gamma": lambda s, t: t.reward + 0.7 * s.values[t.next_state] * (not t.terminated),
    "convergence": lambda s, t: TD.target(s, t) - 2 * t.reward,
}


@pytest.mark.parametrize("need", list(NEEDS)[:-1])
def test_a_wrong_learner_fails_on_the_streams_that_it_accepts(need):
    inapplicable = {"no discount": "gamma", "whole episodes": "cut"}.get(need)
    for check in FAULTS.keys() - {inapplicable}:
        assert having("failed", td(need, FAULTS[check]), check) == [check]


def test_action_values_that_are_half_corrected_fail():
    def target(self, t):
        value = self.values[t.state]
        return value + (TD.target(self, t) - value) / (t.rho**0.5 or 1)

    assert having("failed", td("action values", target), "rho") == ["rho"]


def test_a_learner_that_never_looks_ahead_does_not_escape_cut():
    assert having("failed", td(None, lambda s, t: t.reward), "cut") == ["cut"]


@pytest.mark.slow
def test_a_learner_that_refuses_every_stream_fails_unless_waived():
    learner = td("the impossible")
    findings = testing.check(learner)
    assert [f.check for f in findings if f.status == "failed"] == [*LEARNING, "rho"]
    assert [f.check for f in findings if f.status == "passed"] == ["hooks"]
    detail = next(f.detail for f in findings if f.status == "failed")
    assert "it needs the impossible" in detail
    assert "--waive" in detail
    assert having("failed", learner, waive=dict.fromkeys([*LEARNING, "rho"], "tested apart")) == []


def sarsa(onward, **more):
    def target(self, t):
        q, width = self.values.reshape(self.policy.shape), self.policy.shape[1]
        here, there = t.state // width, t.next_state // width
        return t.reward + t.discount * onward(q[there], self.policy[there], self.policy[here])

    return td("action values", target, **more)


def test_expected_sarsa_passes():
    findings = testing.check(sarsa(lambda q, policy, _: policy @ q))
    assert [f.check for f in findings if f.status != "passed"] == ["blocks", "twin", "compiled"]


@pytest.mark.parametrize(
    "onward",
    [lambda q, *_: q.max(), lambda q, *_: q.mean(), lambda q, _, before: before @ q],
    ids=["greedy", "uniform", "the policy of the state before"],
)
def test_action_values_must_follow_the_policy(onward):
    assert having("failed", sarsa(onward), "convergence") == ["convergence"]


def test_a_learner_of_both_v_and_q_is_checked_on_both():
    def target(self, t):
        width = len(self.values) // len(self.policy)
        return t.reward + t.discount * self.values[t.next_state // width * width]

    assert having("failed", td(None, target), "convergence") == ["convergence"]


def with_twin(need, weight):
    learner = td(need)

    class Twin(rlsim.Twin):
        twin_of = learner

        @hookimpl
        def on_run_start(self, run):
            self.run = run

        @hookimpl
        def on_transitions(self, batch):
            for t in batch:
                error = t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
                self.values[t.state] += self.alphas * weight(t.rho, self.run) * error

    learner.twin = Twin  # nothing else keeps it alive
    return learner


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("need", ["whole episodes", "no end", "action values"])
@pytest.mark.parametrize(
    "weight",
    [
        lambda rho, _: rho or 1.0,
        lambda rho, _: min(rho, 1.0),
        lambda rho, _: max(rho, 1.0) * (rho > 0),
        lambda rho, run: rho if run.states.actions is None else 1.0,
    ],
    ids=["at 0", "above 1", "below 1", "over pairs"],
)
def test_a_twin_that_is_wrong_only_off_policy_fails(need, weight):
    assert having("failed", with_twin(need, weight), "twin") == ["twin"]


def test_a_twin_passes_only_if_something_was_compared():
    assert having("passed", with_twin("off-policy pairs", lambda rho, _: rho), "twin") == ["twin"]
    assert having("failed", with_twin("the impossible", lambda rho, _: rho), "twin") == ["twin"]


class CountsBatches(Particular, rlsim.Recorder):
    batches = 0

    @hookimpl
    def on_run_start(self, run):
        self.speaks = run.problem.off_policy

    @hookimpl
    def on_transitions(self):
        self.batches += 1

    @hookimpl
    def on_checkpoint(self):
        return {"batches": self.batches} if self.speaks else None


@pytest.mark.slow
def test_a_recorder_is_checked_where_it_accepts_the_run_and_returns_something():
    for need in (None, "action values"):
        assert having("failed", type("Mine", (CountsBatches,), {"need": need})) == ["batch-size"]
    assert having("failed", type("Mine", (CountsBatches,), {"need": "the impossible"}))
    assert having("passed", type("Silent", (rlsim.Recorder,), {})) == ["hooks", "read-only"]


@pytest.mark.parametrize(("scale", "status"), [(1.0, "passed"), (0.5, "failed")])
def test_the_truth_of_a_source_whose_states_are_seldom_seen_twice(scale, status):
    n = 100_000

    def stream(rng):
        while True:
            state = rng.integers(n, size=500)
            paid = rng.random(500) < state / n
            yield rlsim.Transitions.of(state=state, reward=paid, next_state=0, terminated=True)

    class Coins(rlsim.Source):
        def problem(self, task):
            states, truth = rlsim.States(range(n)), scale * np.arange(n) / n
            return rlsim.Problem(stream=stream, gamma=task.gamma, states=states, true_values=truth)

    assert having(status, Coins, "truth") == ["truth"]
