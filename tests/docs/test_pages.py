"""The manual as plain Markdown. Sphinx checks the links to its generated entries."""

import re

import pytest

from rlsim.experiment import files
from rlsim.specs import registry
from tests.docs.pages import PAGES, examples_in, name_of
from tests.helpers import ROOT

TEXTS = {page: page.read_text(encoding="utf-8") for page in PAGES}
EXAMPLES = [example for text in TEXTS.values() for example in examples_in(text)]


def anchors_in(text):
    headings = re.findall(r"^#+ (.+)$", text, re.MULTILINE)
    generated = registry.entry_points().names if "```{plugins}" in text else ()
    return {
        re.sub(r"[^\w-]", "", each.lower().replace(" ", "-")) for each in [*headings, *generated]
    }


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r'(?:\]\(|src=")([\w./-]+)(?:#([\w-]+))?', TEXTS[page]):
        target = (page.parent / path).resolve()
        assert target.exists()
        assert not anchor or anchor in anchors_in(TEXTS[target])


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_block_is_an_example_or_its_output(page):
    blocks = sum(1 + (example.output is not None) for example in examples_in(TEXTS[page]))
    directives = TEXTS[page].count("```{")
    assert TEXTS[page].count("```") == 2 * (blocks + directives)


def test_every_picture_but_the_diagram_and_the_screenshot_is_drawn_by_an_example():
    drawn = {picture.rpartition("/")[2] for example in EXAMPLES for picture in example.pictures}
    kept = {path.name for path in (ROOT / "docs/figures").iterdir()}
    assert kept == drawn | {"ideas.svg", "replay.png"}


def test_every_bundled_experiment_is_shown_with_its_picture():
    shown = {example.code for example in EXAMPLES if example.pictures}
    assert {f"rlsim run {name}\n" for name in files.bundled()} <= shown
