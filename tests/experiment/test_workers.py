import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import distributed
import psutil
import pytest

import rlsim
from rlsim.experiment import workers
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

if __name__ == "__main__":
    _, workers, out = sys.argv
    rlsim.run("gridworld", [Stalls, "mc"], episodes=5, runs=8, workers=int(workers), out=out)
"""

MODULE = """
import enum, functools, os, threading, time
import numpy as np, rlsim

REWARD = 1
CALLS = []
SHARED = np.random.default_rng()
if "LOCK" in '''PAID''':
    LOCK = threading.Lock()

def itself():
    import mymodule
    return mymodule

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
READINGS = ["REWARD", "itself().REWARD", "self.lazily"]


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


def test_processes_change_no_bit():
    identical(experiment(workers=2), experiment(workers=1))
    assert os.getpid() not in set(
        rlsim.run("gridworld", MyTD, episodes=1, runs=4, workers=2, recorders=Where).metrics[
            "process"
        ]
    )


def test_compiled_work_shares_threads_and_changes_no_bit():
    keywords = {"steps": 20_000, "every": 10_000, "runs": 6, "recorders": Where}
    identical(*(rlsim.run("garnet", ["mc", "td-lambda"], workers=n, **keywords) for n in (1, 2)))


def test_by_default_work_moves_to_a_pool_only_where_it_pays(monkeypatch):
    def processes():
        return set(
            rlsim.run("gridworld", MyTD, episodes=2, runs=4, recorders=Where).metrics["process"]
        )

    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "working_clock", lambda: 0.0)
    assert processes() == {os.getpid()}
    monkeypatch.setattr(workers, "working_clock", iter(range(0, 10**6, 10)).__next__)
    assert os.getpid() in processes()
    assert len(processes()) > 1
    identical(experiment(), experiment(workers=1))


def test_a_workers_exception_says_where():
    class Fails(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_end(self, run):
            return 1 / (run.index - 2) and None

    with pytest.raises(ZeroDivisionError, match="in the plugin Fails, run 2"):
        rlsim.run("gridworld", Fails, episodes=1, runs=4, workers=2)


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
    monkeypatch.setattr(workers.loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(workers, "working_clock", iter(range(0, 10**6, 10)).__next__)


def learned_from(module, **keywords):
    source = rlsim.source("random-walk", states=1)
    return rlsim.run(source, module.Mine, episodes=2, runs=6, **keywords).values


def test_default_workers_have_the_scripts_values_folder_and_variables(
    mymodule, hurried, monkeypatch
):
    module = mymodule("REWARD + float(os.environ['MORE']) + np.loadtxt('most')")
    module.REWARD = 5
    Path("mymodule.py").write_text("edited since, and no longer Python")
    for number in (1, 2):
        Path(str(number)).mkdir()
        monkeypatch.chdir(str(number))
        monkeypatch.setenv("MORE", str(10 * number))
        Path("most").write_text(str(100 * number))
        values = learned_from(module, recorders=module.Clock, out="out")
        assert values["value"].tolist() == [5 + 110 * number] * 6
        assert rlsim.load("out").metrics["process"].nunique() > 1


def test_workers_import_a_module_that_cannot_be_sent_if_it_is_unchanged(mymodule, caplog):
    module = mymodule("(REWARD if self.index == 4 else 0) + LOCK.locked()")
    for module.REWARD, here in ((1, False), (5, True)):
        values = learned_from(module, workers=2, recorders=Where, out=f"out{here}")
        assert values["value"].tolist() == [0, 0, 0, 0, module.REWARD, 0]
        assert (os.getpid() in set(rlsim.load(f"out{here}").metrics["process"])) == here
        assert ("playing in this process" in caplog.text) == here


def test_a_worker_that_dies_gives_way_to_this_process(mymodule, hurried):
    module = mymodule(f"5 if os.getpid() == {os.getpid()} or self.index < 3 else os._exit(1)")
    assert learned_from(module)["value"].tolist() == [5] * 6


@pytest.mark.parametrize("given", [None, 2])
def test_a_daemonic_process_plays_its_own_runs(mymodule, hurried, monkeypatch, given):
    monkeypatch.setattr(multiprocessing.current_process(), "daemon", True)
    assert learned_from(mymodule(), workers=given)["value"].tolist() == [1] * 6


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def saved_runs(folder):
    try:
        return rlsim.load(folder).metrics["run"].unique().tolist()
    except rlsim.InputError:
        return []


@pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals")
@pytest.mark.parametrize(("stop", "n_workers"), [("SIGKILL", 2), ("SIGINT", 2), ("SIGINT", 1)])
def test_a_stopped_experiment_resumes_to_the_same_bits(stop, n_workers):
    Path("script.py").write_text(SCRIPT)
    Path("stall").touch()
    process = psutil.Popen(
        [sys.executable, "script.py", str(n_workers), "stopped"],
        stderr=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        wait_for(lambda: len(saved_runs("stopped")) == 3)
        process.send_signal(getattr(signal, stop))
        children = process.children(recursive=True) if stop == "SIGKILL" else []
        process.wait(60)
        for child in children:
            child.kill()
    finally:
        Path("stall").unlink()
    assert saved_runs("stopped") == [0, 1, 2]
    for out in ("stopped", "whole"):
        subprocess.run([sys.executable, "script.py", "1", out], check=True)
    identical(rlsim.load("stopped"), rlsim.load("whole"))


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dask")
    with (
        distributed.LocalCluster(
            host="127.0.0.1",
            n_workers=2,
            threads_per_worker=1,
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_dashboard_address=None,
            local_directory=str(folder),
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.xdist_group("dask")
class TestCluster:
    def test_it_changes_no_bit(self, client):
        identical(experiment(workers=client), experiment(workers=1))

    def test_the_command_line(self, client, cli):
        cli("run", "mc-vs-td", "--runs", 4, "--scheduler", client.scheduler.address, "--out", "far")
        cli("run", "mc-vs-td", "--runs", 4, "--out", "near")
        identical(rlsim.load("far"), rlsim.load("near"))

    @pytest.mark.parametrize("paid", READINGS)
    def test_workers_see_a_module_as_the_script_left_it(self, client, mymodule, paid):
        module = mymodule(paid)
        for module.REWARD in (5, 7):
            assert learned_from(module, workers=client)["value"].tolist() == [module.REWARD] * 6

    def test_a_change_that_the_trial_does_not_show(self, client, mymodule):
        module = mymodule("(REWARD if self.index == 4 else 0)")
        module.REWARD = 5
        assert learned_from(module, workers=client)["value"].tolist() == [0, 0, 0, 0, 5, 0]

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

    @pytest.mark.parametrize("noise", ["np.random.random()", "np.random.default_rng().random()"])
    def test_plugins_that_never_repeat_are_shared_out(self, client, mymodule, noise):
        module = mymodule(f"REWARD + {noise}")
        module.REWARD = 5
        values = learned_from(module, workers=client, recorders=module.Clock)["value"]
        assert values.between(5, 6).all()
        assert values.nunique() == 6

    @pytest.mark.parametrize(
        ("paid", "reason"),
        [
            ("float(os.environ.get('PAID', 1))", "a worker gets another 'rmse'"),
            ("float(os.environ['PAID'])", "a worker fails .*KeyError"),
            ("float(os.environ.get('PAID', 1)) + np.random.default_rng().random()", "other code"),
            ("5 + SHARED.random()", "share a random generator"),
            ("CALLS.append(0) or 5 + len(CALLS) / 100", "other state that changes"),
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
