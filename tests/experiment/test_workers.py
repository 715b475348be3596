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

    def test_a_plugin_that_a_worker_lacks(self, client, monkeypatch, tmp_path):
        Path("only_here.py").write_text("import rlsim\nclass Mine(rlsim.Learner): pass")
        monkeypatch.syspath_prepend(tmp_path)
        with refused("a worker lacks a plugin's code .*'only_here'"):
            rlsim.run("gridworld", __import__("only_here").Mine, episodes=1, workers=client)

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
