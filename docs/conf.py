"""Builds the manual into a site: `sphinx-build docs docs/_build`."""

import sys
from pathlib import Path

import rlsim

sys.path.insert(0, str(Path(__file__).parent / "site"))

project = "rlsim"
release = rlsim.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx_click",
    "sphinx_copybutton",
    "contents",
    "docstrings",
    "equations",
    "links",
    "plugin_pages",
]
exclude_patterns = ["_build"]

myst_enable_extensions = ["dollarmath", "html_image"]
myst_heading_anchors = 3
smartquotes = False  # it would turn --flags into dashes

default_role = "literal"  # docstrings mark code with single backticks
autodoc_default_options = {"member-order": "bysource"}
autodoc_typehints = "none"  # most are `Any`, and the text says what each may be
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"rlsim {release}"
html_static_path = ["site/static"]
html_css_files = ["manual.css"]
html_math_renderer = "mathml"
html_show_copyright = False
copybutton_selector = "div:not(.highlight-text) > div.highlight pre"
