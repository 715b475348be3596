"""The one description of a metric, which every summary, ranking, table and plot follows."""

import math
from typing import Literal

import attrs
from attrs import converters, validators

from rlsim.core.errors import InputError


@attrs.frozen(kw_only=True)
class Metric:
    """What a column of `result.metrics` means. Return these from `describe_metrics`."""

    better: Literal["lower", "higher"] | None = attrs.field(
        default="lower", validator=validators.in_(["lower", "higher", None])
    )
    """With None it is no score, and nothing is ranked by it."""
    low: float | None = attrs.field(default=None, converter=converters.optional(float))
    high: float | None = attrs.field(default=None, converter=converters.optional(float))
    """Its range, at which intervals stop."""
    per: str | None = attrs.field(
        default=None, validator=validators.optional(validators.instance_of(str))
    )
    """The column that counts what each value is a mean of, such as "step" or "episode".

    In a run's mean, a checkpoint weighs as much as those two have grown since the last, or as
    much as any other column says there.
    """
    summarises: str | None = attrs.field(
        default=None, validator=validators.optional(validators.instance_of(str))
    )
    """Another metric, of which this is a score for the whole run so far.

    A run then counts as its last value. Curves and final scores are by default of the other.
    """
    blank: Literal["failure", "skipped"] = attrs.field(
        default="failure", validator=validators.in_(["failure", "skipped"])
    )
    """Whether a checkpoint with no value is infinitely bad, or only had nothing to measure."""
    of_the_stream: bool = attrs.field(default=False, converter=bool)
    """It describes the steps, and so stands where the learner has diverged."""
    of_scored_states: bool = attrs.field(default=False, converter=bool)
    """It is an error over the scored states, so learners that have other such states differ."""

    def __attrs_post_init__(self) -> None:
        if not self.range[0] <= self.range[1]:
            raise InputError(f"a Metric's low and high make no range: {self.low} to {self.high}")

    @property
    def range(self) -> tuple[float, float]:
        low = -math.inf if self.low is None else self.low
        return low, math.inf if self.high is None else self.high

    @property
    def worst(self) -> float:
        return -math.inf if self.better == "higher" else math.inf


UNDESCRIBED = Metric()
ERROR = Metric(low=0, of_scored_states=True)
