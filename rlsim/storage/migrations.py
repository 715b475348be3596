"""Turns the `experiment.json` of each earlier format into that of the next."""

from typing import Any

from rlsim.specs import inner, problems

_STREAM_METRICS = {
    "episodes": ("episode_return", "episode_length"),
    "coverage": ("coverage", "min_visits"),
}
"""Those of the recorders of format 1, which saved nothing about its metrics."""
_ERROR = {"low": 0, "of_scored_states": True}
_KNOWN_METRICS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(("rmse", "weighted_rmse", "rmsve", "rmspbe", "mse"), _ERROR),
    **{name: {"per": "step"} for name in ("reward_rate", "running_return")},
    **{name: {"low": 0, "high": 1} for name in ("action_share", "coverage")},
    "episode_return": {"per": "episode"},
    "episode_length": {"per": "episode", "low": 1},
    "min_visits": {"low": 0},
    "td_error": {"better": None, "blank": "skipped"},
    "td_error_rms": {"low": 0, "blank": "skipped"},
}
"""What format 2 left unsaid of the built-in metrics."""


def from_format_1(stored: dict[str, Any]) -> dict[str, Any]:
    """Its ids are positions. Its digests were made another way, so only a replay can judge it."""
    layout, experiment = stored["layout"], stored["experiment"]
    groups = {
        "sources": [
            row["source"].partition("(")[0].partition(" #")[0] for row in layout["sources"]
        ],
        "learners": [row["group"] for row in layout["learners"]],
        "recorders": [recorder["name"] for recorder in experiment["recorders"]],
    }
    identities = {
        kind: [{"id": i, "group": group} for i, group in enumerate(own)]
        for kind, own in groups.items()
    }
    for source in identities["sources"]:
        source["resampled"] = layout["resampled"]
    kinds = [source["name"] for source in experiment["sources"]]
    layout["problems"] = problems.of_saved(experiment, kinds, [None] * len(kinds))
    layout["of_the_stream"] = [m for r in groups["recorders"] for m in _STREAM_METRICS.get(r, ())]
    layout["highest"] = [name for name in layout["of_the_stream"] if name != "episode_length"]
    counts = {kind: len(own) for kind, own in groups.items()}
    del stored["fingerprint"]
    return stored | {
        "identities": identities,
        "ids_used": counts,
        "policies": None,
        "format_1": counts,
    }


def from_format_2(stored: dict[str, Any], token: str) -> dict[str, Any]:
    """`token` is the same in every copy of the folder, so that they can still be synced."""
    layout, identities = stored["layout"], stored["identities"]
    metrics = {name: dict(described) for name, described in _KNOWN_METRICS.items()}
    for name in layout.pop("highest"):
        metrics.setdefault(name, {}).update(better="higher")
    for name in layout.pop("of_the_stream"):
        metrics.setdefault(name, {}).update(of_the_stream=True, blank="skipped")
    layout["metrics"] = metrics
    described = map(inner.of_saved, stored["experiment"]["learners"], layout["learners"])
    layout["learners"] = list(map(inner.with_columns, layout["learners"], described))
    for identity in (each for own in identities.values() for each in own):
        identity["token"] = token
    recorders = stored["experiment"]["recorders"]
    for identity, settings in zip(identities["recorders"], recorders, strict=True):
        identity.update(metrics=metrics, outdated=_is_outdated(settings, stored))
    return stored


def _is_outdated(recorder: dict[str, Any], stored: dict[str, Any]) -> bool:
    """Whether that built-in recorder would now give other columns in this experiment."""
    experiment, layout = stored["experiment"], stored["layout"]
    if recorder["name"] == "episodes":  # it counted the episode that the run's end cut short
        return layout["unit"] == "step" and not layout.get("is_control")
    if recorder["name"] == "greedy-return":  # a loop was worth an infinity
        gammas = experiment["gamma"]
        return not recorder["horizon"] and 1 in (gammas if isinstance(gammas, list) else [gammas])
    return bool(recorder["name"] == "steps")  # it had no mean_return
