import sys

import psutil
import pytest

import rlsim
from rlsim.core import memory
from tests.helpers import refused

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these limits are Linux's")

VERSION_2 = {
    "membership": "0::/batch/job\n",
    "batch/job/memory.max": "max\n",
    "batch/memory.max": "9000000\n",
    "batch/memory.current": "5000000\n",
    "batch/memory.stat": "anon 2000000\nactive_file 1000000\ninactive_file 2000000\n",
}
VERSION_1_IN_A_CONTAINER = {
    "membership": "5:cpu,cpuacct:/docker/1\n4:memory:/docker/1\n0::/\n",
    "memory/memory.limit_in_bytes": "9000000\n",
    "memory/memory.usage_in_bytes": "5000000\n",
    "memory/memory.stat": "total_inactive_file 3000000\n",
}


@pytest.mark.parametrize("files", [VERSION_2, VERSION_1_IN_A_CONTAINER])
def test_a_cgroups_limit_counts_and_its_file_cache_does_not(files, tmp_path, monkeypatch):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(memory, "_CGROUPS", tmp_path)
    assert memory.available() == 9_000_000 - (5_000_000 - 3_000_000)
    with refused("raise every"):
        rlsim.run("random-walk", "td0", episodes=1000, runs=900)
    assert len(rlsim.run("random-walk", "td0", episodes=1000, runs=900, every=1000).metrics) == 900


@pytest.mark.parametrize(("name", "taken"), [("RLIMIT_DATA", "data"), ("RLIMIT_AS", "vms")])
def test_ulimit_counts(name, taken):
    process, kind, room = psutil.Process(), getattr(psutil, name), 2 * 10**8
    limits = process.rlimit(kind)
    process.rlimit(kind, (getattr(process.memory_info(), taken) + room, limits[1]))
    try:
        assert 0.5 * room < memory.available() <= 1.1 * room
    finally:
        process.rlimit(kind, limits)
