"""An experiment, and the checks that turn it into one plan for each source."""

import functools
import itertools
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs
from attrs import validators

from rlsim.core import columns
from rlsim.core.errors import InputError, say_once
from rlsim.core.problem import Problem, gamma_for
from rlsim.engine import hooks
from rlsim.engine.equipping import keeps_a_table
from rlsim.engine.playing import Plan
from rlsim.engine.selection import form_teams
from rlsim.events import Run
from rlsim.experiment import control, descriptions, landmarks, needs, posing, rows
from rlsim.experiment.probing import Probing, with_probes
from rlsim.plugin import Learner, LinearLearner, Recorder, Source
from rlsim.specs import inner, parameters, problems, user_files
from rlsim.specs.features.given import sameness
from rlsim.specs.identity import LARGEST_SPELT_OUT, describe, unique_labels
from rlsim.specs.questions import PARAMETERS, Question, as_questions
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.storage import checksums
from rlsim.storage.layout import Layout
from rlsim.streams.asking import Posed
from rlsim.streams.budget import Budget

_COUNT = validators.optional(validators.ge(1))


@attrs.frozen(kw_only=True)
class Options:
    """The keywords of `rlsim.run` that decide what is computed."""

    episodes: int | None = attrs.field(default=None, validator=_COUNT)
    steps: int | None = attrs.field(default=None, validator=_COUNT)
    every: int | None = attrs.field(default=None, validator=_COUNT)
    runs: int = attrs.field(default=1, validator=validators.ge(1))
    seed: int = attrs.field(default=0, validator=validators.ge(0))
    gamma: float | Sequence[float] | None = None
    questions: Any = None
    policy: Any = None
    behaviour: Any = None
    predict: Literal["v", "q"] = "v"
    probes: Any = None
    rollouts: int | None = attrs.field(
        default=None, validator=validators.optional(validators.ge(2))
    )
    compiled: bool = True


