"""Measures the memory, time and disk that large studies take, each in a process of its own.

Run it by hand, on Linux: python tests/benchmarks/large_results.py [saved cluster ...]
To measure another release, give its interpreter in the variable PYTHON.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

PYTHON = os.environ.get("PYTHON", sys.executable)
STUDY = """
import contextlib, sys, time
import numpy as np, rlsim

@contextlib.contextmanager
def timed(stage):
    started = time.perf_counter()
    yield
    print(f"  {stage}: {time.perf_counter() - started:.1f} s", flush=True)

if __name__ == "__main__":
    runs, place = int(sys.argv[1]), sys.argv[2]
    out, workers = None if place == "memory" else "out", contextlib.nullcontext()
    if place == "cluster":
        from distributed import Client
        workers = Client(
            host="127.0.0.1", dashboard_address=None, n_workers=4, threads_per_worker=1
        )
    alphas = np.linspace(0.005, 0.32, 64)
    learners = [rlsim.learner("td0", alpha=alphas), rlsim.learner("mc", alpha=alphas)]
    with workers as client, timed("run"):
        result = rlsim.run(
            "random-walk", learners, steps=1000, every=1, runs=runs, out=out, workers=client
        )
    with timed("load"):
        result = rlsim.load(out) if out else result
    with timed("tune and table"):
        assert result.tuned().table().shape == (2, 1)
    if hasattr(result, "curves"):
        with timed("curves"):
            assert len(result.curves()) == 128_000
"""


def measure(name, *arguments, cache=None):
    """Prints the peak of the process and, sampled, that of it and its children together."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "study.py").write_text(STUDY)
        environment = os.environ | ({"NUMBA_CACHE_DIR": cache} if cache else {})
        output = subprocess.DEVNULL if "-m" in arguments else None
        print(name, flush=True)
        started, own, together = time.perf_counter(), 0, 0
        process = psutil.Popen([PYTHON, *arguments], cwd=folder, env=environment, stdout=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, OSError, IndexError):
                status = Path(f"/proc/{process.pid}/status").read_text()
                own = 1024 * int(status.partition("VmHWM:")[2].split()[0])
                family = [process, *process.children(recursive=True)]
                together = max(together, own, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        assert process.returncode == 0
        disk = sum(file.stat().st_size for file in Path(folder).rglob("*") if file.is_file())
        print(
            f"  in all: {time.perf_counter() - started:.1f} s; a peak of {own / 1e9:.2f} GB, or "
            f"{together / 1e9:.2f} GB with its workers; {disk / 1e9:.2f} GB on disk",
            flush=True,
        )


def saved():
    measure("128 settings × 500 runs × 1,000 checkpoints, saved", "study.py", "500", "folder")


def tenfold():
    measure("the same with 5,000 runs", "study.py", "5000", "folder")


def cluster():
    measure("500 runs on four Dask processes", "study.py", "500", "cluster")


def unsaved():
    measure("500 runs with no folder", "study.py", "500", "memory")


def collision_sweep():
    with tempfile.TemporaryDirectory() as cache:
        for turn in ("with nothing compiled", "again"):
            command = "-m", "rlsim", "run", "collision-sweep"
            measure(f"the Collision sweep, {turn}", *command, cache=cache)


if __name__ == "__main__":
    rows = {each.__name__: each for each in (saved, tenfold, cluster, unsaved, collision_sweep)}
    for row in sys.argv[1:] or rows:
        rows[row]()
