"""The ways of playing learners. Each is one class, and `selection.py` chooses among them."""

import functools
import inspect
import itertools
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

import attrs
import numpy as np

from rlsim.core.arrays import Floats, Ints, aligned_zeros
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transitions
from rlsim.engine import hooks
from rlsim.engine.audience import Audience
from rlsim.engine.step_counter import StepCounter
from rlsim.engine.tables import Report
from rlsim.events import Run
from rlsim.loop import emit
from rlsim.plugin import Learner, Twin
from rlsim.specs import identity, registry
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Changes, Posed, rewritten
from rlsim.streams.blocks import Stops

if TYPE_CHECKING:
    from rlsim.engine.weights import Weights


class Member(NamedTuple):
    """One instance of a team: a learner, or a twin that stands for several."""

    spec: Spec[Learner]
    positions: int | Ints
    """Each question has all the learners in turn. A twin has one for each column of its table."""
    label: str
    question: int = 0
    """The number of the one that it answers."""
    changes: Changes = {}  # noqa: RUF012 (it is never changed)

    @property
    def turn(self) -> int:
        """Its first position. Members are made, started and ended in this order."""
        return self.positions if isinstance(self.positions, int) else int(self.positions[0])


class Answering(NamedTuple):
    """The instances that answer one question. A wrapper of a hook encloses only these."""

    first: int
    """The place of the first among all the instances."""
    member: Member
    audience: Audience


def by_question(
    members: Sequence[Member], instances: Sequence[Any], counter: StepCounter
) -> list[Answering]:
    groups = []
    for _, places in itertools.groupby(range(len(members)), lambda i: members[i].question):
        first, *others = places
        own = slice(first, first + 1 + len(others))
        audience = Audience(instances[own], [member.label for member in members[own]], counter)
        groups.append(Answering(first, members[first], audience))
    return groups


@attrs.define
class Findings:
    """What set-ups have found out about a team. All its copies share it."""

    repeats: bool = False
    """As far as is known, it starts every run alike and can go back to a template."""
    releases_gil: bool = False
    why_python: str = ""
    """Why a marked parent has had to run as Python, if it has."""


class Team:
    """Learners that are played together. It is planned once, and each set-up has a shallow copy."""

    takes_blocks = False
    """Whether `learn_block` can pass checkpoints. A set-up may find that it cannot."""
    reports: Sequence[Report] = ()
    """What a compiled `on_checkpoint` returned, in the latest call that passed checkpoints."""

    def __init__(self, members: Sequence[Member], run: Run) -> None:
        self.members, self.specs = members, [member.spec for member in members]
        self.positions = [member.turn for member in members]
        self.bases: dict[int, Basis] = {}
        """By position, the features of linear learners, where they are the same in every run."""
        self.findings = Findings()

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        """Equal for the settings that can share a team."""
        return None

    @staticmethod
    def key_of_question(question: Posed) -> Hashable:
        """The same for questions."""
        return None

    def __copy__(self) -> Self:
        copied = object.__new__(type(self))  # several times quicker than the default
        vars(copied).update(vars(self))
        return copied

    def build(self, member: Member, n_values: int) -> tuple[Any, Floats]:
        """A new instance, and room for its table."""
        return member.spec.build(), np.empty(n_values)

    def field(self, instances: Sequence[Any], counter: StepCounter) -> None:
        """Take the members' instances, which have their tables and have yet to hear anything."""
        self.instances, self.counter = instances, counter

    @functools.cached_property
    def answering(self) -> list[Answering]:
        return by_question(self.members, self.instances, self.counter)

    @functools.cached_property
    def audience(self) -> Audience:
        """Of a team that has one question."""
        ((_, _, audience),) = self.answering
        return audience

    def before_start(self, runs: Sequence[Run]) -> None:
        """The instances are about to have `on_run_start`, each with its question's run."""

    def get_ready(self, run: Run) -> None:
        """For the first step, now that the instances have had `on_run_start`."""

    @property
    def is_sealed(self) -> bool:
        """Once it is ready: no other plugin could change what it learns, nor tell when it does."""
        return False

    @property
    def reads_features_to_start(self) -> bool:
        return False

    @property
    def compiles_checkpoints(self) -> bool:
        """Once it is ready: it calls `on_checkpoint` itself."""
        return False

    @property
    def may_watch_others(self) -> bool:
        """Once it is ready: the `on_checkpoint` that it calls might read what others change."""
        return False

    def hear(self, steps: Transitions) -> None:
        """Learn from steps among which no checkpoint falls."""
        for _, member, audience in self.answering:
            emit(rewritten(steps, member.changes), audience)

    def learn_block(self, batch: Transitions, stops: Stops, out: Floats) -> None:
        """Learn from a batch, and write the tables to `out[k]` at each stop.

        `out` is shaped [stop, entry, setting], and only its last axis is sure to be contiguous.
        There may be no stops, no steps before a stop, and steps after the last. Where a run
        restarts, it then goes back to its template.
        """
        passed, ends = self.counter.passed, [*stops.steps.tolist(), len(batch)]
        for k, (begin, end) in enumerate(itertools.pairwise([0, *ends])):
            if begin < end:
                self.hear(batch[begin:end])
            self.counter.passed = passed + end
            if k < len(out):
                self.write_values(out[k])
        self.counter.passed = passed

    def checkpoint(self, out: Floats) -> None:
        """It has heard all the steps before a checkpoint."""
        self.write_values(out)

    def write_values(self, out: Floats) -> None:
        """Copy the tables as they are now to `out`, which is shaped [entry, setting]."""
        for column, instance in enumerate(self.instances):
            out[:, column] = shaped(instance.values, out.shape[:1], self.specs[column])

    def write_back(self, hook: str) -> None:
        """Bring the instances up to date for this hook, if their state is kept elsewhere."""

    def make_template(self, later: Sequence[int], weights: "Weights") -> bool:
        """Keep the state as it is now, to start the runs with these numbers from, if it can."""
        return False


