"""Sends Ctrl-C at random moments of short saved runs, and fails if one hangs or spoils a folder.

python tests/benchmarks/interrupts.py [COUNT] [MODE ...]
"""

import faulthandler
import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import rlsim

PATIENCE = 60


class Plain(rlsim.Learner):
    @rlsim.hookimpl
    def on_transition(self, transition):
        self.values[transition.state] += transition.reward


MODES = {
    "saving": ("random-walk", ["td0", "mc"], {"steps": 50, "runs": 10, "workers": 1}),
    "threads": (
        "random-walk",
        ["td0", "mc"],
        {"steps": 20_000, "every": 5000, "runs": 12, "workers": 2},
    ),
    "control": ("cliff", "sarsa", {"steps": 2000, "runs": 5, "workers": 1}),
    "processes": ("random-walk", Plain, {"steps": 2000, "runs": 12, "workers": 2}),
}


def interrupted(play, after):
    """Whether it was stopped. A timer sends the signal."""
    try:
        signal.setitimer(signal.ITIMER_REAL, after)
        play()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        return True
    return False


def stops_in(mode, count, root):
    source, learners, keywords = MODES[mode]
    out, rng, stopped = Path(root, mode), random.Random(0), 0

    def play(**changes):
        return rlsim.run(source, learners, **keywords | {"out": out} | changes)

    expected, started = play(out=None).metrics, time.perf_counter()
    play()
    seconds = time.perf_counter() - started
    while stopped < count:
        faulthandler.dump_traceback_later(PATIENCE, exit=True)
        shutil.rmtree(out)
        if rng.random() < 0.5:  # so that reading and checking a folder are stopped too
            play(runs=2, workers=1)
        stopped += interrupted(play, rng.uniform(1e-5, 1.2 * seconds))
        assert play(workers=1).metrics.equals(expected)
    faulthandler.cancel_dump_traceback_later()
    return stopped


def main(count="1000", *modes):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGINT))
    with tempfile.TemporaryDirectory() as root:
        for mode in modes or MODES:
            print(f"{mode}: {stops_in(mode, int(count), root)} stops, and no hang", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
