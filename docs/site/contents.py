"""Makes the sidebar from the start page's table of contents, which is plain Markdown."""

import re

from pygments.lexers import TextLexer
from sphinx.application import Sphinx

ROW = re.compile(r"^\| \*\*(.+?)\*\* \|(.+)\|$", re.MULTILINE)


def add_sidebar(app: Sphinx, page: str, source: list[str]) -> None:
    if page != app.config.root_doc:
        return
    for caption, links in ROW.findall(source[0].partition("## Contents")[2]):
        pages = "\n".join(re.findall(r"\]\((.+?)\.md\)", links))
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{pages}\n```\n"


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("source-read", add_sidebar)
    app.add_lexer("csv", TextLexer)
    return {"parallel_read_safe": True}
