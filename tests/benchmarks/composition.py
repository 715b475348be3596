"""Times what is composed beside the plain thing, over 10⁶ steps, in processor time.

Run it by hand, with any of the rows' names: python tests/benchmarks/composition.py [parents ...]
"""

import collections
import functools
import os
import sys

import attrs
import numpy as np
import peers
from numpy.testing import assert_allclose
from short_runs import ALPHAS, against_jax, framed, seconds, streams

import rlsim

STEPS = 10**6
ROWS = {}


def row(function):
    ROWS[function.__name__] = function
    return function


def beside(work, ours, plain, target, rounds=12):
    """They take turns. Return the result of each."""
    mine, others = np.median([(seconds(ours), seconds(plain)) for _ in range(rounds)][1:], axis=0)
    print(
        f"{work}: {1e3 * mine:.3g} ms against {1e3 * others:.3g} ms, "
        f"{mine / others:.2f}× the time (target {target}×)"
    )
    return ours(), plain()


def walk(learners, **keywords):
    budget = {} if "episodes" in keywords else {"steps": STEPS}
    return functools.partial(framed, "random-walk", learners, **budget, **keywords)


@rlsim.compiled
@attrs.define
class Centred(rlsim.Learner):
    inner: object = "td0"

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child, self.mean = rlsim.Child(self, self.inner, run), 0.0
        self.values = self.child.values

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.mean += 0.01 * (transition.reward - self.mean)
        self.child.feed(transition._replace(reward=transition.reward - self.mean))


@row
def parents():
    constant, sweep = rlsim.learner("td0", alpha=0.1), rlsim.learner("td0", alpha=ALPHAS)
    beside("variance-td", walk("variance-td"), walk("td0"), 3)
    beside("Centred", walk(Centred), walk("td0"), 3)
    beside("Centred, α = 0.1", walk(rlsim.learner(Centred, inner=constant)), walk(constant), 3)
    beside("Centred × 64", walk(rlsim.learner(Centred, inner=sweep)), walk(sweep), 2)


@rlsim.compiled
@attrs.define
class FourSteps(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_run_start(self):
        self.waiting = collections.deque()

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.waiting.append(transition)
        estimate = self.values[transition.next_state]
        if transition.terminated or transition.truncated:
            while self.waiting:
                self.update_oldest(estimate)
        elif len(self.waiting) == 4:
            self.update_oldest(estimate)

    def update_oldest(self, target):
        for t in reversed(self.waiting):
            target = t.reward + t.discount * target
        state = self.waiting.popleft().state
        self.values[state] += self.alpha * (target - self.values[state])


@row
def deque():
    built_in = rlsim.learner("n-step", n=4, alpha=0.1)
    ours, theirs = beside("n-step with a deque", walk(FourSteps), walk(built_in), 3)
    assert_allclose(ours.values["value"], theirs.values["value"], atol=1e-9)


@rlsim.compiled
class Earnings(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self):
        self.total = 0.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.total += transition.reward

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"total": self.total}


@rlsim.compiled
class Estimates(Earnings):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.total = run, 0.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.total += self.run.values[0, transition.state]


@row
def recorders():
    beside("a recorder of rewards", walk("td0", recorders=Earnings), walk("td0"), 1.5)
    beside("a recorder of values", walk("td0", recorders=Estimates), walk("td0"), 1.5)


@rlsim.compiled
class Silent(rlsim.Learner):
    @rlsim.hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.delta = t.reward + t.discount * v[t.next_state] - v[t.state]
        v[t.state] += 0.1 * self.delta


@rlsim.compiled
class Reporting(Silent):
    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"delta": self.delta}


@row
def reports():
    beside("a learner that reports", walk(Reporting), walk(Silent), 2)
    short = {"episodes": 100, "runs": 100}
    beside("the same, 100 × 100 episodes", walk(Reporting, **short), walk(Silent, **short), 2)


@rlsim.compiled
class CliffWorld(rlsim.Environment):
    MOVES = (-1, 0), (1, 0), (0, 1), (0, -1)

    def __init__(self, rng):
        pass

    def reset(self):
        self.row, self.column = 3, 0
        return self.row, self.column

    def step(self, action):
        down, right = self.MOVES[action]
        self.row, self.column = (
            min(max(self.row + down, 0), 3),
            min(max(self.column + right, 0), 11),
        )
        if self.row == 3 and 0 < self.column < 11:
            return self.reset(), -100.0, False, False
        return (self.row, self.column), -1.0, (self.row, self.column) == (3, 11), False


class OwnCliff(rlsim.Source):
    def control_problem(self, gamma):
        states = [(row, column) for row in range(4) for column in range(12)]
        return rlsim.Problem(environment=CliffWorld, gamma=gamma, states=states, actions=range(4))


@row
def environment():
    own, model = (
        functools.partial(framed, x, "q-learning", steps=STEPS) for x in (OwnCliff, "cliff")
    )
    ours, theirs = beside("q-learning in an Environment", own, model, 2)
    assert_allclose(ours.metrics["episode_return"], theirs.metrics["episode_return"])


@row
def jax():
    for alpha in (0.1, ALPHAS):
        drawn = streams("random-walk", 1.0, runs=1, steps=STEPS, every=STEPS)
        inner = rlsim.learner("td0", alpha=alpha)
        result, tables = against_jax(
            f"Centred × {np.size(alpha)}",
            walk(rlsim.learner(Centred, inner=inner), every=STEPS),
            peers.jax_centred(alpha),
            *(drawn[name] for name in ("state", "reward", "discount", "next_state")),
        )
        assert_allclose(result.values["value"], tables[1:-1].T.ravel(), atol=1e-9)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # or else JAX's idle threads would count against it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
