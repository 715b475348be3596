import os
import subprocess
import sys
from pathlib import Path

import pytest

CALLER = """
import rlsim
from callee import constant

@rlsim.kernel
def doubled():
    return 2 * constant()

print(doubled())
"""


def call(value, **environment):
    Path("caller.py").exists() or Path("caller.py").write_text(CALLER)
    Path("callee.py").write_text(f"import rlsim\n@rlsim.kernel\ndef constant(): return {value}")
    done = subprocess.run(
        [sys.executable, "-B", "caller.py"],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout), "compiling" in done.stderr


def test_the_cache_spares_later_processes_and_follows_a_callee_in_another_file(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert [call(value, **cache) for value in (1, 1, 5)] == [(2, True), (2, False), (10, True)]


@pytest.mark.skipif(sys.platform != "linux", reason="blocks the Linux cache folders")
def test_kernels_work_where_nothing_is_writable(tmp_path):
    (tmp_path / "__pycache__").touch()  # a file, so that not even root can write below it
    blocked = dict.fromkeys(
        ("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(tmp_path / "__pycache__")
    )
    assert call(4, **blocked) == (8, True)
