"""What `help`, editors and type checkers see of the public functions."""

import inspect
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import attrs
import pytest

import rlsim
from rlsim.specs import keywords, registry, sources
from tests.helpers import ROOT, refused

READERS = [rlsim.estimate, rlsim.estimate_return, rlsim.cross_validate, rlsim.fit_model]


def defaults_of(name):
    fields = attrs.fields(registry.find(name, rlsim.Source))
    return {field.alias: field.default for field in fields if field.init}


def test_source_has_a_signature_with_the_parameters_of_each_built_in_source():
    typed = {name: taken for names, taken in sources.built_in_signatures() for name in names}
    assert typed.keys() == {
        entry.name for entry in registry.entry_points() if registry.load(entry).kind == "source"
    }
    shown = pydoc.render_doc(rlsim.source)
    for name, taken in typed.items():
        defaults = defaults_of(name)
        assert {each.name for each in taken} == defaults.keys()
        for each in taken:
            assert each.default in (defaults[each.name], keywords.UNSAID, inspect.Parameter.empty)
            assert f"`{each.name}`" in shown


@pytest.mark.parametrize("function", READERS)
def test_help_shows_each_keyword_of_a_log(function):
    wanted = defaults_of("log").keys() - {"data", "path"}
    assert wanted <= set(re.findall(r"(\w+): ", pydoc.render_doc(function)))
    with refused("'terminatd' of .*'terminated'"):
        function("log.csv", terminatd="left")


PROGRAM = """\
import rlsim

walk = rlsim.source("random-walk", states=[5, 19], time_limit=50, label="walk")
result = rlsim.run(walk, "td0", episodes=5)
result.plot(xscale="log", ylim=(0, 1), colors={"td0": "black"})
rlsim.estimate("panel.csv", episode="customer", order=["year", "month"], ends="truncated")
rlsim.source("a-source-of-yours", anything=1)
version: str = rlsim.__version__
result.plot(xscal="log")
result.plot(xscale="logarithmic")
result.plot_values(colums="learner")
rlsim.estimate("panel.csv", epsiode="customer")
rlsim.estimate_return("panel.csv", ends="cut")
"""


@pytest.mark.slow
def test_a_type_checker_finds_just_the_misspelt_keywords():
    pytest.importorskip("mypy")
    Path("program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--no-error-summary", Path("program.py").resolve()]
    found = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert re.findall(r"program\.py:(\d+): error", found) == ["9", "10", "11", "12", "13"]
