"""Decides whether a folder's runs are this experiment's: by settings, by data, and by replay."""

import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import attrs

from rlsim import registry
from rlsim.experiment import comparison, fingerprint, own_code
from rlsim.experiment.comparison import Difference, Noise
from rlsim.experiment.definition import Experiment
from rlsim.kernels import working_clock
from rlsim.loop import Plan, play
from rlsim.results.folder import Manifest, as_saved
from rlsim.results.parts import Job, Part

_USUAL_SECONDS, _THOROUGH_SECONDS = 2.0, 5.0
"""After this long no more runs are replayed. It is thorough where code or versions have changed."""
_LEAST_THOROUGH_SOURCES = 8


def obstacles(
    experiment: Experiment, manifest: Manifest, saved: Manifest, parts: Sequence[Part]
) -> list[str]:
    """Why this experiment's runs cannot join the saved ones."""
    settings = manifest.experiment | {"runs": 0}, saved.experiment | {"runs": 0}
    return (
        list(_changed_settings("", *settings))
        or list(_changed_data(experiment, manifest, saved))
        or _Replay(experiment, manifest, saved).changes(parts)
    )


def _changed_settings(where: str, now: Any, before: Any) -> Iterator[str]:
    if isinstance(now, dict) and isinstance(before, dict):
        is_plugin = "name" in now and "name" in before
        for key in now | before:
            if not (is_plugin and _is_free(key, now, before)):
                inside = f"{where}.{key}".lstrip(".")
                yield from _changed_settings(inside, now.get(key), before.get(key))
    elif isinstance(now, list) and isinstance(before, list):
        if len(now) != len(before):
            yield f"the number of {where} was {len(before)}, now {len(now)}"
        for i, pair in enumerate(zip(now, before, strict=False)):
            yield from _changed_settings(f"{where}[{i}]", *pair)
    elif json.dumps(now) != json.dumps(before) and not _only_names(now, before):
        yield f"{where} was {before!r:.60}, now {now!r:.60}"


def _is_free(key: str, now: dict[str, Any], before: dict[str, Any]) -> bool:
    """A plugin may be relabelled, gain or lose a parameter, or be renamed if it is the user's."""
    if key == "name":
        return not any(registry.packages_providing(str(each[key])) for each in (now, before))
    return key == "label" or key not in now or key not in before


def _only_names(now: Any, before: Any) -> bool:
    """Whether both just name a file or an object, whose contents are what counts."""
    if not (isinstance(now, str) and isinstance(before, str)):
        return False
    if registry.split_file_name(now) or os.path.exists(now):  # noqa: PTH110 (takes any text)
        return True
    return all(text.startswith("<") and text.endswith(">") for text in (now, before))


def _changed_data(experiment: Experiment, manifest: Manifest, saved: Manifest) -> Iterator[str]:
    def changed(place: str) -> bool:
        digests = [each.fingerprint.get(f"data of {place}") for each in (manifest, saved)]
        return None not in digests and digests[0] != digests[1]

    if manifest.versions["rlsim"] != saved.versions["rlsim"]:  # it may hold the data otherwise
        return
    for place in filter(changed, fingerprint.plugins(experiment)):
        yield f"the input data changed for {_title(experiment, place)}"
    if changed("policies"):
        yield "the policies changed"


def _title(experiment: Experiment, place: str) -> str:
    kind, number = place.split()
    if kind == "recorder":
        return f"the recorder {experiment.recorders[int(number)].label}"
    labels = experiment.layout.sources if kind == "source" else experiment.layout.learners
    return f"the {kind} {labels[int(number)][kind]}"


