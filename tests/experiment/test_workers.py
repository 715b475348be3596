import functools
import importlib
import multiprocessing
import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import distributed
import loky
import numpy as np
import psutil
import pytest

import rlsim
from rlsim.workers import runner
from tests.helpers import MyTD, identical, refused

SCRIPT = """
import pathlib, sys, time
import rlsim

class Stalls(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.values += self.rng.random()
        while run.index >= 3 and pathlib.Path("stall").exists():
            time.sleep(0.05)

def play(workers, out):
    return rlsim.run("gridworld", Stalls, episodes=5, runs=8, workers=workers, out=out)

if __name__ == "__main__":
    play(int(sys.argv[1]), "stopped")
"""

MODULE = """
import enum, functools, os, sys, threading, time
import numba, numpy as np, rlsim

REWARD = 1
CALLS = []
SHARED = np.random.default_rng()
if "LOCK" in '''PAID''':
    LOCK = threading.Lock()

def itself():
    import mymodule
    return mymodule

@functools.cache
def cached():
    return REWARD

@numba.njit
def jitted():
    return REWARD

def first(value):
    CALLS.append(value)
    return CALLS[0]

class Place(enum.Enum):
    HOME = 0

    def reward(self):
        return REWARD

def episode(rng):
    yield Place.HOME, Place.HOME.reward(), None, True

class Mine(rlsim.Learner):
    @functools.cached_property
    def lazily(self):
        return REWARD

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.index = run.index
        self.values[:] = PAID

class Clock(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"seconds": time.perf_counter(), "process": os.getpid()}
"""
READINGS = ["REWARD", "itself().REWARD", "__import__('my' + __name__[2:]).REWARD", "self.lazily"]


def experiment(**keywords):
    class Local(MyTD):
        @rlsim.hookimpl
        def on_episode_end(self):
            self.values += 0.01 * self.rng.normal()

    sources = rlsim.source("garnet", states=6, time_limit=9, seed=[0, 1])
    learners = [Local, "batch-td", rlsim.learner("td-lambda", alpha=[0.1, 0.2])]
    return rlsim.run(sources, learners, episodes=20, runs=9, recorders="stream", **keywords)


class Where(rlsim.Recorder):
    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"process": os.getpid()}


def test_compiled_work_shares_threads_and_changes_no_bit():
    both_under_way, threads = threading.Barrier(2, timeout=120), set()

    class Meets(rlsim.Recorder):
        @rlsim.hookimpl
        def on_run_start(self, run):
            threads.add(threading.get_ident())
            if run.index < 2:
                both_under_way.wait()

    play = functools.partial(rlsim.run, "garnet", ["mc", "td0"], steps=20_000, every=10_000, runs=6)
    shared = play(workers=2, recorders=Meets)
    assert len(threads - {threading.get_ident()}) == 2
    identical(shared, play(workers=1))


def processes(**keywords):
    result = rlsim.run("gridworld", MyTD, episodes=2, runs=4, recorders=Where, **keywords)
    return set(result.metrics["process"])


