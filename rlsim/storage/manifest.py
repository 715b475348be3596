"""`experiment.json`: what a folder's cells are of. See docs/saving.md."""

import functools
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import attrs

from rlsim.core import files
from rlsim.core.errors import InputError
from rlsim.specs import problems
from rlsim.storage.layout import Layout

FORMAT = 2
FILE = "experiment.json"
KINDS = ("sources", "learners", "recorders")
_STREAM_METRICS = {
    "episodes": ("episode_return", "episode_length"),
    "coverage": ("coverage", "min_visits"),
}
"""Those of the recorders of format 1, which saved nothing about its metrics."""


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
    resampled: bool = False
    compares_learners: bool = False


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

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / FILE
        if not path.is_file():
            raise InputError(f"{folder} is not a results folder: it has no {FILE}")
        try:
            stored = json.loads(path.read_bytes())
            if (version := stored.pop("format")) in (1, FORMAT):
                return cls._of(_from_format_1(stored) if version == 1 else stored)
        except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged ({error!r}). It says whose the saved runs are, so restore it "
                "from a copy, or choose another folder"
            ) from None
        raise InputError(f"{folder} has format {version}; this rlsim reads {FORMAT}, so upgrade it")

    def write(self, folder: Path) -> None:
        stored = {"format": FORMAT, **_fields(self)}
        with files.atomic(folder / FILE) as draft:
            lines = (
                f"{json.dumps(k)}: {json.dumps(v, default=_fields)}" for k, v in stored.items()
            )
            draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")

    @functools.cached_property
    def ids(self) -> dict[str, set[int]]:
        return {kind: {each.id for each in self.identities[kind]} for kind in KINDS}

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
        stored |= {"layout": Layout(**stored["layout"]), "identities": identities}
        return cls(**stored)


def _fields(instance: Any) -> dict[str, Any]:
    return attrs.asdict(instance, recurse=False)


def _from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Its ids are positions. Its digests were made another way, so only a replay can judge it."""
    layout, experiment = stored["layout"], stored["experiment"]
    groups = {
        "sources": [
            row["source"].partition("(")[0].partition(" #")[0] for row in layout["sources"]
        ],
        "learners": [row["group"] for row in layout["learners"]],
        "recorders": [recorder["name"] for recorder in experiment["recorders"]],
    }
    identities = {k: [{"id": i, "group": g} for i, g in enumerate(groups[k])] for k in KINDS}
    for source in identities["sources"]:
        source["resampled"] = layout["resampled"]
    kinds = [source["name"] for source in experiment["sources"]]
    layout["problems"] = problems.of_saved(experiment, kinds, [None] * len(kinds))
    layout["of_the_stream"] = [m for r in groups["recorders"] for m in _STREAM_METRICS.get(r, ())]
    layout["highest"] = [name for name in layout["of_the_stream"] if name != "episode_length"]
    counts = {kind: len(groups[kind]) for kind in KINDS}
    del stored["fingerprint"]
    return stored | {
        "identities": identities,
        "ids_used": counts,
        "policies": None,
        "format_1": counts,
    }
