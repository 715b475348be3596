"""`experiment.json`: what a folder's lessons are of."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric
from rlsim.storage import checksums, migrations
from rlsim.storage.layout import Layout

FORMAT = 3
FILE = "experiment.json"
KINDS = ("sources", "learners", "recorders")


def _as_metrics(given: Mapping[str, Any]) -> dict[str, Metric]:
    return {k: v if isinstance(v, Metric) else Metric(**v) for k, v in given.items()}


@attrs.frozen
class Identity:
    """What tells a plugin from others, beside its settings. A digest is None where unknown."""

    id: int
    group: str
    data: str | None = None
    """Of its arrays, tables and model, after the version of rlsim that laid them out."""
    code: str | None = None
    held: str | None = None
    """Of the functions, objects and files that its settings only name."""
    question: str | None = None
    """Of what decides the answer to the question that a source is asked, laid out as `data` is."""
    resampled: bool = False
    compares_learners: bool = False
    token: str = ""
    """Given when the plugin joined the folder. Another copy may give its id to another plugin."""
    metrics: dict[str, Metric] = attrs.field(factory=dict, converter=_as_metrics, hash=False)
    """A recorder's own descriptions, since another may have used one of its names."""
    outdated: bool = False
    """A built-in recorder that a later release has changed. It is played anew, under another id."""


@attrs.frozen(eq=False, kw_only=True, slots=False)
class Manifest:
    experiment: dict[str, Any]
    layout: Layout
    identities: dict[str, list[Identity]]
    """For each of `KINDS`, in the order of the experiment's list."""
    ids_used: dict[str, int]
    policies: str | None
    """A digest, like `Identity.data`."""
    versions: dict[str, str]
    report: Mapping[str, Any] | None
    """What the experiment's file asked to have printed and drawn."""
    format_1: dict[str, int] | None = None
    """How many learners and recorders there are in each part saved in format 1."""
    older_parts: dict[str, dict[str, str]] | None = None
    """The checksums of the parts from before format 3, once the folder has that format."""

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} is not a results folder: it has no {FILE}")
        try:
            data = path.read_bytes()
            stored = json.loads(data)
            if (version := stored["format"]) == FORMAT:
                return cls._of(checksums.unsealed(stored))
            if version in (1, 2):
                stored = migrations.from_format_1(stored) if version == 1 else stored
                return cls._of(migrations.from_format_2(stored, checksums.of(data)[:16]))
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error!r}). It says whose the saved runs are, so restore it "
                "from a copy, or choose another folder"
            ) from None
        raise InputError(
            f"{folder} has format {version!r}; this rlsim reads {FORMAT}, so upgrade it"
        )

    def write(self, folder: Path) -> None:
        stored = {"format": FORMAT, **attrs.asdict(self, recurse=False)}
        with files.atomic(folder / FILE) as draft:
            draft.write_text(checksums.sealed(stored))

    @functools.cached_property
    def by_id(self) -> dict[str, dict[int, Identity]]:
        return {kind: {each.id: each for each in self.identities[kind]} for kind in KINDS}

    @classmethod
    def _of(cls, stored: dict[str, Any]) -> Self:
        identities = {
            kind: [
                Identity(**each)
                for each, _ in zip(
                    stored["identities"][kind], stored["experiment"][kind], strict=True
                )
            ]
            for kind in KINDS
        }
        metrics = _as_metrics(stored["layout"]["metrics"])
        layout = Layout(**stored["layout"] | {"metrics": metrics})
        del stored["format"]
        stored |= {"layout": layout, "identities": identities}
        return cls(**stored)
