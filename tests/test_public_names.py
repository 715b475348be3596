import ast
import importlib.metadata
import re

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


def test_every_public_name_exists():
    assert all(getattr(rlsim, name) is not None for name in rlsim.__all__)


def test_the_version_is_the_installed_one():
    assert rlsim.__version__ == importlib.metadata.version("rlsim")


def test_nothing_installed_points_to_a_file_of_the_manual():
    installed = [*(ROOT / "rlsim").rglob("*.*"), *(ROOT / "plugins").rglob("*.*")]
    texts = {p: p.read_text("utf-8") for p in installed if p.suffix in (".py", ".txt", ".toml")}
    assert len(texts) > 100
    assert not [path for path, text in texts.items() if re.search(r"docs/|README\.md", text)]
