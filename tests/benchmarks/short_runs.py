"""Times many short runs, and a few long ones, in processor time: beside JAX, and beside 0.2.0.

Run it by hand, with any of the rows' names: python tests/benchmarks/short_runs.py [td0 cliff ...]
"""

import contextlib
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs
import numpy as np
import peers
from numpy.testing import assert_allclose

import rlsim

os.environ["JAX_ENABLE_X64"] = "1"
ALPHAS = np.linspace(0.001, 0.2, 64)
ROWS = {}


def row(function):
    ROWS[function.__name__] = function
    return function


def seconds(work):
    started = time.process_time()
    work()
    return time.process_time() - started


def framed(*arguments, **keywords):
    result = rlsim.run(*arguments, progress=False, workers=1, **keywords)
    assert len(result.metrics)
    assert len(result.values)
    return result


def race(work, ours, theirs, rounds=12):
    """Each side is a function that returns its seconds. They take turns."""
    mine, others = np.median([(ours(), theirs()) for _ in range(rounds)][1:], axis=0)
    print(
        f"{work}: {1e3 * mine:.3g} ms against {1e3 * others:.3g} ms, {others / mine:.2f}× as fast"
    )


def against_jax(work, ours, forms, *arrays, rounds=12):
    """Return what rlsim and the fastest form compute. The arrays are on JAX's device already."""
    import jax

    arrays = jax.device_put(arrays)
    trial = [each[:, :20_000] if each.ndim == 2 else each for each in arrays]

    def finished(form, given):
        return jax.block_until_ready(form(*given))

    def on_trial(form):
        return min(seconds(lambda: finished(form, trial)) for _ in range(3))

    theirs = functools.partial(finished, min(forms, key=on_trial), arrays)
    race(f"{work}, against JAX", lambda: seconds(ours), lambda: seconds(theirs), rounds)
    return ours(), theirs()


def streams(source, gamma, **budget):
    """Each run's steps, as arrays shaped [run, step]."""
    stream = framed(source, "td0", recorders="stream", **budget).tables["stream"]
    stream["discount"] = gamma * ~stream["terminated"]
    return {name: x.to_numpy().reshape(budget["runs"], -1) for name, x in stream.items()}


@rlsim.compiled
@attrs.define
class Averaging(rlsim.Learner):
    """Its step is 1 over the visits, until that falls to `alpha`."""

    alpha: float = 0.1

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.visits = np.zeros(run.n_states)

    @rlsim.hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.visits[t.state] += 1
        step = max(self.alpha, 1 / self.visits[t.state])
        v[t.state] += step * (t.reward + t.discount * v[t.next_state] - v[t.state])


def on_the_walk(learner, alpha, runs, steps, every):
    budget = {"runs": runs, "steps": steps, "every": every}
    drawn = streams("random-walk", 1.0, **budget)
    result, (tables, errors) = against_jax(
        f"{getattr(learner, '__name__', learner)} × {np.size(alpha)}, {runs:,} × {steps:,} steps",
        lambda: framed("random-walk", rlsim.learner(learner, alpha=alpha), **budget),
        peers.jax_curves(alpha, every, averages=learner is Averaging),
        *(drawn[name] for name in ("state", "reward", "discount", "next_state")),
    )
    assert_allclose(result.values["value"], np.moveaxis(tables[:, 1:-1], 1, -1).ravel(), atol=1e-9)
    assert_allclose(result.metrics["rmse"], np.moveaxis(errors, 1, -1).ravel(), atol=1e-9)


@row
def td0():
    on_the_walk("td0", 0.1, runs=2000, steps=1000, every=100)


@row
def own_rule():
    on_the_walk(Averaging, ALPHAS, runs=200, steps=1000, every=100)


@row
def long_runs():
    on_the_walk("td0", ALPHAS, runs=16, steps=10**6, every=10**6)


