"""Asks each learner whether it accepts a run, and sorts the learners into teams."""

from collections.abc import Hashable, Sequence

import attrs
import numba

from rlsim.compiler.marking import is_compiled
from rlsim.core.basis import Basis
from rlsim.core.errors import InputError, say_once
from rlsim.engine import hooks
from rlsim.engine.bases import Bases
from rlsim.engine.compiled.team import CompiledTeam
from rlsim.engine.control.teams import CompiledActor, PythonActor, check_controller
from rlsim.engine.initial import initial_table, refuse_read_only
from rlsim.engine.teams import DrawingTwinTeam, PythonTeam, Team, TwinTeam, draws, usable_twin
from rlsim.engine.weights import checked_basis
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.view import View


def form_teams(
    specs: Sequence[Spec[Learner]], run: Run, earlier: Sequence[Team] = ()
) -> list[Team]:
    """The teams that play every run like this one. A learner's position is its place in `specs`.

    Those in `earlier` teams have accepted the run, and their features are made. A controller is
    played alone, so its position is 0.
    """
    run = attrs.evolve(run, problem=View(run.problem).problem)
    if run.is_control:
        known = {team.specs[0]: team for team in earlier}
        return [known.get(spec) or _actor(spec, run) for spec in specs]
    kinds = _kinds(tuple(dict.fromkeys(spec.plugin for spec in specs)), run)
    together: dict[tuple[type[Team], Hashable], list[int]] = {}
    bases, fixed = Bases(run), {}
    checked = {
        spec: team.bases.get(position)
        for team in earlier
        for spec, position in zip(team.specs, team.positions, strict=True)
    }
    for position, spec in enumerate(specs):
        if spec not in checked:
            checked[spec] = _accept(spec, run, bases)
        if basis := checked[spec]:
            fixed[position] = basis
        kind = kinds[spec.plugin]
        together.setdefault((kind, kind.key(spec)), []).append(position)
    teams = [kind([specs[p] for p in own], own, run) for (kind, _), own in together.items()]
    for team in teams:
        team.bases = {p: fixed[p] for p in team.positions if p in fixed}
    return teams


def _actor(spec: Spec[Learner], run: Run) -> Team:
    _accept(spec, run, Bases(run))
    kind = _kinds((spec.plugin,), run)[spec.plugin]
    return (CompiledActor if kind is CompiledTeam else PythonActor)([spec], [0], run)


def _kinds(classes: Sequence[type[Learner]], run: Run) -> dict[type, type[Team]]:
    """A wrapper must enclose every learner's hook, so those that have the hook run as Python."""
    subscribed = hooks.subscriptions(classes)
    in_python = set(classes) if not run.compiled else set()
    if any(each.wrapper for each in subscribed["on_transitions"]):
        in_python.update(classes[each.position] for each in subscribed["on_transitions"])
    if any(each.wrapper for hook in hooks.PLAIN_HOOKS for each in subscribed[hook]):
        in_python.update(classes)
        if run.compiled and (marked := [c.__name__ for c in classes if is_compiled(c)]):
            say_once(
                f"{', '.join(marked)} will run as Python, since a learner wraps a per-step hook"
            )
    return {cls: PythonTeam if cls in in_python else _fastest(cls) for cls in classes}


def _fastest(learner: type[Learner]) -> type[Team]:
    if twin := usable_twin(learner):
        if issubclass(learner, LinearLearner | Controller):
            what = "linear" if issubclass(learner, LinearLearner) else "a controller"
            raise InputError(
                f"{learner.__name__} is {what}, so it can have no twin; mark it @rlsim.compiled"
            )
        return DrawingTwinTeam if draws(twin) else TwinTeam
    return CompiledTeam if is_compiled(learner) and not numba.config.DISABLE_JIT else PythonTeam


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
