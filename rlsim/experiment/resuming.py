"""Decides whether a folder's runs are this experiment's: by settings, by data, and by replay."""

import functools
import json
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

from rlsim.compiler.kernels import working_clock
from rlsim.core.errors import InputError
from rlsim.experiment import comparison, fingerprint
from rlsim.experiment.comparison import Comparer, Difference, Unrepeatable
from rlsim.experiment.definition import Experiment
from rlsim.loop import Plan, play
from rlsim.specs import registry
from rlsim.storage.folder import Manifest, as_saved
from rlsim.storage.parts import Job, Part

_REPLAY_SECONDS = 10.0
"""Past this, the replay stops once it has covered √n of the n runs, and some sources."""
_LEAST_SOURCES = 8


def obstacles(
    experiment: Experiment, manifest: Manifest, saved: Manifest, parts: Sequence[Part]
) -> list[str]:
    """Why this experiment's runs cannot join the saved ones."""
    settings = manifest.experiment | {"runs": 0}, saved.experiment | {"runs": 0}
    return (
        list(_changed_settings("", *settings))
        or list(_changed_data(experiment, manifest, saved))
        or _changed_behaviour(experiment, parts)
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


def _changed_behaviour(experiment: Experiment, parts: Sequence[Part]) -> list[str]:
    holders, comparer = {job: part for part in parts for job in part.jobs}, Comparer()
    for job in _sample(experiment, list(holders)):
        replay = functools.partial(_played, experiment.plans[job[0]], job)
        try:
            found = comparer.changes(holders[job].only(job), replay(), replay, comparison.ROUNDING)
        except Unrepeatable as error:
            raise InputError(
                "the saved runs cannot be shown to be this experiment's, as "
                f"{_blame(experiment, job, error.found, 'never repeats a run')}; {error}, and "
                "choose another folder. rlsim.load still reads this one"
            ) from None
        if found:
            return [_blame(experiment, job, found, "now behaves otherwise")]
    return []


def _sample(experiment: Experiment, saved: Sequence[Job]) -> Iterator[Job]:
    n_sources = len({source for source, _ in saved})
    least = max(min(n_sources, _LEAST_SOURCES), math.isqrt(len(saved)))
    deadline = working_clock() + _REPLAY_SECONDS
    for count, job in enumerate(comparison.most_telling_first(saved, experiment)):
        if count >= least and working_clock() > deadline:
            return
        yield job


def _blame(experiment: Experiment, job: Job, found: set[Difference], fault: str) -> str:
    """Name the plugins that could make these differences: the user's own, if any of them are."""
    plugins, source = fingerprint.plugins(experiment), f"source {job[0]}"
    if shown := [each for each in found if each.in_stream]:
        suspects = [source]
    elif shown := [each for each in found if each.in_values]:
        suspects = [*_learners(shown), source]
    else:
        shown = list(found)
        suspects = [*(place for place in plugins if "recorder" in place), *_learners(shown), source]
    own = [p for p in suspects if not registry.is_built_in(plugins[p].plugin.__module__)]
    if source not in own and not experiment.plans[job[0]].run.problem.data:
        own.append(source)  # it may draw from code that it was given
    suspects = own or [place for place in suspects if place != source] or suspects
    names = " or ".join(_title(experiment, place) for place in suspects[:3])
    table, column = min(each[:2] for each in shown)
    return f"{names} {fault} (see {column!r} in the {table} of run {job[1]})"


def _learners(found: Sequence[Difference]) -> list[str]:
    numbers = {each.learner for each in found if each.learner is not None}
    return [f"learner {number}" for number in sorted(numbers)]


def _played(plan: Plan, job: Job) -> Part:
    return as_saved(Part.of(*job, play(plan, job[1], lambda _: None)))
