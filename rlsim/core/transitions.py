"""Experience, one step at a time and as columns."""

import itertools
import operator
import reprlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from rlsim.core.arrays import Array, read_only
from rlsim.core.errors import InputError, unknown


class Transition(NamedTuple):
    """One step, as `on_transition` receives it. `_replace(reward=0.0)` gives a changed copy."""

    state: int
    """The index of the state that was left."""
    action: int
    """The index of the action."""
    reward: float
    """The reward, received on leaving `state`."""
    next_state: int
    """The index of the next state. It is valid even if the step terminated."""
    discount: float
    """γ, or 0 if the step terminated. Under a question it may differ from step to step."""
    terminated: bool
    """Whether the episode reached its end, so that nothing follows."""
    truncated: bool
    """Whether the episode was cut, so that its future is unseen. Never set with `terminated`."""
    rho: float
    """The importance ratio, which is the action's probability under the policy over that under the
    behaviour. Under `predict="q"` it is the ratio of the next action.
    """


# One record a step, so that a batch is sliced, and handed to a kernel, as a single array.
ROW = np.dtype(
    [
        ("state", np.int64),
        ("action", np.int64),
        ("reward", np.float64),
        ("next_state", np.int64),
        ("discount", np.float64),
        ("rho", np.float64),
        ("terminated", np.bool_),
        ("truncated", np.bool_),
    ],
    align=True,
)
_AS_ROW = operator.attrgetter(*ROW.names or ())
_WANTED = {"i": "a whole number", "f": "a number", "b": "True or False"}


class Column:
    """Shows one field of its owner's `rows` as an array."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, batch: Any, owner: type) -> Array:
        column: Array = cast(Array, self) if batch is None else batch.rows[self.name]
        return column

    def __set__(self, batch: Any, value: Any) -> None:
        raise AttributeError(f"{self.name} is read-only; use batch.replace({self.name}=...)")


class Transitions:
    """A batch of consecutive steps, with each field of `rlsim.Transition` as a read-only array.

    Iterating gives each step, and a slice or a mask gives a smaller batch::

        batch = rlsim.Transitions.of(
            state=[0, 1], reward=[0.0, 5.0], next_state=[1, 2], terminated=[False, True]
        )
        clipped = batch.replace(reward=batch.reward.clip(-1, 1))
    """

    __slots__ = ("_rows",)

    state = Column()
    action = Column()
    reward = Column()
    next_state = Column()
    discount = Column()
    terminated = Column()
    truncated = Column()
    rho = Column()

    def __init__(self, rows: Array) -> None:
        self._rows = read_only(rows) if rows.flags.writeable else rows

    @classmethod
    def of(
        cls, *, state: ArrayLike, reward: ArrayLike, next_state: ArrayLike, **others: ArrayLike
    ) -> Self:
        """Make a batch from columns. Any column but `state` may be one value for all the steps.

        Args:
            state: The index of each step's state.
            reward: The rewards.
            next_state: The indices of the next states.
            others: `action` (0 by default), `terminated` and `truncated` (false), `rho` (1) and
                `discount`. Leave `discount` out, for rlsim to set.
        """
        rows = np.zeros(np.size(state), ROW)
        columns = {"state": state, "reward": reward, "next_state": next_state, "rho": 1.0}
        return cls(_fill(rows, columns | others))

    @classmethod
    def listed(cls, steps: Iterable[Transition]) -> Self:
        """A batch from single steps."""
        rows = np.array(list(map(_AS_ROW, steps)), ROW)
        rows["discount"][(rows["discount"] == 0.0) & ~rows["terminated"]] = -0.0  # as in `_fill`
        return cls(rows)

    @classmethod
    def join(cls, batches: Iterable["Transitions"]) -> Self:
        """The batches end to end."""
        parts = [batch.rows.view(np.uint8) for batch in batches]  # bytes copy faster than records
        return cls(np.concatenate(parts).view(ROW) if parts else np.empty(0, ROW))

    @property
    def rows(self) -> Array:
        """The steps as one record array, for an `rlsim.kernel` to read as `rows[i].reward`."""
        return self._rows

    @property
    def ends(self) -> Array:
        """The position just past each episode's last step."""
        return np.flatnonzero(self.terminated | self.truncated) + 1

    def replace(self, **columns: ArrayLike) -> "Transitions":
        """Return a copy with some columns changed, each to an array or to one value."""
        return Transitions(_fill(self._rows.view(np.uint8).copy().view(ROW), columns))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, steps: slice | Array) -> "Transitions":
        if isinstance(steps, slice):
            return Transitions(np.ascontiguousarray(self._rows[steps]))
        return Transitions(self._rows.take(np.flatnonzero(steps) if steps.dtype == bool else steps))

    def __iter__(self) -> Iterator[Transition]:
        columns = [self._rows[name].tolist() for name in Transition._fields]
        # Several times quicker than calling Transition(...) for each step.
        return map(tuple.__new__, itertools.repeat(Transition), zip(*columns, strict=True))

    def one_by_one(self) -> Iterator["Transitions"]:
        rows = self._rows
        return (OneStep(step, rows[i : i + 1]) for i, step in enumerate(self))


class OneStep(Transitions):
    """A batch of one, which costs Python little more than the step. `rows` may be at hand."""

    __slots__ = ("step",)

    def __init__(self, step: Transition, rows: Array | None = None) -> None:
        self.step = step
        if rows is not None:
            self._rows = rows

    def __getattr__(self, name: str) -> Array:
        if name != "_rows":
            raise AttributeError(f"'Transitions' object has no attribute {name!r}")
        self._rows = read_only(np.array([_AS_ROW(self.step)], ROW))
        return self._rows

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Transition]:
        return iter((self.step,))


def _fill(rows: Array, columns: dict[str, Any]) -> Array:
    for name, column in columns.items():
        if name not in Transition._fields:
            raise unknown("column", name, Transition._fields)
        given, field = np.asarray(column), rows[name]
        try:
            with np.errstate(invalid="ignore"):
                field[:] = given
        except (TypeError, ValueError, OverflowError):
            raise InputError(
                f"{name} must be {_WANTED[field.dtype.kind]}, or one for each of the "
                f"{len(rows)} steps, not {reprlib.repr(given.tolist())}"
            ) from None
        if field.dtype.kind != "f" and not np.can_cast(given.dtype, field.dtype):
            for changed in np.broadcast_to(given, field.shape)[field != given][:1].tolist():
                raise InputError(f"{name} must be {_WANTED[field.dtype.kind]}, not {changed!r:.60}")
        if name == "discount":
            field[field == 0.0] = -0.0  # the sign tells a 0 that was given from a column left out
    return rows
