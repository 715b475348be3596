"""The one description of a metric, which every summary, ranking, table and plot follows."""

from typing import Literal

import attrs
from attrs import converters, validators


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

    In a run's mean, a checkpoint then weighs as much as that count has grown since the last.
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

    @property
    def worst(self) -> float:
        return float("-inf" if self.better == "higher" else "inf")


UNDESCRIBED = Metric()
ERROR = Metric(low=0, of_scored_states=True)
