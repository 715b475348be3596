"""Faults that only some streams show, beside right learners that look much like them."""

import re

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl, testing
from rlsim.testing.verdicts import contrasted


def finding(plugin, check):
    return next(case for case in testing.cases(plugin) if str(case).endswith(check)).finding


@attrs.define(slots=False)
class Windows(rlsim.Learner):
    """n-step TD, with each part open to change."""

    uses_rho = True
    n: int = 1
    alpha: float = 0.05

    def paid(self, t):
        return t.reward

    def onward(self, window):
        return self.gamma ** len(window) * self.values[window[-1].next_state]

    def weight(self, window):
        return np.prod([t.rho for t in window]) if self.n > 1 else window[0].rho

    @hookimpl
    def on_run_start(self):
        self.waiting = []

    @hookimpl
    def on_transition(self, transition):
        window = self.waiting
        window.append(transition)
        while len(window) == self.n or (window and (transition.terminated or transition.truncated)):
            target = sum(self.gamma**k * self.paid(t) for k, t in enumerate(window))
            target += 0 if transition.terminated else self.onward(window)
            state = window[0].state
            self.values[state] += self.alpha * self.weight(window) * (target - self.values[state])
            del window[0]


def windows(n=1, **parts):
    return type("Mine", (Windows,), parts)(n=n)


class Traces(rlsim.Learner):
    uses_rho = True

    @hookimpl
    def on_run_start(self, run):
        self.z = np.zeros(run.n_states)

    @hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.z[t.state] += 1
        v += 0.03 * t.rho * (t.reward + t.discount * v[t.next_state] - v[t.state]) * self.z
        self.z *= 0.8 * t.discount * self.kept(t.rho) * (not t.truncated)


def traces(kept):
    return type("Mine", (Traces,), {"kept": staticmethod(kept)})


def terminal_at(end):
    return windows(onward=lambda s, w: Windows.onward(s, w) * (w[-1].next_state != end(s)))


WRONG = {
    "sign": {
        "abs(reward)": windows(paid=lambda s, t: abs(t.reward)),
        "max(V, 0)": windows(onward=lambda s, w: max(Windows.onward(s, w), 0)),
    },
    "next-state": {
        "no self-loops": windows(weight=lambda s, w: w[0].state != w[0].next_state),
        "0 is terminal": terminal_at(lambda s: 0),
        "the last is terminal": terminal_at(lambda s: len(s.values) - 1),
        "from state": windows(3, onward=lambda s, w: s.gamma ** len(w) * s.values[w[-1].state]),
    },
    "cut": {"gamma**n": windows(2, onward=lambda s, w: s.gamma**2 * s.values[w[-1].next_state])},
    "rho": {
        "capped": windows(weight=lambda s, w: min(w[0].rho, 1)),
        "squared": windows(weight=lambda s, w: w[0].rho ** 2),
        "root": windows(weight=lambda s, w: w[0].rho ** 0.5),
        "no last ratio": windows(2, weight=lambda s, w: w[0].rho if len(w) == 2 else 1),
        "none in the trace": traces(lambda rho: 1),
    },
}


@pytest.mark.parametrize(("check", "fault"), [(c, fault) for c in WRONG for fault in WRONG[c]])
def test_a_subtly_wrong_learner_fails(check, fault):
    found = finding(WRONG[check][fault], check)
    assert found.status == "failed"
    assert "cause:" in found.detail
    assert check != "rho" or '--waive "rho=' in found.detail


RIGHT = {
    "n-step": (windows(3), ["cut", "sign", "next-state", "rho"]),
    "rho in the trace": (traces(lambda rho: rho), ["rho"]),
    "noisy": (windows(paid=lambda s, t: t.reward + s.rng.normal(0.02, 0.2)), ["rho"]),
    "random weights": (windows(weight=lambda s, w: s.rng.random() < w[0].rho / 3), ["rho"]),
    "a step size of 1": (rlsim.learner("td0", alpha=1.0), ["next-state"]),
    "a trace that doubles a step of a half": (
        rlsim.learner("td-lambda", lam=1.0, alpha=0.5, trace="accumulating"),
        ["next-state"],
    ),
}


