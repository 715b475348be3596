"""Gathers what an experiment's plugins say of their metrics."""

from collections.abc import Mapping, Sequence
from typing import Any

from rlsim.core.errors import InputError
from rlsim.core.metrics import Metric
from rlsim.events import Run
from rlsim.specs.spec import Spec


def of(specs: Sequence[Spec[Any]], run: Run) -> dict[str, Metric]:
    metrics: dict[str, Metric] = {}
    for spec in specs:
        for name, metric in _described(spec, run).items():
            if metrics.setdefault(name, metric) != metric:
                raise InputError(
                    f"{spec.label} describes {name} otherwise than another plugin does; "
                    "describe it alike, or give it another name"
                )
    return metrics


def _described(spec: Spec[Any], run: Run) -> Mapping[str, Metric]:
    try:
        described = spec.prototype.describe_metrics(run)
    except ValueError as error:
        raise InputError(f"{spec.name}: {error.args[0]}") from None
    if isinstance(described, Mapping) and all(isinstance(v, Metric) for v in described.values()):
        return described
    raise InputError(f"{spec.name}: describe_metrics must return {{column: rlsim.Metric(...)}}")
