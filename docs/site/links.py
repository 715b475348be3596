"""Links code such as `rlsim.run` and `rlsim list td0` to its entry, and pictures to their files."""

import re

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

NAME = re.compile(r"(?:help\()?(@?rlsim|result|Result)\.([\w.]+)(\(.*\)|\))?")
PLUGIN = re.compile(r"rlsim list ([a-z][\w-]*)")


def link_code(app: Sphinx, page: nodes.document) -> None:
    for code in list(page.findall(nodes.literal)):
        if isinstance(code.parent, nodes.reference | nodes.title | addnodes.pending_xref):
            continue
        if name := NAME.fullmatch(code.astext()):
            owner = "rlsim" if "rlsim" in name[1] else "rlsim.Result"
            target = {"refdomain": "py", "reftype": "obj", "reftarget": f"{owner}.{name[2]}"}
        elif plugin := PLUGIN.fullmatch(code.astext()):
            target = {"refdomain": "std", "reftype": "keyword", "reftarget": f"list-{plugin[1]}"}
        else:
            continue
        code.replace_self(addnodes.pending_xref("", code.deepcopy(), **target))


def link_pictures(app: Sphinx, page: nodes.document) -> None:
    """Sphinx links a picture that has a width, so that a small screen can open it in full."""
    for picture in page.findall(nodes.image):
        picture["width"] = "100%"


def setup(app: Sphinx) -> dict[str, bool]:
    app.connect("doctree-read", link_code)
    app.connect("doctree-read", link_pictures)
    return {"parallel_read_safe": True}
