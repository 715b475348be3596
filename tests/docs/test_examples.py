"""Runs each page's examples in a scratch folder, and compares what they print and draw."""

import contextlib
import importlib
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from rlsim.specs import registry
from tests.docs import pictures
from tests.docs.pages import PAGES, examples_in, name_of, shows, tidied
from tests.helpers import run_cell


def forget_plugins():
    importlib.invalidate_caches()
    for cached in (registry.entry_points, registry.packages_providing, registry._targets):
        cached.cache_clear()


@pytest.fixture
def shell(cli, monkeypatch, tmp_path):
    def run(line):
        status = re.search(r"# exits with (\d)", line)
        match shlex.split(line, comments=True):
            case ["rlsim", *arguments]:
                return cli(*arguments, code=int(status[1]) if status else 0)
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
                assert ".venv" in line, "only the commands that install are left to .ci/run"
        return ""

    yield run
    forget_plugins()


@pytest.fixture
def stale_parts(shell, monkeypatch):
    """Runs a page. It gives a sentence for each output or picture that the page gets wrong."""
    figures = pictures.saved_figures(monkeypatch)

    def printed_by(example, names):
        if example.file:
            Path(example.file).write_text(example.code, encoding="utf-8")
            return ""
        if example.language == "sh":
            return "".join(map(shell, example.code.splitlines()))
        assert example.language == "python", "a block of data needs the title of its file"
        with (
            contextlib.redirect_stdout(io.StringIO()) as printed,
            pd.option_context("display.max_columns", 20, "display.width", 100),
        ):
            run_cell(example.code, names)
        return printed.getvalue()

    def run(page, refresh=False):
        text, names = page.read_text(encoding="utf-8"), {"__name__": "docs"}
        faults, outputs = [], {}
        for example in examples_in(text):
            figures.clear()
            printed = tidied(printed_by(example, names))
            if example.output is None:
                if printed and not example.pictures:
                    faults.append(f"{example.code}shows nothing of its output:\n{printed}")
            elif not shows(example.output, printed):
                outputs[example.output_span] = printed
            assert len(figures) >= len(example.pictures), f"{example.code}saves too few pictures"
            for picture, figure in zip(example.pictures, figures, strict=False):
                if not pictures.is_current(page.parent / picture, figure):
                    if refresh:
                        pictures.redraw(page.parent / picture, figure)
                    else:
                        faults.append(f"{picture} is not what its example draws")
        if not refresh:
            return faults + [f"an example now prints:\n{each}" for each in outputs.values()]
        for (start, end), printed in reversed(outputs.items()):
            text = text[:start] + printed + text[end:]
        if outputs:
            page.write_text(text, encoding="utf-8")
        return faults

    return run


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    "page", [page for page in PAGES if examples_in(page.read_text(encoding="utf-8"))], ids=name_of
)
def test_a_page_shows_what_its_examples_give(page, stale_parts, request):
    for library in re.findall(r"^import (jax|torch)$", page.read_text(encoding="utf-8"), re.M):
        pytest.importorskip(library)
    faults = stale_parts(page, refresh=request.config.getoption("--refresh-docs"))
    assert not faults, "\n".join([*faults, "To renew them, run pytest with --refresh-docs."])


SAMPLE = """\
```python
import rlsim
result = rlsim.run("gridworld", rlsim.learner("td0", alpha=0.5), episodes=5)
result.plot().savefig("curve.png")
print(6 * 7)
```

```text
42
```

![a curve](shown.png)
"""


@pytest.mark.parametrize(
    ("old", "new", "fault"),
    [
        ("42\n", "41\n", "now prints:\n42"),
        ("print(6 * 7)", "print(42); print(43)", "now prints:\n42\n43"),
        ("alpha=0.5", "alpha=0.49", "shown.png is not what its example draws"),
        ("\n```text\n42\n```\n\n![a curve](shown.png)\n", "", "shows nothing of its output"),
    ],
)
def test_a_stale_page_is_found(stale_parts, tmp_path, old, new, fault):
    (page := tmp_path / "page.md").write_text(SAMPLE.replace("42\n", ""))
    stale_parts(page, refresh=True)
    assert page.read_text() == SAMPLE
    assert stale_parts(page) == []
    page.write_text(SAMPLE.replace(old, new))
    (found,) = stale_parts(page)
    assert fault in found


def test_dots_stand_for_some_lines_but_not_for_none():
    assert shows("a\n...\nd\n", "a\nb\nc\nd\n")
    assert not shows("a\n...\nd\n", "a\nd\n")
    assert not shows("a\n...\nd\n", "a\nb\ne\n")
