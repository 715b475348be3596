import ctypes
import importlib
import os
import subprocess
import sys
import types
from pathlib import Path

import numba
import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim.compiler import cache, program

HEAD = "import enum, collections, numba, numpy as np, rlsim\nfrom numba.extending import *\n"
KERNEL = "@rlsim.kernel\ndef read(): return "

# What `settings.py` holds, with {} for a number, and a `read` that returns that number.
READS = {
    "imported": ("A = {}", f"from settings import A\n{KERNEL}A"),
    "attribute": ("A = {}", f"import settings\n{KERNEL}settings.A"),
    "alias": ("A = {}", "import settings\n@rlsim.kernel\ndef read(): s = settings; return s.A"),
    "array": ("A = np.zeros(5000); A[2500] = {}", f"from settings import A\n{KERNEL}A[2500]"),
    "tuple": ("A = (0, ({}, 2))", f"from settings import A\n{KERNEL}A[1][0]"),
    "named": ("A = collections.namedtuple('A', 'a')({})", f"from settings import A\n{KERNEL}A.a"),
    "enum": ("class A(enum.Enum): B = {}", f"from settings import A\n{KERNEL}A.B.value"),
    "later": ("A = {}", f"{KERNEL}A\nfrom settings import A"),
    "default": ("A = {}", "from settings import A\n@rlsim.kernel\ndef read(a=A): return a"),
    "closure": (
        "A = {}",
        "import settings\nread = (lambda a: rlsim.kernel(lambda: a))(settings.A)",
    ),
    "nested": ("A = {}", f"from settings import A\n{KERNEL}(lambda: A)()"),
    "kernel": ("@rlsim.kernel\ndef f(): return {}", f"from settings import f\n{KERNEL}f()"),
    "njit": ("A = {}\n@numba.njit\ndef f(): return A", f"import settings\n{KERNEL}settings.f()"),
    "jitable": (
        "A = {}\n@register_jitable\ndef f(): return A",
        f"from settings import f\n{KERNEL}f()",
    ),
    "overload": (
        "def f(): pass\n@overload(f)\ndef g(): return lambda: {}",
        f"from settings import f\n{KERNEL}f()",
    ),
    "recursive": (
        "@numba.njit\ndef f(n): return {} if n == 0 else f(n - 1)",
        f"from settings import f\n{KERNEL}f(2)",
    ),
}


@pytest.fixture(scope="module")
def warm():
    """Loads the built-in kernels before the cache is pointed at an empty folder."""
    in_an_experiment(types.SimpleNamespace(read=lambda: 0))


@pytest.fixture
def fresh(warm, tmp_path, monkeypatch):
    """Imports a module of kernels anew, as another process would."""
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.syspath_prepend(tmp_path)

    def forget():
        for name in ("settings", "reader"):
            sys.modules.pop(name, None)

    def load(settings, reader):
        forget()
        Path("settings.py").write_text(HEAD + settings)
        Path("reader.py").write_text(HEAD + reader)
        importlib.invalidate_caches()
        return importlib.import_module("reader")

    yield load
    forget()


def called(module):
    return module.read(), bool(module.read.stats.cache_hits)


@pytest.mark.parametrize("kind", READS)
def test_the_cache_follows_what_a_kernel_reads(fresh, kind):
    settings, reader = READS[kind]
    outcomes = [called(fresh(settings.format(value), reader)) for value in (1, 5, 1)]
    assert outcomes == [(1, False), (5, False), (1, kind != "alias")]


@pytest.mark.parametrize("kind", ["njit", "jitable"])
def test_a_helper_compiled_from_older_values_does_not_reach_the_cache(fresh, kind):
    settings, reader = READS[kind]
    module = fresh(settings.format(1), f"{reader}\nearlier = numba.njit(read.py_func)")
    assert module.earlier() == 1
    sys.modules["settings"].A = 5
    module.read()
    assert fresh(settings.format(5), reader).read() == 5


def in_an_experiment(module):
    class Reads(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self):
            self.values[:] = module.read()

    return rlsim.run(rlsim.source("random-walk", states=1), Reads, episodes=1).values["value"][0]


LIVE = READS | {
    "chain": (
        "A = {}\n@rlsim.kernel\ndef g(): return A\n@numba.njit\ndef f(): return g()",
        f"from settings import f\n{KERNEL}f()",
    ),
    "declared": ("A = {}\n@numba.njit('i8()')\ndef f(): return A", READS["njit"][1]),
    "cached": ("A = {}\n@numba.njit(cache=True)\ndef f(): return A", READS["njit"][1]),
    "typed": (
        "A = {}\ndef f(): pass\n@overload(f)\ndef g():\n a = A\n return lambda: a",
        READS["njit"][1],
    ),
}


@pytest.mark.parametrize(
    "kind", ["attribute", "alias", "njit", "jitable", "chain", "declared", "cached", "typed"]
)
def test_an_experiment_sees_a_value_changed_in_this_process(fresh, kind):
    settings, reader = LIVE[kind]
    module = fresh(settings.format(1), reader)
    for sys.modules["settings"].A in (1, 5, 1):
        assert in_an_experiment(module) == sys.modules["settings"].A