@pytest.mark.parametrize("name", RIGHT)
def test_its_right_relatives_pass(name):
    learner, checks = RIGHT[name]
    assert [finding(learner, check).status for check in checks] == ["passed"] * len(checks)


class Reporting(rlsim.Learner):
    steps = 0

    @hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        v[t.state] += 0.1 * (t.reward + t.discount * v[t.next_state] - v[t.state])
        self.steps += 1

    @hookimpl
    def on_checkpoint(self):
        return {"steps": self.steps, "twice": 2 * self.values}

    @hookimpl
    def on_run_end(self):
        return {"ends": {"which": ["first", "last"], "value": self.values[[0, -1]]}}


class ReportingTwin:
    steps = age = 0

    def changed(self, t):
        return t

    def columns(self):
        return {"steps": [self.steps], "twice": 2 * self.values}

    def table(self):
        return {"which": ["first", "last"], "value": self.values[[0, -1]]}

    @hookimpl
    def on_transitions(self, batch):
        v = self.values
        for t in map(self.changed, batch):
            v[t.state] += 0.1 * (t.reward + t.discount * v[t.next_state] - v[t.state])
            self.steps += 1
            self.age = 0 if t.terminated or t.truncated else self.age + 1

    @hookimpl
    def on_checkpoint(self):
        return self.columns()

    @hookimpl
    def on_run_end(self):
        return {"ends": self.table()}


def unpaid(when):
    return {"changed": lambda s, t: t._replace(reward=0.0) if when(s, t) else t}


@hookimpl
def drop_negative_values(self):
    self.values[self.values < 0] = 0


TWINS = {
    "right": {},
    "negative rewards": unpaid(lambda s, t: t.reward < 0),
    "large rewards": unpaid(lambda s, t: abs(t.reward) > 1000),
    "tiny rewards": unpaid(lambda s, t: abs(t.reward) < 1e-4),
    "self-loops": unpaid(lambda s, t: t.state == t.next_state != 0),
    "long episodes": unpaid(lambda s, t: s.age > 128),
    "negative initial values": {"on_run_start": drop_negative_values},
    "a number": {"columns": lambda s: ReportingTwin.columns(s) | {"steps": [s.steps + 1]}},
    "a number for each state": {"columns": lambda s: {"steps": [s.steps], "twice": s.values}},
    "a missing column": {"columns": lambda s: {"steps": [s.steps]}},
    "a table's numbers": {"table": lambda s: ReportingTwin.table(s) | {"value": [0, 0]}},
    "a table's text": {"table": lambda s: ReportingTwin.table(s) | {"which": ["last", "first"]}},
}


@pytest.mark.parametrize("name", TWINS)
def test_a_twin_passes_only_if_it_matches_in_everything(name):
    learner = type("Mine", (Reporting,), {})
    learner.twin = type("Twin", (ReportingTwin, rlsim.Twin), {"twin_of": learner, **TWINS[name]})
    found = finding(learner, "twin")
    assert found.status == ("passed" if name == "right" else "failed")
    assert "Traceback" not in found.detail


def test_a_leak_too_small_to_print_is_given_by_its_size():
    class Leaking(rlsim.Learner):
        @hookimpl
        def on_transition(self, transition):
            self.values += 1e-7 * transition.reward

    found = finding(Leaking, "episode-leak")
    assert found.status == "failed"
    assert re.search(r"\[0\. 0\.\], of which one entry is 0 and then [\d.]+e-0", found.detail)


@pytest.mark.parametrize(
    ("usual", "odd", "told"),
    [
        (1.0, 1.000001, "1 and then 1.000001"),
        (0.0, np.nan, "0 and then nan"),
        (False, True, "False and then True"),
        ("a", "z", "'a' and then 'z'"),
    ],
)
def test_outputs_that_print_alike_are_told_apart_whatever_they_hold(usual, odd, told):
    plain = np.array([usual] * 13)
    assert contrasted(plain, np.array([usual] * 6 + [odd] + [usual] * 6)).endswith(told)
    assert contrasted(plain, plain[1:]).endswith("and then None")
