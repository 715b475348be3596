"""How many runs go to a task."""

import collections
from types import SimpleNamespace

import pytest

from rlsim.storage.parts import PIECE_BYTES
from rlsim.workers.pace import Pace


def tasks(n_runs, workers, *, set_up, seconds, size):
    pace, sizes = Pace(lambda source: size), []
    tables = SimpleNamespace(n_bytes=size)
    pace.note(SimpleNamespace(jobs=[(0, 0)], parts=tables, seconds=set_up + seconds, set_up=set_up))
    waiting = collections.deque((0, run) for run in range(n_runs))
    while waiting:
        sizes.append(len(pace.take(waiting, workers, len(sizes))))
    return sizes


def test_quick_runs_come_a_piece_at_a_time():
    assert max(tasks(1000, 2, set_up=0, seconds=1e-6, size=PIECE_BYTES // 10)) == 10


@pytest.mark.parametrize("workers", [2, 3, 8])
def test_workers_share_the_runs_of_a_costly_set_up_evenly_and_within_memory(workers):
    sizes = tasks(500, workers, set_up=100, seconds=1, size=PIECE_BYTES)
    assert len(sizes) % workers == 0
    assert 16 <= max(sizes) - 1 <= min(sizes) <= max(sizes) <= 32
