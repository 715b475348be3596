import ast

import rlsim
from tests.helpers import ROOT


def test_built_in_plugins_use_only_public_names():
    used = set()
    for path in (ROOT / "plugins").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "rlsim":
                used.add(node.attr)
            elif isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "rlsim":
                used.update(f"{node.module}.{n.name}".removeprefix("rlsim.") for n in node.names)
            elif isinstance(node, ast.Import):
                used.update(name.name for name in node.names if name.name.startswith("rlsim."))
    assert "hookimpl" in used
    assert used <= set(rlsim.__all__)


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    for name in rlsim.__all__:
        assert getattr(rlsim, name) is not None
        assert f"`{name}`" in reference or f"`{name}(" in reference, name
