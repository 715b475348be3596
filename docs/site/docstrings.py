"""Reads `Args:` sections. Napoleon's own hook takes an attribute's first clause for its type."""

from docutils import nodes
from sphinx.application import Sphinx
from sphinx.ext.napoleon import GoogleDocstring


def read_sections(
    app: Sphinx, what: str, name: str, item: object, options: object, lines: list[str]
) -> None:
    lines[:] = GoogleDocstring(lines).lines()


def mend_dashes(app: Sphinx, page: nodes.document) -> None:
    """Sphinx leaves the dash after each parameter to `smartquotes`, which is off."""
    for text in list(page.findall(nodes.Text)):
        if text == " -- ":
            text.parent.replace(text, nodes.Text(": "))


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", read_sections)
    app.connect("doctree-read", mend_dashes)
    return {"parallel_read_safe": True}
