"""Learners that evaluate a fixed policy. They all hear one stream, which the source has drawn."""

from collections.abc import Iterable
from typing import Any

from rlsim.core.transitions import Transitions
from rlsim.engine.learners import Learners


class Predictors(Learners):
    stream_name = "the stream"

    def __init__(self, drawn: Iterable[Transitions], *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._drawn = drawn

    def stream(self, *_: object) -> Iterable[Transitions]:
        return self._drawn
