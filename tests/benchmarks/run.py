"""Times rlsim beside its peers, and checks that both sides compute the same thing.

Run it by hand, with any of the rows' names: python tests/benchmarks/run.py [sweep td0 ...]
"""

import collections
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import attrs
import numpy as np
import pandas as pd
import peers
from numpy.testing import assert_allclose

import rlsim

ALPHAS = np.linspace(0.001, 0.2, 64)
ROWS = {}
os.environ["XLA_FLAGS"] = f"--xla_force_host_platform_device_count={os.cpu_count()}"
os.environ["JAX_ENABLE_X64"] = "1"


def row(function):
    ROWS[function.__name__] = function
    return function


def seconds(work):
    started = time.perf_counter()
    product = work()
    return time.perf_counter() - started, product


def race(ours, theirs, rounds=7):
    """Each side's median time and its product. They take turns, so both meet the same load."""
    turns = [(seconds(ours)[0], seconds(theirs)[0]) for _ in range(rounds)][1:]
    return *np.median(turns, axis=0), ours(), theirs()


def race_slices(ours, slices):
    """The same for a peer so slow that it runs once, in slices between our turns."""
    product = ours()
    turns = [(seconds(ours)[0], *seconds(each)) for each in slices]
    mine, theirs, products = zip(*turns, strict=True)
    return np.mean(mine), sum(theirs), product, products


def framed(*args, **keywords):
    result = rlsim.run(*args, progress=False, **keywords)
    assert len(result.metrics)
    assert len(result.values)
    return result


def drawn(source, **budget):
    idle = rlsim.learner("td0", alpha=0.0)
    return rlsim.run(source, idle, recorders="stream", workers=1, **budget).tables["stream"]


def columns(stream, gamma=1.0):
    discount = gamma * ~stream["terminated"]
    return [
        each.to_numpy()
        for each in (stream["state"], stream["reward"], discount, stream["next_state"])
    ]


def faster(work, ours, theirs):
    print(f"{work}: {ours:.3g} s against {theirs:.3g} s, {theirs / ours:.3g}× faster")


def within(work, ours, theirs, unit="s"):
    print(f"{work}: {ours:.3g} {unit} against {theirs:.3g} {unit}, {ours / theirs:.3g}× as much")


@attrs.define
class MyTD(rlsim.Learner):
    alpha: float = 0.1

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        target = t.reward + t.discount * self.values[t.next_state]
        self.values[t.state] += self.alpha * (target - self.values[t.state])


@rlsim.compiled
class MyCompiledTD(MyTD):
    pass


@rlsim.compiled
@attrs.define
class Clipped(rlsim.Learner):
    alpha: float = 0.1
    limit: float = 2.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        error = t.reward + t.discount * self.values[t.next_state] - self.values[t.state]
        self.values[t.state] += self.alpha * min(max(error, -self.limit), self.limit)


