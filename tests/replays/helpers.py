"""What the tests of replays share: examples, and ways to read a page and its data."""

import json
import re

import rlsim

LECTURE = [rlsim.learner("td0", alpha=0.5), rlsim.learner("td-lambda", alpha=0.5), "mc"]
READ = """() => [...document.querySelectorAll("section")].map((section) => {
    const text = (node, selector) => node.querySelector(selector)?.textContent;
    const all = (selector) => [...section.querySelectorAll(selector)];
    return {
        title: section.querySelector("h2").innerText.trim(),
        alarm: text(section, ".alarm"),
        values: all("[data-entry]").map((node) => [node.dataset.entry, text(node, ".now")]),
        lit: all(".lit").map((at) => [at.dataset.entry, text(at, ".was"), text(at, ".moved")]),
        changes: all("tbody tr").map((row) => [...row.cells].map((cell) => cell.textContent)),
        error: text(section, ".error"),
        here: text(section, ".here .label"),
    };
})"""


def walker(*states):
    def steps(rng):
        for state, after in zip(states, [*states[1:], None], strict=True):
            yield state, 0.0, after, after is None

    return rlsim.source("generator", function=steps)


def data_of(html):
    return json.loads(re.search(r"^const replay = (.*);$", html, re.M)[1])


def content(source, learners="td0", **options):
    return data_of(rlsim.replay(source, learners, **options).html)


def number(text):
    for shown, plain in {"−": "-", "▼": "-", "▲": "", "≈": "", "∞": "inf"}.items():
        text = text.replace(shown, plain)
    return float(text)


def scrub(page, frame):
    page.locator("#scrubber").fill(str(frame))


def place(page):
    return int(page.locator("#scrubber").input_value())
