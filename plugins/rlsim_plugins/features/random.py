import hashlib
from collections.abc import Hashable

import attrs
import numpy as np
from attrs import validators

import rlsim


@attrs.define(slots=False, kw_only=True)
class Random(rlsim.Features):
    """Random features, which depend on a state's label and on `seed` alone."""

    count: int = attrs.field(default=8, validator=validators.ge(1))
    """The number of features."""
    active: int | None = attrs.field(default=None, validator=validators.optional(validators.ge(1)))
    """Set this many to 1 and the rest to 0. By default each is normal, with variance 1 / count."""
    seed: int = attrs.field(default=0, validator=validators.ge(0))
    """Another seed gives other features. The run's seed does not affect them."""

    def __attrs_post_init__(self) -> None:
        if (self.active or 0) > self.count:
            raise ValueError(f"active={self.active} is more than the {self.count} features")

    def matrix(self, states: rlsim.States) -> rlsim.Floats:
        rlsim.Basis.refuse_oversize(len(states), self.count)
        return np.array([self.row(label) for label in states], float)

    def row(self, label: Hashable) -> rlsim.Array:
        key = int.from_bytes(hashlib.sha256(_text(label).encode(errors="surrogatepass")).digest())
        rng = np.random.default_rng([self.seed, key])
        if self.active is None:
            return rng.normal(0.0, self.count**-0.5, self.count)
        return rng.permutation(self.count) < self.active


def _text(label: Hashable) -> str:
    """The same in every process, which the order of a set's items is not."""
    if isinstance(label, tuple | frozenset):
        order = sorted if isinstance(label, frozenset) else list
        return f"({', '.join(order(map(_text, label)))})"
    return repr(label.item() if isinstance(label, np.generic) else label)