@row
def growth():
    """One more setting for a saved study of 1,000, against running that study into a folder."""
    lams, alphas = np.arange(20) / 20, np.arange(1, 51) / 100
    studies = {
        f"td-lambda, 30 runs of {steps:,} steps": (
            rlsim.learner("td-lambda", lam=lams, alpha=alphas),
            rlsim.learner("td-lambda", lam=0.5, alpha=0.555),
            {"steps": steps, "every": steps // 100, "runs": 30},
        )
        for steps in (1_000_000, 100_000)
    } | {
        "a compiled class, 30 runs of 1,000,000 steps": (
            rlsim.learner(Clipped, limit=lams + 0.05, alpha=alphas),
            rlsim.learner(Clipped, limit=0.5, alpha=0.555),
            {"steps": 1_000_000, "every": 10_000, "runs": 30},
        ),
        "a Python class, 10 runs of 2,000 steps": (
            rlsim.learner(MyTD, alpha=np.arange(1, 1001) / 2000),
            rlsim.learner(MyTD, alpha=0.555),
            {"steps": 2000, "every": 100, "runs": 10},
        ),
        "n-step, 100 runs of 10 episodes": (
            rlsim.learner("n-step", n=range(1, 21), alpha=alphas),
            rlsim.learner("n-step", n=4, alpha=0.555),
            {"episodes": 10, "runs": 100},
        ),
    }
    for name, (saved, added, budget) in studies.items():
        turns = []
        for _ in range(4):
            with tempfile.TemporaryDirectory() as folder:
                play = functools.partial(framed, "random-walk", out=folder, **budget)
                whole, _ = seconds(functools.partial(play, saved))
                more, grown = seconds(functools.partial(play, [saved, added]))
                turns.append((more, whole))
        assert grown.metrics.equals(framed("random-walk", [saved, added], **budget).metrics)
        within(f"adding one setting to {name}", *np.median(turns[1:], axis=0))


@row
def sweep():
    ns, alphas, budget = (
        [2**k for k in range(10)],
        np.arange(11) / 10,
        {"episodes": 10, "runs": 100},
    )
    truth, settings = np.arange(-9, 10) / 10, [(n, a) for n in ns for a in alphas.tolist()]
    moves = [
        run["action"].eq("right").tolist()
        for _, run in drawn("random-walk", **budget).groupby("run")
    ]
    ours, theirs, result, errors = race_slices(
        lambda: framed("random-walk", rlsim.learner("n-step", n=ns, alpha=alphas), **budget),
        [
            lambda runs=moves[i : i + 4]: [
                peers.n_step_errors(run, n, a, truth) for run in runs for n, a in settings
            ]
            for i in range(0, 100, 4)
        ],
    )
    assert_allclose(result.metrics["rmse"], np.ravel(errors), atol=1e-9)
    faster("n-step sweep, against a plain loop per setting", ours, theirs)


def swept(learner, **keywords):
    learners = rlsim.learner(learner, alpha=ALPHAS)
    return functools.partial(framed, "random-walk", learners, steps=10**6, **keywords)


@row
def compiled():
    ours, theirs, clipped, unclipped = race(swept(Clipped), swept("td0"), 31)
    assert_allclose(clipped.values["value"], unclipped.values["value"], atol=1e-9)
    within("Clipped, compiled, against td0", ours, theirs)
    python, plain = seconds(swept(Clipped, compiled=False))
    assert_allclose(clipped.values["value"], plain.values["value"], atol=1e-9)
    faster("Clipped, compiled, against its Python", ours, python)


@row
def checkpoints():
    ours, theirs, many, one = race(swept("td0"), swept("td0", every=10**6), 31)
    pd.testing.assert_frame_equal(many.values, one.values, check_exact=True)
    within("td0 with 1,000 checkpoints, against one", ours, theirs)


FIRST_USE = """
import sys
sys.path.insert(0, {folder!r})
from numba.core import event
from run import Clipped, seconds, swept
swept("td0")()  # the source's and the recorder's kernels
with event.install_recorder("numba:compile") as compiled:
    print(seconds(swept(Clipped))[0], len(compiled.buffer) // 2)
"""


@row
def first_use():
    code = FIRST_USE.format(folder=str(Path(__file__).parent))
    with tempfile.TemporaryDirectory() as cache:
        for process in ("a first", "a later"):
            taken, count = in_new_process(code, NUMBA_CACHE_DIR=cache).split()
            print(f"Clipped in {process} process: {float(taken):.2g} s, {int(count)} compiled")


def fastest(forms, *arrays):
    """Chosen on the runs' first steps, since some forms are very slow."""
    trial = [each[:, :20_000] for each in arrays]
    best = min(forms, key=lambda form: min(seconds(lambda: form(*trial))[0] for _ in range(3)))
    return functools.partial(best, *arrays)


def against_jax(name, **parameters):
    budget = {"steps": 10**6, "runs": 16}
    learners = rlsim.learner(name, alpha=ALPHAS, **parameters)
    streams = [
        each.reshape(16, -1) for each in columns(drawn("random-walk", every=10**6, **budget))
    ]
    best = fastest(peers.jax_learners(21, ALPHAS, parameters.get("lam")), *streams)
    for every, work in (
        (10**6, "final tables"),
        (None, "1,000 checkpoints, which JAX does not take"),
    ):
        ours, theirs, result, tables = race(
            lambda every=every: framed("random-walk", learners, every=every, **budget), best
        )
        assert_allclose(
            result.values["value"], tables[:, 1:-1].transpose(0, 2, 1).ravel(), atol=1e-9
        )
        faster(f"{learners[0].group} against JAX, {work}", ours, theirs)


@row
def td0():
    against_jax("td0")


@row
def readme():
    against_jax(MyCompiledTD)


@row
def td_lambda():
    against_jax("td-lambda", lam=0.9)


@row
def tdc():
    grid = {"lam": [0, 0.3, 0.6, 0.9], "eta": [0.25, 0.5, 1, 2], "alpha": 2.0 ** -np.arange(7, 23)}
    learners = rlsim.learner("tdc", **grid)
    settings = np.array([[x.parameters[key] for key in ("alpha", "lam", "eta")] for x in learners])
    for runs, steps in ((16, 200_000), (50, 20_000)):
        budget = {"steps": steps, "runs": runs, "every": steps}
        stream = drawn("collision", **budget)
        state, reward, discount, next_state = columns(stream, 0.9)
        before = np.roll(discount * ~stream["truncated"].to_numpy(), 1)
        arrays = state - 1, reward, discount, next_state - 1, stream["rho"].to_numpy(), before
        arrays = [each.reshape(runs, steps) for each in arrays]
        features = np.array([rlsim.feature_table("collision", run=run) for run in range(runs)])
        best = fastest(peers.jax_tdc(*settings.T), features, *arrays)
        work = functools.partial(framed, "collision", learners, **budget)
        ours, theirs, result, weights = race(work, best)
        learned = result.tables["weights"]["weight"].to_numpy().reshape(runs, len(learners), -1)
        assert_allclose(learned, weights.transpose(0, 2, 1), atol=1e-9)
        faster(f"tdc, 256 settings, {runs} runs of {steps:,} steps, against JAX", ours, theirs)

        loop = functools.partial(peers.numpy_tdc, features[0], [x[0].tolist() for x in arrays])
        slices = [functools.partial(loop, *each) for each in settings[::37].tolist()]
        ours, theirs, _, weights = race_slices(work, slices)
        assert_allclose(learned[0, ::37], weights, atol=1e-9)
        scaled_up = theirs / len(slices) * len(learners) * runs
        faster("the same, against a NumPy loop", ours, scaled_up)


@row
def states():
    learner = rlsim.learner("td-lambda", lam=0.9, alpha=0.1)
    for name in ("garnet", "random-walk"):
        sources = [rlsim.source(name, states=size) for size in (100_000, 1_000)]
        for source in sources:
            fast, plain = (
                framed(source, learner, steps=3000, every=3000, compiled=c) for c in (True, False)
            )
            assert_allclose(fast.values["value"], plain.values["value"], atol=1e-9)
        times = race(*(functools.partial(framed, s, learner, steps=10**7) for s in sources))[:2]
        within(f"td-lambda on a {name} of 100,000 states, against 1,000", *times)


@row
def window():
    learners = [rlsim.learner("n-step", n=n, alpha=0.1) for n in (512, 4)]
    times = race(*(functools.partial(framed, "garnet", each, steps=10**7) for each in learners))[:2]
    within("n-step at n=512, against n=4", *times)


@row
def plain():
    steps = [each.tolist() for each in columns(drawn("random-walk", steps=10**6))]
    ours, theirs, result, values = race(
        lambda: framed("random-walk", MyTD(), steps=10**6), lambda: peers.bare_td0(steps, 21, 0.1)
    )
    assert_allclose(result.values["value"], values[1:-1], atol=1e-9)
    within("a plain plugin, against a bare loop", ours, theirs)


@row
def blackjack():
    totals, counts = collections.Counter(), collections.Counter()
    ours, theirs, result, _ = race_slices(
        lambda: framed("blackjack", "mc", episodes=500_000),
        [
            functools.partial(peers.gymnasium_blackjack, 25_000, seed, totals, counts)
            for seed in range(20)
        ],
    )
    for state, value, visits in result.values[["state", "value", "visits"]].to_numpy():
        assert abs(value - totals[state] / counts[state]) < 5 * np.sqrt(
            1 / visits + 1 / counts[state]
        )
    faster("Blackjack mc, against a loop over Gymnasium", ours, theirs)


@row
def control():
    learner = rlsim.learner("q-learning", alpha=0.5)
    for runs, steps in ((16, 10**7), (16, 10**6), (100, 10_000)):
        ours = functools.partial(framed, "cliff", learner, steps=steps, runs=runs)
        what, seeds = f"q-learning, {runs} runs of {steps:,} steps", np.arange(runs)
        forms = [
            functools.partial(form, seeds) for form in peers.jax_q_learners(steps, steps // 100)
        ]
        best = min(forms, key=lambda form: (form(), seconds(form))[1][0])
        mine, theirs, result, rates = race(ours, best)
        rates = rates.mean(axis=1)
        own = result.metrics.groupby("run")["reward_rate"].mean()
        error = np.hypot(own.sem(), rates.std() / np.sqrt(runs))
        assert abs(own.mean() - rates.mean()) < 5 * error
        faster(f"{what}, against JAX", mine, theirs)
        if steps > 10**6:  # the bare loop would take six minutes
            continue
        slices = [
            lambda some=some, steps=steps: [peers.bare_q_learning(steps, s) for s in some]
            for some in np.split(seeds, 4)
        ]
        mine, theirs, _, rates = race_slices(ours, slices)
        assert abs(own.mean() - np.mean(rates)) < 5 * error
        faster(f"{what}, against a bare loop", mine, theirs)


@row
def solve():
    for name, size, solvers in (
        ("garnet", 10**6, [peers.by_bicgstab]),
        ("random-walk", 10**5, [peers.by_sparse_lu, peers.by_bands]),
    ):
        source = rlsim.source(name, states=size)
        for solver in solvers:
            system = peers.linear_system(source.model, source.default_gamma)
            ours, theirs, values, exact = race(
                functools.partial(rlsim.solve, source), functools.partial(solver, *system), 4
            )
            assert_allclose(values, exact[~source.model.terminal], rtol=1e-8, atol=1e-7)
            within(f"solve, {name} of {size:,} states, against {solver.__name__}", ours, theirs)


def in_new_process(code, **variables):
    command, env = [sys.executable, "-c", code], os.environ | variables
    return subprocess.run(command, env=env, check=True, capture_output=True).stdout


def peak_megabytes(code):
    report = "print([l.split()[1] for l in open('/proc/self/status') if 'VmHWM' in l][0])"
    return float(in_new_process(f"{code}; {report}")) / 1e3


@row
def memory():
    code = "import rlsim; rlsim.run('garnet', ['mc', 'td0'], steps={}).metrics"
    _, short, long = (peak_megabytes(code.format(n)) for n in (10**5, 5 * 10**6, 5 * 10**7))
    within("peak memory at 5×10⁷ steps, against 5×10⁶", long, short, "MB")


@row
def workers():
    for kind, learner, steps in (
        ("compiled", rlsim.learner("td-lambda", alpha=ALPHAS), 2 * 10**6),
        ("plain", MyTD(), 200_000),
    ):
        work = functools.partial(
            framed, "random-walk", learner, steps=steps, every=steps // 100, runs=24
        )
        two, one, shared, alone = race(*(functools.partial(work, workers=n) for n in (2, 1)))
        pd.testing.assert_frame_equal(shared.metrics, alone.metrics, check_exact=True)
        faster(f"two workers, {kind}, against one", two, one)


@row
def help_text():
    command = [Path(sys.executable).with_name("rlsim"), "--help"]
    times = race(
        lambda: subprocess.run(command, check=True, capture_output=True),
        lambda: in_new_process("import pandas"),
    )[:2]
    within("rlsim --help, against importing pandas", *times)


@row
def log():
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (10**6, 10**7):
            frame = pd.DataFrame(
                {
                    "episode": (rng.random(rows) < 0.1).cumsum(),
                    "state": rng.integers(1000, size=rows),
                    "reward": rng.normal(size=rows).round(3),
                }
            )
            for suffix, read in (("csv", pd.read_csv), ("parquet", pd.read_parquet)):
                path = rlsim.write_table(frame, Path(folder, f"{rows}.{suffix}"))
                ours, theirs, result, means = race(
                    lambda path=path: framed(rlsim.source("log", path=path), "mc"),
                    functools.partial(peers.pandas_means, read, path),
                    4,
                )
                assert_allclose(result.values["value"], means, atol=1e-9)
                peak = peak_megabytes(
                    f"import rlsim; rlsim.run(rlsim.source('log', path='{path}'), 'mc')"
                )
                within(
                    f"{rows:,} rows of {suffix} (peak {peak:.0f} MB), against pandas",
                    ours,
                    theirs,
                )


if __name__ == "__main__":
    for name in sys.argv[1:] or ROWS:
        ROWS[name]()