class _Replay:
    """Plays some saved runs again. Plugins go by their places, such as "learner 0"."""

    def __init__(self, experiment: Experiment, manifest: Manifest, saved: Manifest) -> None:
        self._experiment, self._plugins = experiment, fingerprint.plugins(experiment)
        self._edited = [
            place
            for place in self._plugins
            if not saved.knows(f"code of {place}", manifest.fingerprint[f"code of {place}"])
        ]
        self._thorough = bool(self._edited) or manifest.versions != saved.versions
        self._upgraded = manifest.versions["rlsim"] != saved.versions["rlsim"]
        self._noise = Noise()

    def changes(self, parts: Sequence[Part]) -> list[str]:
        holders = {job: part for part in parts for job in part.jobs}
        first_noisy = None
        for job in self._sample(list(holders)):
            replay = functools.partial(_played, self._experiment.plans[job[0]], job)
            played = replay()
            found = comparison.differences(holders[job].only(job), played, comparison.ROUNDING)
            if found := self._noise.unexplained(found, played, replay):
                return [self._blame(job, found)]
            if self._noise and first_noisy is None:
                first_noisy = job
        if first_noisy is None:
            return []
        unproved = [
            f"{_title(self._experiment, p)} was edited" for p in self._unproved(first_noisy)
        ]
        if self._upgraded and self._noise.is_random:
            unproved.append("rlsim has another version")
        return [
            f"{each}, and a run that never repeats cannot show it harmless" for each in unproved
        ]

    def _sample(self, saved: Sequence[Job]) -> Iterator[Job]:
        jobs = comparison.most_telling_first(saved, self._experiment)
        n_sources, edited = len({source for source, _ in saved}), set(self._edited)
        jobs[:n_sources] = sorted(jobs[:n_sources], key=lambda j: f"source {j[0]}" not in edited)
        if self._thorough:
            least = max(min(n_sources, _LEAST_THOROUGH_SOURCES), math.sqrt(len(jobs)))
            seconds = _THOROUGH_SECONDS
        else:
            least, seconds, jobs = 1, _USUAL_SECONDS, jobs[: max(n_sources, 2)]
        deadline = working_clock() + seconds
        for count, job in enumerate(jobs):
            if count >= least and working_clock() > deadline:
                return
            yield job

    def _blame(self, job: Job, found: set[Difference]) -> str:
        source, recorders = f"source {job[0]}", [p for p in self._plugins if "recorder" in p]
        if shown := [each for each in found if each.in_stream]:
            suspects = [source]
        elif shown := [each for each in found if each.in_values]:
            suspects = [*_learners(shown), source]
        else:
            shown = list(found)
            suspects = [*recorders, *_learners(shown), source]
        suspects = (
            [place for place in suspects if place in self._edited]
            or [place for place in suspects if self._may_hold_own_code(place)]
            or suspects
        )
        names = " or ".join(_title(self._experiment, place) for place in suspects[:3])
        table, column = min(each[:2] for each in shown)
        return f"{names} now behaves otherwise (see {column!r} in the {table} of run {job[1]})"

    def _may_hold_own_code(self, place: str) -> bool:
        kind, number = place.split()
        if kind == "source" and not self._experiment.plans[int(number)].run.problem.data:
            return True
        return not own_code.is_built_in(self._plugins[place].plugin.__module__)

    def _unproved(self, job: Job) -> list[str]:
        """The edited plugins that have a hand in what does not repeat."""
        noise, plan = self._noise, self._experiment.plans[job[0]]
        if noise.stream:
            return self._edited
        if noise.learners:
            noisy = {f"learner {i}" for i in noise.learners}
            return [p for p in self._edited if p in noisy or not p.startswith("learner")]

        @functools.cache
        def noisy_columns(*recorders: str) -> set[tuple[str, str]]:
            watched = attrs.evolve(plan, recorders=[self._plugins[each] for each in recorders])
            tables = _played(watched, job).tables
            return noise.columns & {(name, column) for name in tables for column in tables[name]}

        return [
            place
            for place in self._edited
            if (place.startswith("learner") and noisy_columns())
            or (place.startswith("recorder") and noisy_columns(place) - noisy_columns())
        ]


def _learners(found: Sequence[Difference]) -> list[str]:
    numbers = {each.learner for each in found if each.learner is not None}
    return [f"learner {number}" for number in sorted(numbers)]


def _played(plan: Plan, job: Job) -> Part:
    return as_saved(Part.of(*job, play(plan, job[1], lambda _: None)))
