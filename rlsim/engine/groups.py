"""The ways of playing learners. Each is one class, and `grouping.py` chooses among them."""

import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn, Self, TypeAlias

import numpy as np

from rlsim.core.arrays import Floats, Ints, aligned_zeros
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.events import Run
from rlsim.plugin import Learner, Twin
from rlsim.specs import identity, registry
from rlsim.specs.spec import Spec

Equip: TypeAlias = Callable[[Any, Spec[Learner], int, Floats], None]
"""Takes a new instance, its spec, its row and a table; gives it `values`, `gamma` and `rng`."""


class Group:
    """Settings of one class that are played together.

    It is made once for all runs, and may be pickled. Each run starts a shallow copy.
    """

    releases_gil = False
    takes_blocks = False
    """Whether it has `learn_block`."""
    runs_ahead = True
    """Whether it can pass several checkpoints at once, by `learn_block` or by its stepper."""

    instances: Sequence[Any]
    """What gets `on_run_start`, `on_checkpoint`, `on_run_end` and `informed_states`."""
    stepper: Any
    """What gets the steps, by whichever hooks its class has."""

    def __init__(self, specs: Sequence[Spec[Learner]], rows: Sequence[int], run: Run) -> None:
        self.specs, self.rows = specs, rows
        self.plugin: type = specs[0].plugin
        """The class of the instances."""
        self.labels = [spec.label for spec in specs]
        """For each instance, its name in an error."""
        self.shares: Sequence[tuple[Spec[Learner], int | Ints]] = [*zip(specs, rows, strict=True)]
        """For each instance, its spec and its row, or its rows if it has a last axis over them."""
        self.bases: dict[int, Basis] = {}
        """By row, the features of linear learners, where they are the same in every run."""

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        """Equal for the settings that can share a group."""
        return object()

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))  # several times quicker than the default
        vars(copied).update(vars(self))
        return copied

    def start(self, run: Run, equip: Equip) -> None:
        """Make this run's `instances` and `stepper`."""
        raise NotImplementedError

    def write_values(self, out: Floats) -> None:
        """Copy the tables as they are now to `out`, which is shaped [state, setting]."""
        raise NotImplementedError

    def learn_block(self, batch: Transitions, stops: Ints, out: Floats) -> None:
        """In place of the stepper: take the batch, and write `out[k]` after `stops[k]` steps.

        `out` is shaped [stop, state, setting], and only its last axis is sure to be contiguous.
        There may be no stops, no steps before a stop, and steps after the last.
        """
        raise NotImplementedError

    def before_hook(self, hook: str) -> None:
        """Bring the instances up to date, if the stepper keeps their state elsewhere."""

    def after_start(self) -> None:
        """Get ready for the first step, now that the instances have had `on_run_start`."""


class PlainGroup(Group):
    """One instance of the learner's own class, run by Python."""

    def start(self, run: Run, equip: Equip) -> None:
        self.stepper = self.specs[0].build()
        self.instances = [self.stepper]
        equip(self.stepper, self.specs[0], self.rows[0], np.empty(run.n_values))

    def write_values(self, out: Floats) -> None:
        out[:, 0] = shaped(self.stepper.values, out.shape[:1], self.specs[0])


class TwinGroup(Group):
    """One twin, for settings that differ only in `alpha`."""

    releases_gil, may_draw = True, False

    def __init__(self, specs: Sequence[Spec[Learner]], rows: Sequence[int], run: Run) -> None:
        super().__init__(specs, rows, run)
        twin = usable_twin(specs[0].plugin)
        assert twin is not None
        alphas = [spec.parameters.get("alpha") for spec in specs]
        self.plugin, self._alphas = twin, aligned_zeros((len(specs),))
        self._alphas[:] = [1.0 if alpha is None else alpha for alpha in alphas]
        self.labels = [f"{specs[0].label} (its twin {twin.__name__})"]
        self.shares = [(specs[0], np.array(rows))]
        # A subclass that has its own on_transitions is not served by an inherited learn_block.
        owner = next((base for base in twin.__mro__ if "on_transitions" in vars(base)), object)
        self.takes_blocks = "learn_block" in vars(owner)

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        has_alpha = spec.parameters.get("alpha") is not None
        return identity.apart_from(spec, ["alpha"]), has_alpha, "initial" in spec.given

    def start(self, run: Run, equip: Equip) -> None:
        self.stepper = twin = self.plugin()
        self.instances = [twin]
        twin.learner, twin.alphas = self.specs[0].prototype, self._alphas
        equip(twin, self.specs[0], self.rows[0], aligned_zeros((run.n_states, len(self.rows))))
        if not self.may_draw:
            twin.seed_sequence = _refuse_to_draw

    def write_values(self, out: Floats) -> None:
        out[:] = shaped(self.stepper.values, out.shape, self.specs[0])

    def learn_block(self, batch: Transitions, stops: Ints, out: Floats) -> None:
        self.stepper.learn_block(batch, stops, out)


class DrawingTwinGroup(TwinGroup):
    """A twin for one setting, whose random numbers must not depend on the others."""

    may_draw = True
    key = staticmethod(Group.key)


def usable_twin(learner: type[Learner]) -> type[Twin] | None:
    """The learner's twin, unless that would leave out what the learner reports."""
    twin = registry.twin_for(learner)
    if twin is None:
        return None
    own, twins = hooks.subscriptions([learner]), hooks.subscriptions([twin])
    return twin if all(twins[hook] or not own[hook] for hook in hooks.REPORTING_HOOKS) else None


def draws(twin: type) -> bool:
    """Whether the twin's own methods read `self.rng`."""
    own = [base for base in twin.__mro__ if base not in Twin.__mro__]
    members = [inspect.unwrap(member) for base in own for member in vars(base).values()]
    codes = [member.__code__ for member in members if inspect.isfunction(member)]
    for code in codes:  # which grows, to take in comprehensions and inner functions
        codes += filter(inspect.iscode, code.co_consts)
    return any("rng" in code.co_names for code in codes)


def _refuse_to_draw() -> NoReturn:
    raise InputError(
        "a twin must read self.rng in a method of its own, and pass it on from there; "
        "each setting then gets its own twin and its own numbers"
    )


def shaped(table: Any, shape: tuple[int, ...], spec: Spec[Learner], name: str = "values") -> Any:
    if getattr(table, "shape", None) != shape and np.shape(table) != shape:
        raise InputError(f"{spec.label}: {name} must keep the shape {shape}")
    return table
