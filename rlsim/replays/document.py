"""`Replay`: the page, as a file or in a notebook."""

import html
import json
import os
import string
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from rlsim.core import files
from rlsim.core.errors import InputError

_SCRIPTS = (
    *("numbers.js", "drawing.js", "charts.js", "scrolling.js", "board.js", "steps.js"),
    *("panel.js", "question.js", "address.js", "notebook.js", "player.js"),
)
_FRAME = "width: 100%; height: 44rem; max-height: 90vh; border: 1px solid #ccc; background: white"
_UNTRUSTED = "To see this replay, run its cell again or trust the notebook."


class Replay:
    """The page that `rlsim.replay` returns.

    A trusted notebook shows it. Click in the page there before you use the keys.
    """

    def __init__(self, content: Mapping[str, Any]) -> None:
        self._content = content

    @property
    def html(self) -> str:
        """The whole page, which needs no other file and no network."""
        data = json.dumps(self._content, separators=(",", ":"))
        return string.Template(_read("page.html")).substitute(
            style=_read("page.css", "board.css"),
            data=data.replace("<", "\\u003c"),  # so that no label can close the script
            script=_read(*_SCRIPTS),
        )

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> Path:
        """Write the page to an .html file, and return its path."""
        target = checked_path(path, overwrite)
        with files.atomic(target) as draft:
            draft.write_text(self.html, encoding="utf-8")
        return target

    def __repr__(self) -> str:
        labels = "; ".join(dict.fromkeys(each["label"] for each in self._content["learners"]))
        asked = "; ".join(each["label"] for each in self._content["questions"])
        return f"<Replay of {self._content['title']}: {labels}{asked and f', for {asked}'}>"

    def _repr_html_(self) -> str:
        """A frame keeps the page's style and keys apart from the notebook's.

        A notebook that is not trusted drops the frame, and shows the text within it.
        """
        page = html.escape(self.html)
        return f'<iframe title="Replay" style="{_FRAME}" srcdoc="{page}">{_UNTRUSTED}</iframe>'


def checked_path(path: str | os.PathLike[str], overwrite: bool) -> Path:
    target = Path(path)
    if target.suffix.lower() not in (".html", ".htm") or target.is_dir():
        raise InputError(f"a replay is saved as one file whose name ends in .html, not as {target}")
    if not overwrite:
        files.refuse_existing([target])
    return target


def _read(*names: str) -> str:
    folder = resources.files("rlsim.replays") / "page"
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
