"""Runs the code in the README and in docs/, one page at a time in a scratch folder."""

import importlib
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from rlsim.specs import registry
from tests.helpers import ROOT, run_cell

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?( append)?\n(.*?)^```$', re.MULTILINE | re.DOTALL)


def forget_plugins():
    importlib.invalidate_caches()
    for cached in (registry.entry_points, registry.packages_providing, registry._targets):
        cached.cache_clear()


@pytest.fixture
def shell(cli, monkeypatch, tmp_path):
    def run(line):
        match shlex.split(line):
            case ["rlsim", *arguments]:
                cli(*arguments)
            case ["cp", source, target]:
                shutil.copy(source, target)
            case ["pip", "install", "-e", package]:
                options = ["--no-index", "--no-build-isolation", "--target", "site"]
                subprocess.run(
                    [sys.executable, "-m", "pip", "install", *options, package], check=True
                )
                monkeypatch.syspath_prepend(tmp_path / "site")
                forget_plugins()
            case _:
                assert line.startswith("python3 -m venv"), "only .ci/run's commands are left to it"

    yield run
    forget_plugins()


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if b"```" in page.read_bytes()], ids=lambda page: page.name
)
def test_the_code_runs(page, shell):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
    blocks = BLOCK.findall(text)
    assert 2 * len(blocks) == text.count("```")
    for language, file, append, code in blocks:
        if file:
            with Path(file).open("a" if append else "w", encoding="utf-8") as written:
                written.write(code)
        elif language == "python":
            run_cell(code, names)
        elif language != "text":
            for line in code.splitlines():
                shell(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(
        r'(?:\]\(|src=")([\w./-]+)(?:#([\w-]+))?', page.read_text(encoding="utf-8")
    ):
        target = page.parent / path
        assert target.exists()
        if anchor:
            assert re.search(
                f"^#+ {anchor.replace('-', ' ')}$", target.read_text(encoding="utf-8"), re.I | re.M
            )
