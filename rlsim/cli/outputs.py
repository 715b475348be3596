"""The files that the commands write, and where. None replaces a file of the user's unasked."""

import contextlib
import itertools
import json
from pathlib import Path

import click
import pandas as pd
from matplotlib import pyplot as plt
from matplotlib.figure import Figure

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.results.export import write_table
from rlsim.results.frames import InPieces
from rlsim.storage import checksums


class OutputFiles:
    """The tables and figures in a folder. A rerun replaces only those that are as it left them."""

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.folder, self._overwrite = folder, overwrite
        self._record = folder / ".products.json"
        self._digests: dict[str, str] = {}
        with contextlib.suppress(FileNotFoundError, ValueError):  # then no file counts as its own
            self._digests = json.loads(self._record.read_bytes())
        self.written: list[str] = []
        for name in self._digests:
            self._refuse_foreign(folder / name)

    def write(self, name: str, content: pd.DataFrame | InPieces | Figure) -> None:
        path = self.folder / name
        self._refuse_foreign(path)
        if isinstance(content, Figure):
            save_figure(content, path)
        else:
            write_table(content, path, overwrite=True)
        self._digests[name] = checksums.of_file(path)
        with files.atomic(self._record) as draft:
            draft.write_text(json.dumps(self._digests))
        self.written.append(name)

    def withdraw(self, name: str) -> None:
        """Remove a file that is as an earlier run left it, since it would pass for this one's."""
        if self._is_own(path := self.folder / name):
            path.unlink()
            click.echo(f"Removed {path}, which an earlier run wrote.", err=True)

    def announce(self) -> None:
        click.echo(f"\nSaved in {self.folder}: {', '.join(self.written)}")

    def _is_own(self, path: Path) -> bool:
        digest = self._digests.get(path.name)
        return digest is not None and path.exists() and checksums.of_file(path) == digest

    def _refuse_foreign(self, path: Path) -> None:
        if not self._overwrite and path.exists() and not self._is_own(path):
            raise InputError(f"{path} is not as rlsim run left it; move it, or add --overwrite")


def new_path(name: str, suffix: str = "") -> Path:
    """The first unused `results/NAME-1`, `results/NAME-2`, ..."""
    paths = (Path("results", f"{name}-{number}{suffix}") for number in itertools.count(1))
    return next(path for path in paths if not path.exists())


def save_figure(figure: Figure, path: Path) -> None:
    # Publishers refuse matplotlib's default fonts, which are of Type 3.
    with files.atomic(path) as draft, plt.rc_context({"pdf.fonttype": 42}):
        figure.savefig(draft, dpi=120)
    plt.close(figure)
