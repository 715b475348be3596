import functools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, ClassVar

import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class Aliased(rlsim.Source):
    """Another source, with some states made to look alike, so that the stream is not Markov.

    The true value of a look is the mean of its states' values, weighted by their visits.
    """

    example: ClassVar[Mapping[str, Any]] = {"source": "random-walk", "width": 3}

    source: Any = attrs.field(converter=rlsim.as_source)
    alias: Mapping[Any, Hashable] | None = None
    """The label under which a state is seen. The others keep their own."""
    width: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )
    """In place of `alias`: each run of this many states is seen as its first."""

    def __attrs_post_init__(self) -> None:
        if (self.alias is None) == (self.width is None):
            raise ValueError("give either alias or width")

    @property
    def default_gamma(self) -> float:  # type: ignore[override]
        return float(self.source.default_gamma)

    def problem(self, task: rlsim.Task) -> rlsim.Problem:
        inner: rlsim.Problem = self.source.problem(task)
        if inner.model is None or inner.behaviour is None or inner.true_values is None:
            raise rlsim.InputError("only a source with a model can be aliased")
        labels, look = self.looks(inner)
        chain = rlsim.MarkovChain(inner.model, inner.behaviour)
        share = chain.visits(inner.model.start * inner.start, inner.time_limit) * inner.reachable

        def summed(by_state: rlsim.Array) -> rlsim.Array:
            return np.bincount(look, by_state, len(labels))

        seen = summed(share) > 0
        weighted = summed(share * np.where(inner.reachable, inner.true_values, 0.0))
        return attrs.evolve(
            inner,
            stream=functools.partial(_relabelled, inner, look),
            states=rlsim.States(labels),
            terminal=summed(~inner.terminal) == 0,
            reachable=seen,
            start=summed(inner.start) > 0,
            true_values=np.divide(weighted, summed(share), out=weighted * np.nan, where=seen),
            model=None,
            policy=None,
            behaviour=None,
        )

    def looks(self, inner: rlsim.Problem) -> tuple[list[Hashable], rlsim.Ints]:
        """The labels that are seen, and which of them each state shows."""
        shown = list(inner.states)
        for label, seen_as in (self.alias or {}).items():
            shown[inner.states.index(label)] = seen_as
        if self.width:
            acting = np.flatnonzero(~inner.terminal)
            for rank, state in enumerate(acting):
                shown[state] = shown[acting[rank - rank % self.width]]
        numbers: dict[Hashable, int] = {}
        look = np.array([numbers.setdefault(label, len(numbers)) for label in shown])
        return list(numbers), look


def _relabelled(
    inner: rlsim.Problem, look: rlsim.Ints, rng: np.random.Generator
) -> Iterator[rlsim.Transitions]:
    for batch in inner.stream(rng):
        yield batch.replace(state=look[batch.state], next_state=look[batch.next_state])