@attrs.frozen(eq=False)
class Experiment:
    """Everything checked and ready to run."""

    sources: Sequence[Spec[Source]]
    learners: Sequence[Spec[Learner]]
    recorders: Sequence[Spec[Recorder]]
    options: Options
    layout: Layout
    plans: Sequence[Plan]

    @classmethod
    def prepare(cls, source: Any, learners: Any, recorders: Any, **keywords: Any) -> Self:
        """Refuse whatever can be refused before a step is drawn."""
        options = parameters.build(Options, keywords, "the experiment")
        gamma, questions = as_questions(
            options.questions, options.gamma, options.policy, options.behaviour
        )
        options = attrs.evolve(options, gamma=gamma, questions=None)
        sources, specs = as_specs(source, Source), as_specs(learners, Learner)
        if not (sources and specs):
            raise InputError("an experiment needs at least one source and one learner")
        needs.refuse_counts(len(sources), len(specs) * max(len(questions), 1), options)
        sources, specs = list(sources), list(specs)
        if is_control := control.is_asked_for(specs, options.policy, options.behaviour, questions):
            options = attrs.evolve(options, predict="q")
        recorder_specs = _with_defaults(as_specs(recorders or (), Recorder), options, is_control)
        hooks.subscriptions(spec.plugin for spec in recorder_specs)
        every: list[Spec[Any]] = [*sources, *specs, *recorder_specs]
        user_files.refuse_clashes({spec.plugin for spec in every})

        learner_rows = rows_of_learners(specs)
        source_rows = rows.of_sources(
            [s.name for s in sources], [s.group for s in sources], [s.parameters for s in sources]
        )
        labels = tuple(row["learner"] for row in learner_rows)
        taken = _taken_columns(specs, source_rows, bool(questions)).union(*learner_rows)
        plugins = specs, recorder_specs, labels, taken, is_control
        unmade = (plan_of(spec.prototype, options, questions, *plugins) for spec in sources)
        plans = list(needs.in_proportion(sources, unmade))
        runs = [plan.run for plan in plans]
        _check_probing(options, [run.problem for run in runs])
        resampled = any(run.problem.resampled for run in runs)
        sampled = problems.of_sources(sources, runs)
        metrics: dict[str, Any] = {}
        for plan in reversed(plans):  # a later source may have metrics that the first lacks
            if plan is plans[0] or plan.run.problem.is_continuous:
                metrics |= descriptions.of([*specs, *recorder_specs], plan.runs[0])
        unit = runs[0].budget.unit
        named = {
            row["source"]: cells
            for row, spec, run in zip(source_rows, sources, runs, strict=True)
            if (cells := landmarks.of(spec.prototype, run.problem))
        }
        source_rows, sampled = rows.with_questions(_rows_of(plans), source_rows, sampled)
        layout = Layout(
            learner_rows,
            source_rows,
            unit,
            resampled,
            sampled,
            metrics,
            is_control=is_control,
            landmarks=named,
        )
        return cls(sources, specs, recorder_specs, options, layout, plans)

    @property
    def specs(self) -> list[Spec[Any]]:
        return [*self.sources, *self.learners, *self.recorders]

    @functools.cached_property
    def places(self) -> list[tuple[int, int]]:
        """For each of the layout's sources, the numbers of its plan and of its question there."""
        counts = (max(len(plan.questions), 1) for plan in self.plans)
        return [(plan, question) for plan, count in enumerate(counts) for question in range(count)]

    def spare_copies(self, saves: bool = False) -> int:
        """How many runs memory can have under way at once. It refuses if that is none."""
        return needs.spare_copies(self.plans, self.options.runs, saves)

    def only(self, positions: Sequence[int], questions: Mapping[int, Sequence[int]]) -> Self:
        """For playing these learners, and these questions of some plans. The layout stays whole."""
        plans = [
            plan.for_questions(questions[number]) if number in questions else plan
            for number, plan in enumerate(self.plans)
        ]
        if len(positions) == len(self.learners):
            return attrs.evolve(self, plans=plans)
        specs = [self.learners[each] for each in positions]
        labels = [self.plans[0].labels[each] for each in positions]
        plans = [plan.for_learners(specs, labels) for plan in plans]
        return attrs.evolve(self, learners=specs, plans=plans)

    def resolved(self) -> dict[str, Any]:
        """The experiment as JSON data, with every default filled in."""
        places, asked = [plan for plan, _ in self.places], _rows_of(self.plans)
        runs, sources = [plan.run for plan in self.plans], list(map(describe, self.sources))
        gammas = [  # a stream that only serves questions may have been drawn at another
            gamma_for(spec.prototype, self.options.gamma) if plan.questions else plan.run.gamma
            for spec, plan in zip(self.sources, self.plans, strict=True)
        ]
        options = describe(parameters.values_of(self.options))
        del options["questions"]
        if continuous := [run.problem for run in runs if run.problem.is_continuous]:
            options["probes"] = _described_probes(self.options.probes, continuous[0])
        else:
            del options["probes"], options["rollouts"]
        return {
            **options,
            "gamma": problems.one_or_each(gammas[each] for each in places),
            "every": problems.one_or_each(runs[each].budget.every for each in places),
            "sources": [sources[each] for each in places],
            **problems.listing_questions(row.question for row in asked),
            "learners": [{**describe(spec), "label": spec.label} for spec in self.learners],
            "recorders": [describe(spec) for spec in self.recorders],
        }


def _check_probing(options: Options, posed: Sequence[Problem]) -> None:
    is_probed = options.probes is not None or options.rollouts is not None
    if is_probed and not any(each.is_continuous for each in posed):
        raise InputError(
            "probes and rollouts are for continuous states, and no source here has those; "
            "leave them out"
        )
    if options.rollouts is not None and all(each.true_value_errors is None for each in posed):
        say_once(  # no refusal, since a saved study's other sources may need the keyword
            "there are no rollouts, since they need a fixed policy, and an environment that has "
            "start_at and does not cut them short"
        )


def _described_probes(given: Any, problem: Problem) -> Any:
    """The same states read the same in any form, and too many to list are given by a digest."""
    if given is None or isinstance(given, numbers.Number):
        return given
    vectors = problem.states.vectors + 0.0  # which makes -0.0 plain 0
    if vectors.size <= LARGEST_SPELT_OUT:
        return vectors.tolist()
    return f"{len(vectors):,} states with the digest {checksums.of(vectors.tobytes())[:16]}"


def _rows_of(plans: Sequence[Plan]) -> list[rows.Row]:
    listed = []
    for number, plan in enumerate(plans):
        asked = [rows.Row(number, each.described) for each in plan.questions]
        listed += asked or [rows.Row(number, None)]
    return listed


def _with_defaults(
    given: list[Spec[Recorder]], options: Options, is_control: bool
) -> list[Spec[Recorder]]:
    names = ["episodes", *["steps"] * bool(options.steps)] if is_control else ["rmse"]
    defaults = as_specs(names, Recorder)
    return [d for d in defaults if not any(issubclass(s.plugin, d.plugin) for s in given)] + given


