"""An experiment in its results folder: the lessons that are there, and those still to play."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from rlsim.core.errors import InputError
from rlsim.experiment.definition import Experiment
from rlsim.specs import registry
from rlsim.storage import lessons, part_folders
from rlsim.storage.folder import Folder
from rlsim.storage.lessons import SavedPart, Selection
from rlsim.storage.parts import Job, Part
from rlsim.storage.pieces import Pieces
from rlsim.storage.views import Gathered
from rlsim.study.catalog import Catalog
from rlsim.study.resuming import Recheck

_RECORDED_PACKAGES = ("rlsim", "numpy", "numba", "scipy", "pandas", "pyarrow", "pluggy", "attrs")


class Study:
    def __init__(self, folder: Folder, selection: Selection) -> None:
        self._folder, self._selection = folder, selection
        self._source_ids = np.array(selection.sources, np.int32)

    @classmethod
    @contextlib.contextmanager
    def open(
        cls, experiment: Experiment, folder: Folder, report: Mapping[str, Any] | None
    ) -> Iterator[Self]:
        """Start a folder or take one up. If the experiment is refused, it stays as it was."""
        with registry.pinned_files(), folder.locked():
            catalog, untried = _checked(experiment, folder, renames=True)
            study = cls(folder, catalog.selection)
            if grows := study.missing():
                _refuse(folder.path, untried)
            if grows or not (untried or folder.is_format_1):
                folder.begin(catalog.manifest(_versions(experiment), report))
            yield study

    def missing(self) -> dict[tuple[int, ...], list[Job]]:
        """The jobs to play, by the positions of the learners to play on them."""
        return lessons.missing(self._folder.parts, self._selection)

    @property
    def holds_more(self) -> bool:
        """Whether the folder has lessons that were not asked for."""
        asked, saved = self._selection, self._folder.contents.values()
        return any(
            not set(each.learners) <= set(asked.learners)
            or any(s not in asked.source_places or run >= asked.runs for s, run in each.part.jobs)
            for each in saved
        )

    def add(self, positions: Sequence[int], part: Part) -> None:
        """Save some runs of the learners in these positions."""
        selection, ids = self._selection, self._source_ids
        tables = {n: table | {"source": ids[table["source"]]} for n, table in part.tables.items()}
        jobs = [(selection.sources[source], run) for source, run in part.jobs]
        learners = tuple(map(selection.learners.__getitem__, positions))
        own = attrs.evolve(part, jobs=jobs, tables=tables)
        self._folder.add(SavedPart(own, learners, selection.recorders))

    def finish(self) -> Pieces:
        """Wait until all is saved, and return the experiment's tables."""
        self._folder.flush()
        return Gathered(self._folder.parts, self._selection).held_if_small()


def _checked(experiment: Experiment, folder: Folder, renames: bool) -> tuple[Catalog, list[str]]:
    """The experiment's place in the folder, and any edit that could not be tried."""
    catalog = Catalog(
        experiment, folder.manifest, part_folders.ids_in(folder.contents.values()), renames
    )
    _refuse(folder.path, catalog.conflicts())
    recheck = Recheck(experiment, catalog, folder)
    untried = list(itertools.islice(recheck.untried_edits(), 1))
    changes = list(itertools.islice(recheck.changes(), 1))
    if (changes or untried) and catalog.has_renames:  # the new label is to keep both
        return _checked(experiment, folder, renames=False)
    _refuse(folder.path, changes)
    folder.check(catalog.selection)
    return catalog, untried


def _refuse(path: Path, reasons: Iterable[str]) -> None:
    if found := "; ".join(list(dict.fromkeys(reasons))[:3]):
        has_label = any(f"the {kind} " in found for kind in ("learner", "source", "question"))
        features = " (or its features)" * ("the learner " in found)
        keeping = f" give it{features} a new label to keep both," * has_label
        keeping = keeping or " rename its class to keep both," * ("the recorder " in found)
        raise InputError(
            f"{path} holds a different experiment: {found}. "
            f"Undo any change,{keeping} or choose another folder"
        )


def _versions(experiment: Experiment) -> dict[str, str]:
    names = {spec.plugin: spec for spec in experiment.specs}.values()
    provided = (package for spec in names for package in registry.packages_providing(spec.name))
    packages = dict.fromkeys([*_RECORDED_PACKAGES, *provided])
    return {"python": sys.version.split()[0]} | {p: registry.version_of(p) for p in packages}