class PythonTeam(Team):
    """All the learners whose own classes are run by Python. Each hears a step before the next."""


class TwinTeam(Team):
    """One twin, for one question and settings that differ only in `alpha`."""

    may_draw = False

    def __init__(self, members: Sequence[Member], run: Run) -> None:
        super().__init__(members, run)
        specs = self.specs
        twin = usable_twin(specs[0].plugin)
        assert twin is not None
        alphas = [spec.parameters.get("alpha") for spec in specs]
        self._twin, self._alphas = twin, aligned_zeros((len(specs),))
        self._alphas[:] = [1.0 if alpha is None else alpha for alpha in alphas]
        label = f"{members[0].label} (its twin {twin.__name__})"
        self.members = [members[0]._replace(positions=np.array(self.positions), label=label)]
        # A subclass that has its own on_transitions is not served by an inherited learn_block.
        owner = next((base for base in twin.__mro__ if "on_transitions" in vars(base)), object)
        reports = hooks.subscriptions([twin])["on_checkpoint"]
        self.takes_blocks = "learn_block" in vars(owner) and not reports
        self.findings.repeats = self._spans_runs = bool(vars(twin).get("spans_runs"))
        self._has_template, self.findings.releases_gil = False, True
        block: Any = getattr(twin, "learn_block", None)
        if self._spans_runs and self.takes_blocks and len(inspect.signature(block).parameters) < 5:
            raise InputError(
                f"{twin.__name__} has spans_runs, so write "
                "learn_block(self, batch, stops, out, restarts=None)"
            )

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        has_alpha = spec.parameters.get("alpha") is not None
        return identity.apart_from(spec, ["alpha"]), has_alpha, "initial" in spec.given

    @staticmethod
    def key_of_question(question: Posed) -> Hashable:
        return question

    def build(self, member: Member, n_values: int) -> tuple[Any, Floats]:
        twin = self._twin()
        twin.learner, twin.alphas = member.spec.prototype, self._alphas
        return twin, aligned_zeros((n_values, len(self.specs)))

    def field(self, instances: Sequence[Any], counter: StepCounter) -> None:
        super().field(instances, counter)
        if not self.may_draw:
            instances[0].seed_sequence = _refuse_to_draw

    def learn_block(self, batch: Transitions, stops: Stops, out: Floats) -> None:
        if not self.takes_blocks:
            super().learn_block(batch, stops, out)
            return
        batch = rewritten(batch, self.members[0].changes)
        if self._has_template:
            self.instances[0].learn_block(batch, stops.steps, out, stops.restarts)
        else:
            self.instances[0].learn_block(batch, stops.steps, out)

    def write_values(self, out: Floats) -> None:
        out[:] = shaped(self.instances[0].values, out.shape, self.specs[0])

    @property
    def is_sealed(self) -> bool:
        return self._spans_runs

    def make_template(self, later: Sequence[int], weights: "Weights") -> bool:
        self._has_template = self.instances[0].spans_runs and not self.may_draw
        return self._has_template


class DrawingTwinTeam(TwinTeam):
    """A twin for one setting, whose random numbers must not depend on the others."""

    may_draw = True

    @staticmethod
    def key(spec: Spec[Learner]) -> Hashable:
        return object()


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