def plan_of(
    source: Source,
    options: Options,
    questions: Sequence[Question],
    learners: Sequence[Spec[Learner]],
    recorders: Sequence[Spec[Recorder]],
    labels: tuple[str, ...],
    taken: frozenset[str],
    is_control: bool,
) -> Plan:
    gamma: Any = options.gamma
    how = Probing(options.probes, options.rollouts, options.seed, options.compiled, is_control)
    if is_control:
        takes_vectors = not all(keeps_a_table(spec.plugin) for spec in learners)
        problem, asked = control.problem_of(source, gamma, takes_vectors, how), list[Posed]()
    else:
        terms = gamma, options.policy, options.behaviour, options.predict
        problem, asked = posing.posed(source, questions, *terms)
        problem = with_probes(problem, how) if problem.is_continuous else problem
    if problem.size and not problem.resampled and options.runs > 1:
        raise InputError(
            "every run would replay the same data, and intervals would have no width; "
            "use runs=1, or give the source resample=True"
        )
    own = {*taken - {"problem"}, *columns.OF_STATE, *["action"] * (options.predict == "q")}
    own.update(columns.OF_PROBE if problem.is_continuous else ())
    for part in own.intersection(problem.states.parts):
        raise InputError(f"the states have a part {part!r}, and that column name is taken")
    budget = Budget.settle(problem, options.episodes, options.steps, options.every)
    run = Run(
        problem=problem,
        budget=budget,
        seed=options.seed,
        sample=problems.sample_number(source),
        compiled=options.compiled,
    )
    teams = form_teams(learners, run, questions=asked)
    plan = Plan(run, teams, recorders, labels, taken, questions=asked)
    for spec, told in itertools.product(recorders, plan.runs):
        try:
            if is_control and spec.prototype.compares_learners:
                raise InputError("it compares learners, and each controller is recorded alone")
            spec.prototype.accept(told)
        except InputError as error:
            raise InputError(f"{told.problem.naming(spec.name)}: {error}") from None
    return plan


def rows_of_learners(specs: Sequence[Spec[Learner]]) -> list[dict[str, Any]]:
    features = _names_of_features(specs)
    labels = unique_labels(_with_name_of_features(spec, features) for spec in specs)
    by_name = {
        name: rows.distinct_cells([spec.parameters.get(name) for spec in specs])
        for name in {name for spec in specs for name in spec.parameters}
    }
    cells = [
        {"learner": label, "algorithm": spec.name, "group": spec.group}
        | {
            name: features.get(id(value)) or by_name[name][place]
            for name, value in spec.parameters.items()
            if name not in columns.IN_ANY_FRAME
        }
        for place, (label, spec) in enumerate(zip(labels, specs, strict=True))
    ]
    return list(map(inner.with_columns, cells, map(inner.described, specs)))


def _names_of_features(specs: Sequence[Spec[Learner]]) -> dict[int, str]:
    """By the identity of their specs. Two lambdas share a name, and must not share a cell."""
    linear = [spec.prototype for spec in specs if isinstance(spec.prototype, LinearLearner)]
    given = dict.fromkeys(each.features for each in linear if each.features)
    keys = {features: (features.label, sameness(features)) for features in given}
    distinct = list(dict.fromkeys(keys.values()))
    names = dict(zip(distinct, unique_labels(label for label, _ in distinct), strict=True))
    return {id(features): names[key] for features, key in keys.items()}


def _with_name_of_features(spec: Spec[Learner], names: dict[int, str]) -> str:
    features = spec.parameters.get("features")
    if not (isinstance(features, Spec) and id(features) in names):
        return spec.label
    return spec.label.replace(f"features={features.label}", f"features={names[id(features)]}", 1)


def _taken_columns(
    learners: Sequence[Spec[Learner]], sources: Sequence[dict[str, Any]], is_asked: bool
) -> frozenset[str]:
    taken = {
        *columns.IN_ANY_FRAME,
        *(name for row in sources for name in row),
        *["problem"] * (len(sources) > 1 or is_asked),
    }
    if is_asked:
        taken.update(["question", *(f"question_{name}" for name in PARAMETERS)])
    reserved = {*taken, *columns.NOT_PARAMETERS}
    for spec in learners:
        for name in reserved.intersection(spec.parameters):
            raise InputError(f"{spec.name} has a parameter {name!r}, and that column name is taken")
        taken.update(spec.parameters)
    return frozenset(taken)
