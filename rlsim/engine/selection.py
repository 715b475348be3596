"""Asks each learner whether it accepts a run, and sorts the learners into teams."""

import numbers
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
from rlsim.engine.equipping import check_predictor, keeps_a_table, needs_finite_states, predicts
from rlsim.engine.initial import initial_table, refuse_read_only
from rlsim.engine.teams import (
    DrawingTwinTeam,
    Member,
    PythonTeam,
    Team,
    TwinTeam,
    draws,
    usable_twin,
)
from rlsim.engine.weights import checked_basis
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner, LinearLearner
from rlsim.specs.spec import Spec
from rlsim.streams.asking import Posed
from rlsim.streams.view import View


def form_teams(
    specs: Sequence[Spec[Learner]],
    run: Run,
    earlier: Sequence[Team] = (),
    questions: Sequence[Posed] = (),
) -> list[Team]:
    """The teams that play every run like this one. Each question has all of `specs` in turn.

    Those in `earlier` teams have accepted the run, and their features are made. A controller is
    played alone, so its position is 0.
    """
    view, questions = View(run.problem), questions or [Posed(run.problem)]
    run = attrs.evolve(run, problem=view.problem)
    if run.is_control:
        known = {team.specs[0]: team for team in earlier}
        bases = Bases(run)
        return [known.get(spec) or _actor(spec, run, bases) for spec in specs]
    classes = tuple(dict.fromkeys(spec.plugin for spec in specs))
    kinds = _kinds(classes, run, bool(questions[0].problem.question))
    checked = {
        spec: team.bases.get(position)
        for team in earlier
        for spec, position in zip(team.specs, team.positions, strict=True)
    }
    if new := [spec for spec in specs if spec not in checked]:
        runs = [attrs.evolve(run, problem=view.seen(each.problem)) for each in questions]
        bases = Bases(run)
        checked |= {spec: _accept(spec, runs, bases) for spec in new}
    keys = [kinds[spec.plugin].key(spec) for spec in specs]
    together: dict[tuple[type[Team], Hashable, Hashable], list[Member]] = {}
    for number, question in enumerate(questions):
        for place, (spec, key) in enumerate(zip(specs, keys, strict=True)):
            kind, label = kinds[spec.plugin], question.problem.naming(spec.label)
            member = Member(spec, number * len(specs) + place, label, number, question.changes)
            together.setdefault((kind, key, kind.key_of_question(question)), []).append(member)
    teams = [kind(members, run) for (kind, _, _), members in together.items()]
    for team in teams:
        own = zip(team.positions, team.specs, strict=True)
        team.bases = {position: basis for position, spec in own if (basis := checked[spec])}
    return teams


def _actor(spec: Spec[Learner], run: Run, bases: Bases) -> Team:
    basis = _accept(spec, [run], bases)
    kind = _kinds((spec.plugin,), run)[spec.plugin]
    actor = CompiledActor if kind is CompiledTeam else PythonActor
    team = actor([Member(spec, 0, spec.label)], run)
    team.bases = {0: basis} if basis else {}
    return team


def _kinds(
    classes: Sequence[type[Learner]], run: Run, has_questions: bool = False
) -> dict[type, type[Team]]:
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
    # How many questions there are must not count, or one's last bits would depend on the others.
    asked_of = run.n_states if has_questions else 0
    return {cls: PythonTeam if cls in in_python else _fastest(cls, asked_of) for cls in classes}


def _fastest(learner: type[Learner], asked_of: int) -> type[Team]:
    """`asked_of` is the number of states, if it is known and questions are asked."""
    twin = usable_twin(learner)
    if twin and not 0 < asked_of < twin.fewest_states_for_questions:
        if issubclass(learner, LinearLearner | Controller):
            what = "linear" if issubclass(learner, LinearLearner) else "a controller"
            raise InputError(
                f"{learner.__name__} is {what}, so it can have no twin; mark it @rlsim.compiled"
            )
        return DrawingTwinTeam if draws(twin) else TwinTeam
    return CompiledTeam if is_compiled(learner) and not numba.config.DISABLE_JIT else PythonTeam


def _accept(spec: Spec[Learner], runs: Sequence[Run], bases: Bases) -> Basis | None:
    """Refuse a learner that cannot take each question's run. Return the features of every run."""
    learner, run, label = spec.prototype, runs[0], spec.label
    for problem in (each.problem for each in runs if each.problem.off_policy):
        if not learner.uses_rho:
            raise InputError(
                f"{problem.naming(label)} would learn the behaviour's values, not the policy's: "
                "off-policy runs need a learner with uses_rho = True"
            )
    try:
        if run.problem.is_continuous:
            _check_for_continuous_states(spec, run)
        if predicts(spec.plugin):
            check_predictor(spec, run)
        if isinstance(learner, Controller):
            check_controller(spec, run)
        elif not isinstance(learner, LinearLearner):
            refuse_read_only(spec.plugin, "values")
        if run.n_states:
            initial_table(learner.initial, run.problem.entries.states, strict=True)
        for each in runs:
            label = each.problem.naming(spec.label)
            learner.accept(each)
        label = spec.label
        return checked_basis(spec, run, bases) if isinstance(learner, LinearLearner) else None
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def _check_for_continuous_states(spec: Spec[Learner], run: Run) -> None:
    """Any other that keeps a table may yet turn out to be a parent."""
    if keeps_a_table(spec.plugin) and (run.is_control or usable_twin(spec.plugin)):
        raise needs_finite_states(run.is_control)
    if not isinstance(spec.prototype.initial, numbers.Real):
        raise InputError("the states are continuous, so initial must be a number")
