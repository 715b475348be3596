"""The one description of a metric, which every summary, ranking, table and plot follows."""

import math
from typing import Literal

import attrs
from attrs import converters, validators

from rlsim.core.errors import InputError


@attrs.frozen(kw_only=True)
class Metric:
    """What a column of `result.metrics` means, for summaries, rankings, tables and plots.

    A recorder or a learner returns these from `describe_metrics`, and they are saved with the
    results::

        def describe_metrics(self, run):
            return {"accuracy": rlsim.Metric(better="higher", low=0, high=1)}
    """

    better: Literal["lower", "higher"] | None = attrs.field(
        default="lower", validator=validators.in_(["lower", "higher", None])
    )
    """"lower", "higher", or None if it is not a score. With None, no learner is marked as best, and
    tuning by it is refused unless you give `highest`.
    """
    low: float | None = attrs.field(default=None, converter=converters.optional(float))
    """Its least possible value. An interval stops there, unless a run lies beyond it."""
    high: float | None = attrs.field(default=None, converter=converters.optional(float))
    """Its greatest possible value, which bounds intervals as `low` does."""
    per: str | None = attrs.field(
        default=None, validator=validators.optional(validators.instance_of(str))
    )
    """What each value is a mean over, so that a run's mean is over those and not over its
    checkpoints. It is "step", "episode", or a column of your own that holds the count since the
    last checkpoint.
    """
    summarises: str | None = attrs.field(
        default=None, validator=validators.optional(validators.instance_of(str))
    )
    """Another metric, of which this one is a score for the whole run so far. A run then counts as
    its last value, and curves and final scores use the other metric by default.
    """
    blank: Literal["failure", "skipped"] = attrs.field(
        default="failure", validator=validators.in_(["failure", "skipped"])
    )
    """"failure" if a missing value can count as infinitely bad, or "skipped" if it only means that
    there was nothing to measure.
    """
    of_the_stream: bool = attrs.field(default=False, converter=bool)
    """Whether it describes the steps, and so stays valid where the learner has diverged."""
    of_scored_states: bool = attrs.field(default=False, converter=bool)
    """Whether it is an error over the scored states. If so, it cannot compare learners that are
    scored on different states.
    """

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