@row
def cliff():
    result, rates = against_jax(
        "q-learning on the cliff, 100 × 10,000 steps",
        lambda: framed("cliff", rlsim.learner("q-learning", alpha=0.5), steps=10_000, runs=100),
        peers.jax_q_learners(10_000, every=100, over=peers.on_one_core),
        np.arange(100),
    )
    own = result.metrics.pivot(index="run", columns="step", values="reward_rate")
    error = np.hypot(own.sem(), np.std(rates, axis=0) / 10)
    assert (abs(own.mean() - np.mean(rates, axis=0)) < 5 * error).all()


@row
def tdc():
    grid = {"lam": [0, 0.3, 0.6, 0.9], "eta": [0.25, 0.5, 1, 2], "alpha": 2.0 ** -np.arange(7, 23)}
    learners, budget = rlsim.learner("tdc", **grid), {"steps": 20_000, "runs": 50, "every": 20_000}
    settings = np.array([[x.parameters[key] for key in ("alpha", "lam", "eta")] for x in learners])
    t = streams("collision", 0.9, **budget)
    result, weights = against_jax(
        "tdc × 256 on Collision, 50 × 20,000 steps",
        lambda: framed("collision", rlsim.learner("tdc", **grid), **budget),
        peers.jax_tdc(*settings.T, over=peers.on_one_core),
        np.array([rlsim.feature_table("collision", run=run) for run in range(50)]),
        *(t["state"] - 1, t["reward"], t["discount"], t["next_state"] - 1, t["rho"]),
        np.roll(t["discount"] * ~t["truncated"], 1),
    )
    learned = result.tables["weights"]["weight"]
    assert_allclose(learned, np.swapaxes(weights, 1, 2).ravel(), atol=1e-9)


@row
def plain_recorder():
    class Empty(rlsim.Recorder):
        @rlsim.hookimpl
        def on_checkpoint(self):
            pass

    for learner in ("td0", Averaging):
        sweep = rlsim.learner(learner, alpha=ALPHAS)
        work = functools.partial(framed, "random-walk", sweep, steps=10**6)
        race(
            f"{sweep[0].name} × 64 beside an empty on_checkpoint, against none",
            functools.partial(seconds, functools.partial(work, recorders=Empty)),
            functools.partial(seconds, work),
        )


def max_bias_work():
    left = rlsim.recorder("action-share", state="A", action="left")
    learner = rlsim.learner("q-learning", alpha=0.1)
    return framed("max-bias", learner, episodes=300, runs=10_000, recorders=left)


def n_step_work():
    sweep = rlsim.learner("n-step", n=[2**k for k in range(10)], alpha=np.arange(11) / 10)
    return framed("random-walk", sweep, episodes=10, runs=100)


def garnets_work():
    return framed(rlsim.source("garnet", seed=range(200)), "td0", steps=2000)


ON_REQUEST = """
import sys, time
sys.path.append({folder!r})
import short_runs
for _ in sys.stdin:
    started = time.process_time()
    result = short_runs.{name}()
    print(time.process_time() - started, result.values["value"].sum(), flush=True)
"""


def against_release(work, rounds):
    """Each side has a process of its own, and both must learn the same."""
    here, totals = Path(__file__).resolve().parent, []

    def ask(process):
        print(file=process.stdin, flush=True)
        taken, total = map(float, process.stdout.readline().split())
        totals.append(total)
        return taken

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target"]
        subprocess.run([*install, folder, f"git+{here.parents[1].as_uri()}@18efe51"], check=True)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        code = ON_REQUEST.format(folder=str(here), name=work.__name__)
        sides = [  # each imports rlsim from its working folder, if it is there
            stack.enter_context(subprocess.Popen([sys.executable, "-c", code], cwd=place, **pipes))
            for place in (here, folder)
        ]
        name = work.__name__.removesuffix("_work")
        race(f"{name}, against 0.2.0", *(functools.partial(ask, side) for side in sides), rounds)
    assert_allclose(totals, totals[0], rtol=1e-9)


@row
def max_bias():
    against_release(max_bias_work, rounds=4)


@row
def n_step():
    against_release(n_step_work, rounds=22)


@row
def garnets():
    against_release(garnets_work, rounds=12)


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # or else JAX's idle threads would count against it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
