"""What the built-in recorders' descriptions of their metrics have in common."""

import functools
from collections.abc import Mapping
from typing import ClassVar

import attrs

import rlsim

ERROR = rlsim.Metric(low=0, of_scored_states=True)
of_the_stream = functools.partial(rlsim.Metric, of_the_stream=True, blank="skipped")


@attrs.define(slots=False, kw_only=True)
class Described(rlsim.Recorder):
    """Describes the metrics in `gives`, beside any that a subclass lists in the usual way."""

    gives: ClassVar[Mapping[str, rlsim.Metric]] = {}

    def describe_metrics(self, run: rlsim.Run) -> Mapping[str, rlsim.Metric]:
        listed = dict(super().describe_metrics(run))
        for name, metric in self.gives.items():
            is_turned = name in self.higher_is_better
            listed[name] = attrs.evolve(metric, better="higher") if is_turned else metric
        return listed


def refuse_continuous(run: rlsim.Run, why_not: str) -> None:
    if run.problem.is_continuous:
        raise rlsim.InputError(f"this source's states are continuous, so {why_not}")


def one_gamma(run: rlsim.Run) -> float | None:
    """None where each step has its own discount."""
    return None if run.problem.discount_varies else run.gamma
