"""The checks that a twin, or a class's compiled form, learns what its Python learns."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import attrs
import numba
import numpy as np
import pandas as pd

from rlsim.compiler import marking
from rlsim.compiler.marking import is_compiled
from rlsim.compiler.translation.code import Refusal
from rlsim.core.arrays import Array
from rlsim.core.errors import InputError
from rlsim.core.transitions import Transition
from rlsim.engine.children import Child
from rlsim.engine.equipping import predicts
from rlsim.engine.selection import form_teams
from rlsim.engine.teams import PythonTeam
from rlsim.events import Run
from rlsim.hookspecs import hookimpl
from rlsim.learning.controller import Controller
from rlsim.plugin import Features, Learner, Recorder, Source
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import sweep
from rlsim.testing import features, worlds
from rlsim.testing.drawing import default_problem, is_continuous
from rlsim.testing.linear import with_features, with_shared_features
from rlsim.testing.samples import Moves, Sample
from rlsim.testing.tasks import varied_for
from rlsim.testing.teaching import Lesson, teach
from rlsim.testing.variants import gammas
from rlsim.testing.verdicts import (
    USE_THE_STEPS_DISCOUNT,
    Fault,
    NotApplicable,
    Refused,
    contrasted,
    expect_same,
    same,
    with_no_one_gamma,
)
from rlsim.testing.watching import acted_in, recorded

# Steps go forward, stay put or go back, and pay amounts of both signs and many sizes.
_SHORT = Moves((1, 0, -1), (0.75, 0.15, 0.1), ((0.3, -2.7, 0.0), (-0.05, 1e-5, 13.1)))
_SLOW = Moves((1, 0, -1), (0.1, 0.7, 0.2), ((-1234.5, 0.7, 1.0), (2100.3, -1.0, -0.01)))
# Off-policy, rho differs from state to state, and is 0, below 1, 1 and above 1.
_VARIED = Sample(policy=(0.8, 1.0, 0.5, 0.1), behaviour=(0.35, 0.6, 0.5, 0.7), moves=_SHORT)
_VARYING: dict[str, Sequence[Any]] = {"shares": [(1.0, 0.5, 0.0, 0.75, 1.0)]}
_STREAMS: dict[str, tuple[Sample, dict[str, Sequence[Any]]]] = {
    "whole episodes": (_VARIED, {"gamma": gammas(1.0, 0.8)}),
    "episodes cut after 4 steps, in batches of 3": (
        attrs.evolve(_VARIED, time_limit=4, batch=3),
        {"ending": ("limited", "irregular")},
    ),
    "a stream with no episodes": (attrs.evolve(_VARIED, batch=7), {"ending": ("never",)}),
    "discounted episodes": (attrs.evolve(_VARIED, episodes=20), {}),
    "long episodes with large rewards": (attrs.evolve(_VARIED, episodes=3, moves=_SLOW), {}),
    "cut episodes whose discount varies, and is 0 on some steps that go on": (
        attrs.evolve(_VARIED, time_limit=7, batch=5),
        {"ending": ("limited", "irregular", "whole"), **_VARYING},
    ),
    "a stream with no episodes, whose discount varies": (
        attrs.evolve(_VARIED, batch=7),
        {"ending": ("never",), **_VARYING},
    ),
}
_INITIAL = (-0.7, 0.2, 1.9, -3.1, 0.4)
_LONG_RUN = 3000


def twin(spec: Spec[Learner]) -> None:
    """Its twin learns the same tables, and returns the same columns."""
    stand_in = registry.twin_for(spec.plugin)
    if stand_in is None:
        raise NotApplicable("it has no twin")
    _compare(
        spec,
        stand_in.__name__,
        "the twin differs from its class; it must carry open episodes from one batch to the "
        "next, treat rewards and rho as the class does, and use alphas[j] for column j",
        "the twin reports something else; it must return the columns of its class, "
        "with a last axis for the alphas where they differ",
    )


def is_marked(spec: Spec[Any]) -> bool:
    """Whether it is `@rlsim.compiled`, or is a source whose environment is.

    Of the built-in sources, only the continuous ones are asked.
    """
    if isinstance(spec.prototype, Source) and is_continuous(spec):
        with contextlib.suppress(Exception):  # which the check `stream` will show
            return is_compiled(worlds.environment_class(default_problem(spec)))
    home = getattr(spec.plugin, "control_problem", Source).__module__
    if registry.is_built_in(home):
        return is_compiled(spec.plugin)
    with contextlib.suppress(Exception):  # which the check `stream` will show
        problem = spec.prototype.control_problem(spec.plugin.default_gamma)
        world = problem.environment(np.random.default_rng(0))
        with contextlib.closing(world):
            world.reset()
        return is_compiled(type(world))
    return False


def compiled(spec: Spec[Any]) -> None:
    """It compiles, and then gives what its Python gives."""
    if not is_marked(spec):
        raise NotApplicable("it is not marked @rlsim.compiled")
    if numba.config.DISABLE_JIT:
        raise NotApplicable("NUMBA_DISABLE_JIT is set")
    cause = (
        "its result hangs on the last bits of a sum, which NumPy adds in another order, "
        "or on something that other settings change too; if neither, this is a fault in rlsim"
    )
    try:
        if isinstance(spec.prototype, Source):
            (worlds.compare if is_continuous(spec) else _compare_worlds)(spec, cause)
        elif isinstance(spec.prototype, Features):
            features.compare(spec, cause)
        elif isinstance(spec.prototype, Recorder):
            fed = "a short run, to the class and to its compiled form"
            plain, fast = (recorded(spec, 0, None, compiled=each) for each in (False, True))
            expect_same(plain, fast, fed, cause)
        elif isinstance(spec.prototype, Controller) or predicts(spec.plugin):
            for each in with_shared_features(spec):
                _compare_acting(each, cause)
        elif registry.twin_for(spec.plugin):  # which runs in its place, except under a parent
            (parent,) = sweep(_Parent, Learner, {"inner": spec})
            _compare(parent, "its compiled form, as a child", cause, cause)
        else:
            for each in with_shared_features(spec):
                _compare(each, "its compiled form", cause, cause)
    except Refusal as refusal:
        raise Fault(
            "its hooks, to the compiler", "machine code", "a refusal", str(refusal)
        ) from None


@marking.compiled
@attrs.define(slots=False, kw_only=True)
class _Parent(Learner):
    inner: Any
    uses_rho = True

    def accept(self, run: Run) -> None:
        Child.accept(self.inner, run)

    @hookimpl
    def on_run_start(self, run: Run) -> None:
        self.child = Child(self, self.inner, run)

    @hookimpl
    def on_transition(self, transition: Transition) -> None:
        self.child.feed(transition)
        self.values = self.child.values


def _compare_worlds(spec: Spec[Source], cause: str) -> None:
    plain, fast = (acted_in(spec, compiled=each) for each in (False, True))
    fed = "a controller's actions, to its environment and to the compiled form of that"
    for name in plain:
        if not _same_cells(plain[name].to_numpy(), fast[name].to_numpy()):
            got = contrasted(plain[name].to_numpy(), fast[name].to_numpy())
            raise Fault(fed, f"the same {name} from both", got, cause)


def _compare(spec: Spec[Learner], stand_in: str, if_tables: str, if_columns: str) -> None:
    compared = False
    is_twin = bool(registry.twin_for(spec.plugin))
    in_blocks = not is_twin  # a twin's have a check of their own
    policies = (False, True) if _accepts_off_policy(spec) else (False,)
    for pairs, off_policy, fed in itertools.product((False, True), policies, _STREAMS):
        sample, choices = _STREAMS[fed]
        choices = choices | {"pairs": [pairs], "off_policy": [off_policy]}
        fed += ", off-policy" * off_policy + ', under predict="q"' * pairs
        try:
            specs, run = _with_other_alphas(spec, sample, choices)
        except Refused:
            continue
        if isinstance(form_teams(specs, run)[0], PythonTeam):
            break
        initial, varies = np.resize(_INITIAL, run.n_states), run.problem.discount_varies
        try:
            plain = teach(specs, run, initial=initial)
        except Exception:
            # It is a learner of V and says so by failing, or else the check `discount` fails it.
            if (pairs and compared) or varies:
                continue
            raise
        # It may wait long for its first update.
        if same(plain.final, initial) and sample.moves is _SHORT:
            run = attrs.evolve(sample, episodes=_LONG_RUN).taken_by(spec, **choices)
            plain = teach(specs, run, initial=initial)
        fed += f", to the class and to {stand_in}"
        with with_no_one_gamma(fed) if varies else contextlib.nullcontext():
            fast = teach(specs, run, initial=initial, compiled=True, in_blocks=in_blocks)
        if fast.why_python:
            raise NotApplicable(f"it runs as Python, since {fast.why_python}")
        cause = f"the two agree under one discount, and differ here; {USE_THE_STEPS_DISCOUNT}"
        expect_same(plain.history, fast.history, fed, cause if varies and is_twin else if_tables)
        _expect_same_columns(plain, fast, fed, if_columns)
        compared |= bool((np.isfinite(plain.history) & (plain.history != initial)).any())
    if not compared:
        raise Fault(
            f"every test stream that it accepts, to the class and to {stand_in}",
            "tables to compare",
            "none",
            "it refuses the streams, learns nothing from them, or has a hook that keeps it in "
            "Python: a wrapper, or an on_checkpoint or on_run_end that its twin lacks; "
            "check it with other parameters, or waive this check",
        )


def _accepts_off_policy(spec: Spec[Learner]) -> bool:
    """Asked once, since a refusal has to try every variant."""
    try:
        return spec.prototype.uses_rho and bool(_VARIED.taken_by(spec, off_policy=[True]))
    except Refused:
        return False


def _compare_acting(spec: Spec[Learner], cause: str) -> None:
    run = varied_for(spec).taken_by(spec)
    if isinstance(form_teams([spec], run)[0], PythonTeam):
        raise NotApplicable("it wraps a per-step hook, so it runs as Python")
    fed = "a task with chance and cuts, to the class and to its compiled form"
    for initial in (None,) if predicts(spec.plugin) else (None, np.resize(_INITIAL, run.n_values)):
        plain, fast = (teach(spec, run, initial=initial, compiled=each) for each in (False, True))
        if fast.why_python:
            raise NotApplicable(f"it runs as Python, since {fast.why_python}")
        expect_same(plain.history, fast.history, fed, cause)
        expect_same(plain.steps.action, fast.steps.action, fed, cause)
        _expect_same_columns(plain, fast, fed, cause)


def _expect_same_columns(plain: Lesson, fast: Lesson, fed: str, cause: str) -> None:
    for name in plain.returned | fast.returned:
        own, others = (each.returned.get(name, np.empty(0)) for each in (plain, fast))
        if not _same_cells(own, others):
            raise Fault(
                fed,
                f"{name} to be the same from both",
                contrasted(own, others),
                cause,
            )


def _same_cells(a: Array, b: Array) -> bool:
    return same(a, b) if object not in (a.dtype, b.dtype) else pd.Series(a).equals(pd.Series(b))


def _with_other_alphas(
    spec: Spec[Learner], sample: Sample, choices: dict[str, Sequence[Any]]
) -> tuple[list[Spec[Learner]], Run]:
    """The learner and its run, with any of three more step sizes that it allows there."""
    specs, run = [spec], sample.taken_by(spec, **choices)
    for alpha in (0.02, 0.1, 0.25) if "alpha" in spec.parameters else ():
        try:
            other = sweep(spec.plugin, Learner, {**spec.given, "alpha": alpha})
            other = [with_features(each, spec.parameters.get("features")) for each in other]
            form_teams(other, run)
        except InputError:
            continue
        specs += other
    return specs, run
