"""Reads `Args:` sections. Napoleon's own hook takes an attribute's first clause for its type."""

from sphinx.application import Sphinx
from sphinx.ext.napoleon import GoogleDocstring


def read_sections(
    app: Sphinx, what: str, name: str, item: object, options: object, lines: list[str]
) -> None:
    lines[:] = GoogleDocstring(lines).lines()


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", read_sections)
    return {"parallel_read_safe": True}
