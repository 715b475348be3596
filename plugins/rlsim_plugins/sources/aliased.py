import itertools
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar

import attrs

import rlsim


@attrs.define(slots=False, kw_only=True)
class Aliased(rlsim.Source):
    """Another source, with some states made to look alike, so it is not Markov.

    The label under which a state is seen is its look. Learners see only looks and keep one value
    for each, so their `initial` must name looks too. Results keep the real states, each with its
    look's value and the column `seen_as`. So scores are against the real states' true values.
    Controllers too see only the looks.
    """

    example: ClassVar[Mapping[str, Any]] = {"source": "random-walk", "width": 3}

    source: Any = attrs.field(converter=rlsim.as_source)
    """The real source, which must list finite states. Its default γ and its policies apply."""
    alias: Mapping[Any, Hashable] | None = None
    """A mapping from states' labels to their looks. Other states keep their own labels."""
    width: int | None = attrs.field(
        default=None, validator=attrs.validators.optional(attrs.validators.ge(1))
    )
    """In place of `alias`: each group of this many neighbouring states is seen as its first."""

    def __attrs_post_init__(self) -> None:
        if (self.alias is None) == (self.width is None):
            raise ValueError("give either alias or width")

    @property
    def default_gamma(self) -> float:  # type: ignore[override]
        return float(self.source.default_gamma)

    def problem(self, task: rlsim.Task) -> rlsim.Problem:
        return self.with_looks(self.source.problem(task))

    def control_problem(self, gamma: float) -> rlsim.Problem:
        return self.with_looks(self.source.control_problem(gamma))

    def with_looks(self, inner: rlsim.Problem) -> rlsim.Problem:
        if inner.is_continuous:
            raise rlsim.InputError(
                "continuous states cannot be aliased; give the learners features that leave out "
                "some parts, as in rlsim.features('tiles', parts=[0])"
            )
        if not len(inner.states):
            raise rlsim.InputError("only a source that lists its states can be aliased")
        states = list(inner.states) if inner.seen_as is None else inner.seen_as.tolist()
        looks = rlsim.States(dict.fromkeys(states))  # the source may itself be aliased
        renamed = {looks[looks.index(label)]: new for label, new in (self.alias or {}).items()}
        if self.width:
            acting = list(dict.fromkeys(itertools.compress(states, ~inner.terminal)))
            renamed = {label: acting[i - i % self.width] for i, label in enumerate(acting)}
        return attrs.evolve(inner, seen_as=[renamed.get(label, label) for label in states])
