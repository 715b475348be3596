import sys
from pathlib import Path

import pytest

import rlsim
from rlsim.specs import user_files
from tests.helpers import refused

LEARNER = """
import rlsim
{top}

{mark}
class Mine(rlsim.Learner):
    @rlsim.hookimpl
    def on_transition(self, transition):
        {inside}
        self.values[transition.state] = {value}
"""


@pytest.fixture(autouse=True)
def _forget_neighbours():
    yield
    for name in [key for key in sys.modules if key.startswith("beside")]:
        del sys.modules[name]
    user_files._finder.neighbours.clear()


def write(folder, number, top="import beside", inside="", value="beside.paid()", mark=""):
    Path(folder, "beside_package").mkdir(parents=True, exist_ok=True)
    Path(folder, "mine.py").write_text(LEARNER.format(**locals()))
    Path(folder, "beside.py").write_text(
        "from beside_package.numbers import PAID\ndef paid():\n    return PAID"
    )
    Path(folder, "beside_package/numbers.py").write_text(f"PAID = {number}")
    return f"{folder}/mine.py:Mine"


def learned(learners, workers=1):
    source = rlsim.source("random-walk", states=1)
    values = rlsim.run(source, learners, episodes=1, runs=4, workers=workers).values
    return values.groupby("learner")["value"].mean().tolist()


@pytest.mark.parametrize("mark", ["", "@rlsim.compiled"])
def test_modules_beside_the_file_are_imported_and_their_edits_seen(mark):
    assert learned(write("far/away", 1, mark=mark)) == [1]
    assert learned(write("far/away", 2, mark=mark)) == [2]


@pytest.mark.slow
def test_two_folders_each_have_their_own_in_workers_too(caplog):
    assert learned([write("a", 1), write("b", 2)], workers=2) == [1, 2]
    assert "playing in this process" not in caplog.text


def test_an_import_inside_a_function():
    late = {"top": "", "inside": "import beside"}
    assert learned(write("a", 1, **late)) == [1]
    assert learned(write("b", 2, **late)) == [2]
    with refused("Mine imports beside.* inside a function"):
        learned(["a/mine.py:Mine", "b/mine.py:Mine"])


def test_a_file_shadows_no_library():
    name = write("a", 1, top="import colorsys, numpy", value="numpy.ceil(colorsys.ONE_THIRD)")
    for library in ("colorsys", "numpy"):
        Path(f"a/{library}.py").write_text("raise SystemExit")
    assert learned(name) == [1]


@pytest.mark.slow
def test_what_the_script_has_imported_is_shared_or_kept_apart(monkeypatch):
    names = write("a", 1), write("b", 2)
    monkeypatch.syspath_prepend(Path("a").resolve())
    import beside

    beside.PAID = 5
    assert learned(names[0]) == [5]
    assert learned(names[::-1], workers=2) == [2, 5]
    assert sys.modules["beside"] is beside


def test_a_neighbour_does_not_take_the_place_of_the_scripts_module(monkeypatch):
    write("script", 1)
    monkeypatch.syspath_prepend(Path("script").resolve())
    assert learned(write("b", 2)) == [2]
    import beside

    assert beside.paid() == 1
    with refused("your script has a beside"):
        learned(write("b", 2, top="", inside="import beside"))
