"""Asks each learner whether it accepts a run, and sorts the learners into groups."""

from collections.abc import Hashable, Sequence

import attrs
import numba

from rlsim.compiler.marking import is_compiled
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError, say_once
from rlsim.engine import hooks
from rlsim.engine.bases import Bases
from rlsim.engine.compiled import CompiledGroup
from rlsim.engine.control.groups import CompiledActor, PlainActor, check_controller
from rlsim.engine.groups import DrawingTwinGroup, Group, PlainGroup, TwinGroup, draws, usable_twin
from rlsim.engine.initial import initial_table, refuse_read_only
from rlsim.engine.weights import checked_basis
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.view import View


def group_learners(
    specs: Sequence[Spec[Learner]], run: Run, earlier: Sequence[Group] = ()
) -> list[Group]:
    """The groups that every run like this one plays. A learner's row is its place in `specs`.

    Those in `earlier` groups have accepted the run, and their features are made. A controller is
    played alone, so its row is 0.
    """
    if run.problem.seen_as is not None:
        run = attrs.evolve(run, problem=View(run.problem).problem)
    if run.is_control:
        known = {group.specs[0]: group for group in earlier}
        return [known.get(spec) or _actor(spec, run) for spec in specs]
    classes = tuple(dict.fromkeys(spec.plugin for spec in specs))
    kinds = _kinds(classes, run)
    together: dict[tuple[type[Group], Hashable], list[int]] = {}
    bases, fixed = Bases(run), {}
    checked = {s: g.bases.get(r) for g in earlier for s, r in zip(g.specs, g.rows, strict=True)}
    for row, spec in enumerate(specs):
        if spec not in checked:
            checked[spec] = _accept(spec, run, bases)
        if basis := checked[spec]:
            fixed[row] = basis
        kind = kinds[spec.plugin]
        together.setdefault((kind, kind.key(spec)), []).append(row)
    groups = [kind([specs[row] for row in rows], rows, run) for (kind, _), rows in together.items()]
    for group in groups:
        group.bases = {row: fixed[row] for row in group.rows if row in fixed}
    return groups


def _actor(spec: Spec[Learner], run: Run) -> Group:
    _accept(spec, run, Bases(run))
    kind = _kinds((spec.plugin,), run)[spec.plugin]
    return (CompiledActor if kind is CompiledGroup else PlainActor)([spec], [0], run)


def _kinds(classes: Sequence[type[Learner]], run: Run) -> dict[type, type[Group]]:
    subscribed = hooks.subscriptions(classes)
    # A wrapper must enclose every learner's step, so then all of them run as Python.
    wrapped = any(each.wrapper for hook in hooks.PLAIN_HOOKS for each in subscribed[hook])
    if wrapped and run.compiled and (marked := [c.__name__ for c in classes if is_compiled(c)]):
        say_once(f"{', '.join(marked)} will run as Python, since a learner wraps a per-step hook")
    return {cls: _fastest(cls) if run.compiled and not wrapped else PlainGroup for cls in classes}


def _fastest(learner: type[Learner]) -> type[Group]:
    if twin := usable_twin(learner):
        if issubclass(learner, LinearLearner | Controller):
            what = "linear" if issubclass(learner, LinearLearner) else "a controller"
            raise InputError(
                f"{learner.__name__} is {what}, so it can have no twin; mark it @rlsim.compiled"
            )
        return DrawingTwinGroup if draws(twin) else TwinGroup
    return CompiledGroup if is_compiled(learner) and not numba.config.DISABLE_JIT else PlainGroup


def _accept(spec: Spec[Learner], run: Run, bases: Bases) -> Basis | None:
    """Refuse a learner that cannot take this run. Return the features that all its runs share."""
    learner = spec.prototype
    if run.problem.off_policy and not learner.uses_rho:
        raise InputError(
            f"{spec.label} would learn the behaviour's values, not the policy's: "
            "off-policy runs need a learner with uses_rho = True"
        )
    try:
        if isinstance(learner, Controller):
            check_controller(learner, run)
        elif not isinstance(learner, LinearLearner):
            refuse_read_only(spec.plugin, "values")
        if run.n_states:
            initial_table(learner.initial, run.problem.entries.states, strict=True)
        learner.accept(run)
        return checked_basis(spec, run, bases) if isinstance(learner, LinearLearner) else None
    except InputError as error:
        raise InputError(f"{spec.label}: {error}") from None