def test_an_unchanged_kernel_is_not_compiled_again(fresh):
    settings, reader = LIVE["chain"]
    module = fresh(settings.format(1), reader)
    assert [in_an_experiment(module) for _ in range(2)] == [1, 1]
    assert (module.read.stats.cache_misses.total(), module.read.stats.cache_hits.total()) == (1, 0)


@pytest.mark.parametrize("name", ["_reduce", "_rebuild", "_unique_ids"])
def test_without_one_of_numbas_private_names_nothing_is_cached(fresh, monkeypatch, name):
    if name == "_unique_ids":
        with monkeypatch.context() as without:
            without.delattr(numba.core.bytecode.FunctionIdentity, name)
            monkeypatch.setattr(cache, "_symbols_are_apart", cache._number_symbols_apart())
    else:
        monkeypatch.delattr(numba.core.compiler.CompileResult, name)
    assert [called(fresh("", f"{KERNEL}3")) for _ in range(2)] == [(3, False)] * 2


def test_a_kernel_that_reads_an_address_is_not_cached(fresh):
    module = fresh("", f"{KERNEL}callback()")
    module.callback = ctypes.CFUNCTYPE(ctypes.c_int)(lambda: 7)
    assert module.read() == 7
    assert not Path("cache").exists()


@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda data: data[:99], lambda data: data[:999] + data[:998:-1]]
)
def test_a_damaged_cache_is_mended(fresh, damage):
    fresh("", f"{KERNEL}3").read()
    (file,) = Path("cache/kernels").iterdir()
    file.write_bytes(damage(file.read_bytes()))
    assert [called(fresh("", f"{KERNEL}3")) for _ in range(2)] == [(3, False), (3, True)]


def test_kernels_work_where_the_cache_cannot_be_written(fresh):
    Path("cache").touch()  # a file, so that not even root can write below it
    assert called(fresh("", f"{KERNEL}4")) == (4, False)


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(not hasattr(os, "fork"), reason="forks, which is quicker than starting")
def test_like_named_kernels_from_several_processes_are_kept_apart(tmp_path):
    code = """from rlsim import kernel
import os
def times(n):
    @kernel
    def inner(k):
        return n if k < 2 else inner(k - 1) * inner(k - 2) // n  # too involved to be inlined
    return kernel(lambda k: inner(k))
kernel(lambda: 0)()  # numba sets itself up once for all
for values in ([1], [2], [1, 2]):
    if not os.fork():
        kernels = [times(n) for n in values]
        print([(each(3), len(each.stats.cache_hits)) for each in kernels], flush=True)
        os._exit(0)
    os.wait()"""
    printed = python(code, NUMBA_CACHE_DIR=str(tmp_path)).stdout.splitlines()
    assert printed == ["[(1, 0)]", "[(2, 0)]", "[(1, 1), (2, 1)]"]


EVERYTHING = """
import rlsim
online = ["td0", "n-step", "td-lambda", "true-online", "mc", "batch-td"]
whole = [*online, "lambda-return", "waiting-td", "ensemble", "variance-td"]
results = [
    rlsim.run("random-walk", [*whole, "dp"], episodes=4),
    rlsim.run("blackjack", online, episodes=9),
    rlsim.run("garnet", online, steps=60, predict="q"),
]
"""


@pytest.mark.slow
@pytest.mark.parametrize("disabled", ["0", "1"])
def test_another_process_compiles_nothing_and_agrees_with_the_jit_on_or_off(disabled):
    here = {}
    exec(EVERYTHING, here)
    save = "import pandas; pandas.to_pickle([(r.metrics, r.values) for r in results], 'frames')"
    assert "compiling" not in python(EVERYTHING + save, NUMBA_DISABLE_JIT=disabled).stderr
    for frames, result in zip(pd.read_pickle("frames"), here["results"], strict=True):
        for frame, expected in zip(frames, (result.metrics, result.values), strict=True):
            pd.testing.assert_frame_equal(frame, expected, rtol=1e-12)


PAID = 0.0


def test_a_global_float_is_not_compiled_into_a_rule(monkeypatch):
    @rlsim.compiled
    class Paid(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] = PAID

    rlsim.run("chain", Paid, steps=1)
    compiled = program.kernel_for.cache_info().misses
    for value in np.linspace(1, 2, 20).tolist():
        monkeypatch.setitem(globals(), "PAID", value)
        assert rlsim.run("chain", Paid, steps=1).values["value"][0] == value
    assert program.kernel_for.cache_info().misses == compiled


def test_the_cache_drops_what_has_gone_unused_for_longest(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_LARGEST_BYTES", 25)
    for age, name in enumerate("abc"):
        (tmp_path / name).write_bytes(bytes(10))
        os.utime(tmp_path / name, (0, 100 - age))
    cache._write(tmp_path / "new", bytes(10))
    assert sorted(file.name for file in tmp_path.iterdir()) == ["a", "new"]
