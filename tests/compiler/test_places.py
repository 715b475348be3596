"""A compiled class works wherever it is defined, and is never out of date."""

import ast
import linecache
import os
import subprocess
import sys
from pathlib import Path

import pytest

import rlsim
from tests.compiler import rules
from tests.compiler.snippets import IMPORTED, defined
from tests.helpers import ROOT, close, identical, refused, run_cell, table

ADDS = """
import numpy as np
import rlsim

STEP, TABLE, CONFIG = 1.0, np.ones(2), {"gain": 1}

def helper(scale=1.0):
    return np.abs(STEP * scale)

@rlsim.compiled
class Adds(rlsim.Learner):
    factor = 1

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.values[1] += helper() * TABLE[0] * CONFIG["gain"] * self.factor
"""


def total(learner, **keywords):
    return table("random-walk", learner, steps=10, **keywords)[0]


def test_every_edit_is_followed():
    names = defined(ADDS)
    edits = {
        "STEP = 2.0": 20,
        "TABLE[0] = 3": 60,
        "TABLE = np.array([2])": 40,
        "CONFIG['gain'] = 0.5": 20,
        "Adds.factor = 4": 80,
        "helper.__defaults__ = (0.25,)": 20,
        "def helper():\n    return 7": 280,
        "def other():\n    return 1\nhelper.__code__ = other.__code__": 40,
    }
    assert total(names["Adds"]) == 10
    for edit, expected in edits.items():
        run_cell(edit, names)
        assert total(names["Adds"]) == expected, edit


def test_a_global_that_a_recorder_changes_during_the_run_is_followed():
    names = defined(ADDS)

    class Doubles(rlsim.Recorder):
        @rlsim.hookimpl
        def on_checkpoint(self):
            names["STEP"] *= 2

    assert total(names["Adds"], every=5, recorders=Doubles) == 5 + 10


@pytest.mark.parametrize(
    ("made", "part"),
    [("[1.0]", "[0]"), ("([1.0],)", "[0][0]"), ("{'a': 1.0}", "['a']"), ("Box()", ".gain")],
)
@pytest.mark.parametrize("holder", ["SHARED", "self.shared"])
def test_so_is_a_part_of_a_shared_object(made, part, holder):
    names = defined(f"""
        class Box:
            def __init__(self):
                self.gain = 1.0
        SHARED = {made}
        @rlsim.compiled
        class Adds(rlsim.Learner):
            @rlsim.hookimpl
            def on_run_start(self):
                self.shared = SHARED
            @rlsim.hookimpl
            def on_transition(self):
                self.values[1] += {holder}{part}
        class Doubles(rlsim.Recorder):
            @rlsim.hookimpl
            def on_checkpoint(self):
                SHARED{part} *= 2
    """)
    assert total(names["Adds"], every=5, recorders=names["Doubles"]) == 5 + 10


def test_a_cell_that_is_compiled_a_statement_at_a_time():
    linecache.cache["<in 1>"] = len(ADDS), None, ADDS.splitlines(keepends=True), "<in 1>"
    names = {"__name__": "cell"}
    for statement in ast.parse(ADDS).body:
        exec(compile(ast.Module([statement], []), "<in 1>", "exec"), names)
    assert total(names["Adds"]) == 10


def test_a_class_keeps_its_meaning_when_its_file_is_edited():
    Path("adds.py").write_text(ADDS)
    before = rlsim.learner("adds.py:Adds")
    Path("adds.py").write_text(ADDS.replace("+=", "-="))
    assert (total(before), total("adds.py:Adds")) == (10, -10)


def test_text_that_is_missing_or_differs_is_refused():
    Path("other.py").write_text(ADDS.replace("+=", "-="))
    for file in ("<stdin>", str(Path("other.py").resolve())):
        names = dict(IMPORTED)
        exec(compile(ADDS.replace("+=", "*="), file, "exec"), names)
        with refused("its source text is not at hand, or has changed"):
            total(names["Adds"])


@pytest.mark.slow
def test_a_worker_compiles_a_notebooks_class(caplog):
    adds = defined(ADDS + "\n    @rlsim.hookimpl\n    def on_checkpoint(self):\n        pass")[
        "Adds"
    ]
    keywords = {"steps": 10, "runs": 6}
    shared = rlsim.run("random-walk", adds, workers=2, **keywords)
    identical(shared, rlsim.run("random-walk", adds, workers=1, compiled=False, **keywords))
    assert "playing in this process" not in caplog.text


SCRIPT = """
from numba.core import event
import rlsim
from tests.compiler.rules import Traces

with event.install_recorder("numba:compile") as compiled:
    result = rlsim.run("garnet", rlsim.learner(Traces, alpha=[i / 99 for i in range(20)]), steps=50)
print(len(compiled.buffer), result.values["value"].sum())
"""


@pytest.mark.slow
def test_a_processor_without_wide_vectors_agrees_and_a_second_process_compiles_nothing(tmp_path):
    plain = {
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CPU_FEATURES": "",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    outputs = [
        subprocess.run(
            [sys.executable, "-c", SCRIPT],
            env=os.environ | plain | {"PYTHONHASHSEED": str(seed)},
            cwd=ROOT,
            capture_output=True,
            check=True,
        ).stdout.split()
        for seed in (1, 2)
    ]
    sweep = rlsim.learner(rules.Traces, alpha=[i / 99 for i in range(20)])
    assert int(outputs[0][0]) > 0 == int(outputs[1][0])
    for _, printed in outputs:
        close(float(printed), table("garnet", sweep, steps=50, compiled=False).sum())


def test_a_function_that_a_reloader_has_compiled_on_its_own():
    Path("adds.py").write_text(ADDS)
    names = dict(IMPORTED)
    exec(compile(ADDS, "adds.py", "exec"), names)
    edited = "def helper(scale=1.0):\n    return np.abs(STEP * scale) + 2"
    Path("adds.py").write_text(ADDS.replace("scale)\n", "scale) + 2\n"))
    exec(compile(edited, "adds.py", "exec"), names)
    assert total(names["Adds"]) == 30


def test_a_line_that_has_left_its_branch_is_another_function():
    inside = "def helper(x=1.0):\n    if STEP < 0:\n        x = 2\n        x += 1\n    return x"
    Path("moved.py").write_text(inside.replace("    x +=", "x +="))
    names = defined(ADDS)
    exec(compile(inside, "moved.py", "exec"), names)
    with refused("has changed since"):
        total(names["Adds"])


def test_an_edit_is_followed_after_the_checks():
    names = defined(ADDS)
    (worker,) = (case for case in rlsim.testing.cases(names["Adds"]) if "worker" in str(case))
    worker()
    names["STEP"] = 3.0
    assert total(names["Adds"]) == total(names["Adds"], compiled=False) == 30
