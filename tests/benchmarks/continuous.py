"""Times learning among continuous states and with sparse features, in processor time on one core.

Run it by hand, with any of the rows' names: python tests/benchmarks/continuous.py [sarsa ...]
"""

import functools
import os
import subprocess
import sys

import numpy as np
from short_runs import against_jax, framed, race, seconds

import rlsim

ROWS = {}
ALPHA, TILINGS, SIDE = 0.5 / 8, 8, 9
N_TILES = TILINGS * SIDE**2


def row(function):
    ROWS[function.__name__] = function
    return function


def jax_sarsas(steps, lam):
    """Compiled forms of greedy Sarsa on the car, from a seed for each run.

    Each returns the number of episodes in each run.
    """
    import jax
    import jax.numpy as jnp

    shifts = np.outer([1, 3], np.arange(TILINGS) / TILINGS) % 1

    def tiles(x, v):
        places = jnp.stack([(x + 1.2) * (8 / 1.7), (v + 0.07) * (8 / 0.14)])
        cells = jnp.ceil(jnp.clip(places, 2e-9, 8 - 2e-9)[:, None] - shifts + 1e-9).astype(int)
        return np.arange(TILINGS) * SIDE**2 + cells[0] * SIDE + cells[1]

    def greedy(q, draw):
        best = q == q.max()
        return (best.cumsum() <= jnp.floor(draw * best.sum())).sum()

    def moved(x, v, action, draw):
        v = jnp.clip(v + 0.001 * (action - 1) - 0.0025 * jnp.cos(3 * x), -0.07, 0.07)
        x = jnp.clip(x + v, -1.2, 0.5)
        ended = x == 0.5
        return jnp.where(ended, 0.2 * draw - 0.6, x), jnp.where(ended | (x == -1.2), 0, v), ended

    def step(way, carry, draws):
        """The weights are shaped [tile, action], and are w + pending·u."""
        w, u, scale, pending, x, v, on, action, value, episodes = carry
        x, v, ended = moved(x, v, action, draws[0])
        ahead = tiles(x, v)
        if way == "lazy":
            change = 1 / scale - u[on, action]
            w, u = w.at[on, action].add(-pending * change), u.at[on, action].add(change)
        q = w[ahead].sum(0) + (pending * u[ahead].sum(0) if way == "lazy" else 0)
        chosen = greedy(q, draws[1])
        if way != "carried":
            value = w[on, action].sum() + (pending * TILINGS / scale if way == "lazy" else 0)
        delta = ALPHA * (jnp.where(ended, 0, q[chosen]) - 1 - value)
        if way == "lazy":
            pending, scale = pending + delta * scale, scale * jnp.where(ended, 0, lam)
        elif way == "dense":
            u = u.at[on, action].set(1.0)
            w, u = w + delta * u, u * jnp.where(ended, 0, lam)
        else:
            w = w.at[on, action].add(delta)
            value = q[chosen] + delta * (on == ahead).sum() * (action == chosen)
        return (w, u, scale, pending, x, v, ahead, chosen, value, episodes + ended), None

    def one_run(way, seed):
        draws = jax.random.uniform(jax.random.key(seed, impl="rbg"), (steps, 2), "float32")
        w, x = jnp.zeros((N_TILES, 3)), 0.2 * draws[0, 0].astype(float) - 0.6
        first = w, w if lam else 0.0, 1.0, 0.0, x, 0.0, tiles(x, 0.0), 1, 0.0, 0
        if way != "lazy":
            return jax.lax.scan(functools.partial(step, way), first, draws)[0][-1]

        def until_faded(outer):
            taken, (w, u, scale, pending, *others) = jax.lax.while_loop(
                lambda inner: (inner[0] < steps) & (inner[1][2] >= 1e-3),
                lambda inner: (inner[0] + 1, step(way, inner[1], draws[inner[0]])[0]),
                outer,
            )
            return taken, (w + pending * u, u * scale, 1.0, 0.0, *others)

        return jax.lax.while_loop(lambda outer: outer[0] < steps, until_faded, (0, first))[1][-1]

    def form(way, batch):
        run = functools.partial(one_run, way)
        return jax.jit(functools.partial(jax.lax.map, run, batch_size=batch))

    if lam:
        return [form("lazy", None), form("lazy", 4), form("dense", 4)]
    return [form(way, batch) for way in ("read", "carried") for batch in (16, 32)]


def on_the_car(lam, runs, steps):
    sarsa = rlsim.learner("linear-sarsa", alpha=ALPHA, lam=lam, epsilon=0)
    result, episodes = against_jax(
        f"Sarsa({lam}) on the car, {runs} × {steps:,} steps",
        lambda: framed("mountain-car", sarsa, steps=steps, runs=runs),
        jax_sarsas(steps, lam),
        np.arange(runs),
        rounds=5,
    )
    own = result.metrics.groupby("run")["episode"].last()
    error = np.hypot(own.sem(), np.std(episodes) / runs**0.5)
    assert abs(own.mean() - np.mean(episodes)) < 5 * error, (own.mean(), np.mean(episodes))


@row
def sarsa():
    on_the_car(0, runs=32, steps=500_000)


@row
def traces():
    on_the_car(0.9, runs=8, steps=500_000)


@row
def short():
    on_the_car(0, runs=64, steps=20_000)


@row
def walk():
    source = rlsim.source("random-walk", states=1000, jump=100)

    def timed(features, **step):
        learner = rlsim.learner("linear-td", features=features, **step)
        return lambda: seconds(lambda: framed(source, learner, steps=2_000_000, every=200_000))

    tiles = rlsim.features("tiles", tilings=50, width=200)
    dense = rlsim.features("fourier", order=49)
    for step in ({"alpha": 1e-4}, {}, {"alpha": 1e-4, "lam": 0.9}, {"lam": 0.9}):
        work = f"linear-td {step}, 50 tilings against 50 dense features"
        race(work, timed(tiles, **step), timed(dense, **step), rounds=6)


@row
def memory():
    program = (
        "import sys, rlsim;"
        "rlsim.run('mountain-car', sys.argv[1], steps=int(sys.argv[2]), workers=1);"
        "print(int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0]) // 1024)"
    )
    for learner in ("linear-td", "linear-sarsa"):
        peaks = [
            int(subprocess.check_output([sys.executable, "-c", program, learner, str(steps)]))
            for steps in (10**3, 10**6, 10**7)  # the first compiles
        ]
        print(f"{learner}: {peaks[1]} MB after 10⁶ steps, and {peaks[2]} MB after 10⁷")


if __name__ == "__main__":
    if hasattr(os, "sched_setaffinity"):  # or else JAX's idle threads would count against it
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
