"""What the built site holds."""

import re
import subprocess
import sys

import pytest

import rlsim
from rlsim.specs import registry
from tests.helpers import ROOT

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("site")]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    pytest.importorskip("myst_parser")
    folder = tmp_path_factory.mktemp("site")
    subprocess.run([sys.executable, "-m", "sphinx", "-q", ROOT / "docs", folder], check=True)
    pages = folder.rglob("*.html")
    return {page.relative_to(folder).as_posix(): page.read_text(encoding="utf-8") for page in pages}


def test_every_public_name_and_built_in_plugin_has_an_entry(site):
    reference = "".join(text for name, text in site.items() if name.startswith("reference/"))
    entries = set(re.findall(r'id="([\w.-]+)"', reference))
    in_prose = {"Array", "Floats", "Ints", "Mask", "hookimpl", "testing"}
    assert {f"rlsim.{name}" for name in set(rlsim.__all__) - in_prose} <= entries
    assert {f"list-{name}" for name in registry.entry_points().names} <= entries


def test_code_that_names_an_entry_links_to_it(site):
    guide = site["guides/logs.html"]
    assert 'href="../reference/estimates.html#rlsim.fit_model"' in guide
    assert 'href="../reference/sources.html#list-log"' in guide


def test_equations_are_typeset_and_nothing_comes_from_the_network(site):
    assert "<mfrac>" in site["lectures/monte-carlo.html"]
    for name, text in site.items():
        assert not re.search(r'<(script|link|img)[^>]+(src|href)="(https?:)?//', text), name
        assert not re.search(r"<m[io]>\\", text), f"{name} has a command that was not typeset"