def test_by_default_quick_work_stays_in_this_process(monkeypatch):
    monkeypatch.setattr(runner.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(runner, "working_clock", lambda: 0.0)
    assert processes() == {os.getpid()}


@pytest.fixture
def mymodule(tmp_path, monkeypatch):
    """Imports a module whose learner's one value is the expression `paid`."""

    def load(paid="REWARD"):
        Path("mymodule.py").write_text(MODULE.replace("PAID", paid))
        importlib.invalidate_caches()
        return importlib.import_module("mymodule")

    monkeypatch.syspath_prepend(tmp_path)
    yield load
    sys.modules.pop("mymodule", None)


@pytest.fixture
def hurried(monkeypatch):
    """Makes every run seem slow, so that default workers start at once."""
    monkeypatch.setattr(runner.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(runner, "working_clock", iter(range(0, 10**6, 10)).__next__)


def learned_from(module, **keywords):
    source = rlsim.source("random-walk", states=1)
    return rlsim.run(source, module.Mine, episodes=2, runs=6, **keywords).values


def test_local_processes(mymodule, hurried, monkeypatch):
    """One test, since each would have to start its own processes."""
    here = os.getpid()
    module = mymodule("REWARD + float(os.environ['MORE']) + np.loadtxt(sys.argv[-1])")
    module.REWARD = 5
    Path("mymodule.py").write_text("edited since, and no longer Python")
    for number in (1, 2):
        Path(str(number)).mkdir()
        monkeypatch.chdir(str(number))
        monkeypatch.setenv("MORE", str(10 * number))
        monkeypatch.setattr(sys, "argv", ["script", f"most{number}"])
        Path(f"most{number}").write_text(str(100 * number))
        values = learned_from(module, recorders=module.Clock, out="out")
        assert values["value"].tolist() == [5 + 110 * number] * 6
        assert rlsim.load("out").metrics["process"].nunique() > 1

    assert here not in processes(workers=2)
    alone = experiment(workers=1)
    identical(experiment(workers=2), alone)
    identical(experiment(), alone)

    class Dies(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.values[:] = 5 if os.getpid() == here or run.index < 3 else os._exit(1)

    module.Mine = Dies
    assert learned_from(module)["value"].tolist() == [5] * 6


@pytest.mark.parametrize(
    ("paid", "reason", "expected"),
    [
        ("REWARD + LOCK.locked()", "cannot pickle", 5),
        ("cached()", "what cached has cached cannot be copied", 1),
        ("jitted()", "jitted may have been compiled from older values", 1),
    ],
)
def test_what_cannot_be_copied_is_played_here(mymodule, caplog, paid, reason, expected):
    module = mymodule(f"{paid} if self.index == 4 else 0")
    learned_from(module, workers=1)
    module.REWARD = 5
    assert learned_from(module, workers=2)["value"].tolist() == [0, 0, 0, 0, expected, 0]
    assert "playing in this process" in caplog.text
    assert reason in caplog.text


@pytest.mark.parametrize("given", [None, 2])
def test_a_daemonic_process_plays_its_own_runs(mymodule, hurried, monkeypatch, given):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert learned_from(mymodule(), workers=given)["value"].tolist() == [1] * 6


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.slow
def test_the_users_own_loky_executor_is_left_alone():
    executor = loky.get_reusable_executor(1)
    try:
        identical(experiment(workers=2), experiment(workers=1))
        assert executor.submit(abs, -3).result() == 3
    finally:
        executor.shutdown()


def saved_runs(folder):
    try:
        return rlsim.load(folder).metrics["run"].unique().tolist()
    except rlsim.InputError:
        return []


@pytest.mark.slow
@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
@pytest.mark.parametrize(("stop", "n_workers"), [("SIGKILL", 1), ("SIGKILL", 2), ("SIGINT", 2)])
def test_a_stopped_experiment_resumes_to_the_same_bits(stop, n_workers):
    Path("script.py").write_text(SCRIPT)
    Path("stall").touch()
    process = psutil.Popen(
        [sys.executable, "script.py", str(n_workers)],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: len(saved_runs("stopped")) == 3)
        children = process.children(recursive=True)
        process.send_signal(getattr(signal, stop))
        process.wait(60)
        wait_for(lambda: all(map(has_ended, children)))
    finally:
        Path("stall").unlink()
    assert saved_runs("stopped") == [0, 1, 2]
    play = runpy.run_path("script.py")["play"]
    identical(play(1, "stopped"), play(1, "whole"))


def local_cluster(folder, **more):
    return distributed.LocalCluster(
        host="127.0.0.1",
        n_workers=2,
        threads_per_worker=1,
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        worker_dashboard_address=None,
        local_directory=str(folder),
        **more,
    )


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    with (
        local_cluster(tmp_path_factory.mktemp("dask")) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.slow
@pytest.mark.parametrize("closing", ["cluster", "client"])
def test_a_cluster_that_closes_is_named(closing, tmp_path):
    class Slow(MyTD):
        @rlsim.hookimpl
        def on_run_end(self):
            time.sleep(0.1)

    with (
        local_cluster(tmp_path, processes=False, protocol="tcp") as cluster,
        distributed.Client(cluster.scheduler_address, set_as_default=False) as client,
    ):
        closer = threading.Timer(1, {"cluster": cluster, "client": client}[closing].close)
        closer.start()
        for _ in ("during the run", "before it"):
            with refused("the Dask cluster or its client has closed"):
                rlsim.run("gridworld", Slow, episodes=1, runs=10_000, workers=client)
        closer.join()


@pytest.mark.slow
@pytest.mark.xdist_group("dask")
class TestCluster:
    def test_it_changes_no_bit(self, client):
        identical(experiment(workers=client), experiment(workers=1))

    def test_a_workers_exception_says_where(self, client):
        class Fails(rlsim.Learner):
            @rlsim.hookimpl
            def on_run_end(self, run):
                return 1 / (run.index - 2) and None

        with pytest.raises(ZeroDivisionError, match="in the plugin Fails, run 2"):
            rlsim.run("gridworld", Fails, episodes=1, runs=4, workers=client)

    def test_the_command_line(self, client, cli):
        cli("run", "mc-vs-td", "--runs", 4, "--scheduler", client.scheduler.address, "--out", "far")
        cli("run", "mc-vs-td", "--runs", 4, "--out", "near")
        identical(rlsim.load("far"), rlsim.load("near"))

    def test_workers_see_a_module_as_the_script_left_it(self, client, mymodule):
        module = mymodule("REWARD + itself().REWARD - self.lazily")
        for module.REWARD in (5, 7):
            assert learned_from(module, workers=client)["value"].tolist() == [module.REWARD] * 6

    @pytest.mark.parametrize("paid", [*READINGS, "cached()", "jitted()"])
    def test_a_change_that_the_trial_does_not_show(self, client, mymodule, paid):
        module = mymodule(f"{paid} if self.index == 4 else 0")
        for module.REWARD in (5, 7):
            values = learned_from(module, workers=client)["value"]
            assert values.tolist() == [0, 0, 0, 0, module.REWARD, 0]

    def test_an_attribute_set_on_an_instance_arrives(self, client):
        class Scaled(MyTD):
            __slots__ = ()
            scale = 1

            @rlsim.hookimpl
            def on_checkpoint(self):
                return {"used": self.scale}

        learner = Scaled()
        learner.scale = 5
        result = rlsim.run("gridworld", learner, episodes=1, runs=3, workers=client)
        assert result.metrics["used"].tolist() == [5] * 3

    def test_a_module_and_its_functions_share_their_globals(self, client, mymodule):
        module = mymodule("setattr(itself(), 'REWARD', self.index) or REWARD")
        assert learned_from(module, workers=client)["value"].tolist() == [0, 1, 2, 3, 4, 5]

    def test_labels_come_back_as_the_callers_own_class(self, client, mymodule):
        module = mymodule()
        source = rlsim.source("generator", function=module.episode)
        for module.REWARD in (5, 7):
            values = rlsim.run(source, "mc", episodes=1, runs=3, workers=client).values
            assert values["value"].tolist() == [module.REWARD] * 3
            assert values["state"].tolist() == [module.Place.HOME] * 3

    def test_a_refused_trial_leaves_the_scripts_own_seed_alone(self, client, mymodule):
        np.random.seed(3)  # noqa: NPY002
        with refused(r"never repeats .*self\.rng"):
            learned_from(mymodule("np.random.random()"), workers=client)
        assert np.random.random() == np.random.RandomState(3).random()  # noqa: NPY002

    @pytest.mark.parametrize(
        ("paid", "reason"),
        [
            ("float(os.environ.get('PAID', 1))", "a worker gets another 'rmse'"),
            ("float(os.environ['PAID'])", "a worker fails .*KeyError"),
            ("5 + np.random.default_rng().random()", "never repeats"),
            ("5 + SHARED.random()", "never repeats"),
            ("CALLS.append(0) or 5 + len(CALLS) / 100", "never repeats"),
            ("5 + first(self.index) / 100", "a worker gets another"),
            ("REWARD + LOCK.locked()", "cannot be sent"),
        ],
    )
    def test_workers_that_compute_otherwise_are_refused(
        self, client, mymodule, monkeypatch, paid, reason
    ):
        monkeypatch.setenv("PAID", "5")
        module = mymodule(paid)
        module.REWARD = 5
        with refused(f"{reason}.* use workers=1"):
            learned_from(module, workers=client, out="out")
        assert learned_from(module, workers=1, out="out")["value"].astype(int).tolist() == [5] * 6

    def test_a_killed_worker_loses_nothing(self, client, tmp_path):
        fuse = tmp_path / "fuse"

        class Dies(MyTD):
            @rlsim.hookimpl
            def on_run_end(self, run):
                if run.index == 5 and fuse.exists():
                    fuse.unlink()
                    psutil.Process().kill()

        fuse.touch()
        survived = rlsim.run("gridworld", Dies, episodes=3, runs=12, workers=client, out="out")
        assert not fuse.exists()
        identical(survived, rlsim.run("gridworld", Dies, episodes=3, runs=12, workers=1))
