"""What a compiled `on_transitions` is given. A batch may have any length, and this has one step."""

from typing import Any, NamedTuple

import numpy as np

from rlsim.compiler.library.operators import refuse
from rlsim.compiler.marking import trusted
from rlsim.compiler.translation import numbers
from rlsim.compiler.translation.code import Code
from rlsim.compiler.translation.replacements import Primitive, replaces
from rlsim.compiler.translation.values import Constant, Items, Value, described
from rlsim.core.transitions import Transition


def _column(name: str) -> property:
    place = Transition._fields.index(name)
    return property(trusted(lambda batch: np.full(1, batch.step[place])))


class _Single(NamedTuple):
    step: Transition


class OneStep(_Single):
    """As a tuple, it has the length and the items of the `Transitions` that it stands for."""

    state = _column("state")
    action = _column("action")
    reward = _column("reward")
    next_state = _column("next_state")
    discount = _column("discount")
    terminated = _column("terminated")
    truncated = _column("truncated")
    rho = _column("rho")

    @property
    @trusted
    def ends(self) -> Any:
        return np.flatnonzero(self.terminated | self.truncated) + 1

    @property
    @trusted
    def rows(self) -> Any:
        refuse("compiled code has no records; write for t in batch")

    def replace(self, **columns: Any) -> Any:
        """See `_replace`."""


@Primitive
def the_step(code: Code, steps: Value) -> Value:
    """Of a transition, or of a batch."""
    steps = numbers.present(code, steps)
    if not (isinstance(steps, Items) and steps.cls in (OneStep, Transition)):
        raise code.refusal(f"feed takes a transition or a batch, not {described(steps)}")
    return steps.items[0] if steps.cls is OneStep else steps


@replaces(OneStep.replace)
@Primitive
def _replace(code: Code, batch: Items, /, **columns: Value) -> Value:
    (step,) = batch.items
    fields = {
        name: code.call(_field, given, Constant(Transition.__annotations__.get(name, float)))
        for name, given in columns.items()
    }
    return Items(OneStep, (code.call(code.attribute(step, "_replace"), **fields),))


@trusted
def _field(given: Any, dtype: Any) -> Any:
    column = np.zeros(1, dtype)
    if np.result_type(column, given) != np.result_type(column):
        refuse("give whole numbers for a state or an action, and flags for an end")
    column[:] = given
    return dtype(column[0])
