"""Reads the manual's pages, and the examples in them."""

import re
from typing import NamedTuple

from tests.helpers import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted(page for page in (ROOT / "docs").rglob("*.md") if "_build" not in page.parts),
]

_CODE = r"(?:(?!```).*\n)*"
_EXAMPLE = re.compile(
    rf'^```(?P<language>python|sh|toml|csv)(?: title="(?P<file>.+)")?\n(?P<code>{_CODE})```\n'
    rf"(?:\n```text\n(?P<output>{_CODE})```\n)?"
    r"(?P<pictures>(?:\n!\[.*\]\(.+\)\n)*)",
    re.MULTILINE,
)


class Example(NamedTuple):
    """A block of code, with the output and the pictures that stand directly beneath it."""

    language: str
    file: str | None
    code: str
    output: str | None
    output_span: tuple[int, int]
    pictures: list[str]


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def examples_in(text):
    return [
        Example(
            *found.group("language", "file", "code", "output"),
            found.span("output"),
            re.findall(r"\]\((.+)\)$", found["pictures"], re.MULTILINE),
        )
        for found in _EXAMPLE.finditer(text)
    ]


def tidied(output):
    return "".join(f"{line.rstrip()}\n" for line in output.strip("\n").splitlines())


def shows(shown, printed):
    """Whether a page shows what was printed. A line of `...` stands for some lines."""
    lines = [
        r"(?:.*\n)+" if line.strip() == "..." else re.escape(line) + "\n"
        for line in shown.splitlines()
    ]
    return re.fullmatch("".join(lines), printed) is not None
