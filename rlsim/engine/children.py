"""Composition: learners that own other learners and decide what those hear."""

import functools
import sys
from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
import pandas as pd

from rlsim.compiler.library.driving import for_each
from rlsim.compiler.marking import is_compiled, trusted
from rlsim.compiler.translation.kinds import LONGEST_TUPLE
from rlsim.compiler.translation.replacements import replaces
from rlsim.core.arrays import Columns, Floats, Mask, read_only
from rlsim.core.errors import InputError
from rlsim.core.transitions import OneStep, Transition, Transitions
from rlsim.engine import hooks
from rlsim.engine.compiled.batches import the_step
from rlsim.engine.compiled.calling import needs_python
from rlsim.engine.compiled.rules import hear
from rlsim.engine.equipping import predicts
from rlsim.engine.learners import Learners
from rlsim.engine.selection import form_teams
from rlsim.events import Run
from rlsim.learning.controller import Controller
from rlsim.plugin import Learner
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.streams.feeding import FedStream, Rules
from rlsim.streams.view import View

_MOST_ENTRIES = 200
"""In all the tables of children that could take batches. Beyond it, their twins are faster."""


class Children:
    """Several learners inside another learner, their parent, which decides what they hear.

    Make them in the parent's `on_run_start`, and pass steps to `feed`. Each child has its own
    `rng`, and hears every hook but `on_checkpoint`, where the parent chooses what to report. Tables
    that children return from `on_run_end` become the parent's, with a column `child`. Under a
    parent that is not compiled, twins and compiled classes are used only if the parent learns in
    `on_transitions`.

    Args:
        parent: The learner that owns them, usually `self`.
        learners: Anything that `rlsim.run` accepts as learners, except controllers.
        run: The run that the parent was given.
        gamma: The largest discount that you will feed, if it is not `run.gamma`. It changes no
            step, so rewrite each one's discount too. Derive that from the step's own, which a
            question may vary.
        initial: The first value for children with no `initial` of their own. By default they start
            from the parent's values.
    """

    _may_compile = True

    def __init__(
        self,
        parent: Learner,
        learners: Any,
        run: Run,
        *,
        gamma: float | None = None,
        initial: float | None = None,
    ) -> None:
        batched = bool(hooks.subscriptions((type(parent),))["on_transitions"])
        problem, specs = _predicted(run).problem, _specs(learners)
        self._specs = specs
        takes_batches = run.compiled and batched and self._may_compile  # single steps gain nothing
        self._obstacle = _obstacle(specs, takes_batches, len(problem.states))
        """Why their steps cannot be compiled with their parent's, or else ""."""
        self._run = attrs.evolve(
            run,
            problem=problem if gamma is None else attrs.evolve(problem, gamma=gamma),
            compiled=takes_batches and bool(self._obstacle or not is_compiled(type(parent))),
            nested=True,
        )
        # A parent's property `values` may not work yet, since its children are only being made.
        inherited = vars(parent).get("values", run.family.first_tables.get(id(parent)))
        inherits = initial is None and not (run.is_control or predicts(type(parent)))
        first = inherited if inherits else initial
        self._labels = np.array([spec.label for spec in specs], object)
        rules = Rules(
            sys.maxsize if problem.is_continuous else self._run.n_states,
            self._run.gamma,
            run.gamma,
            problem.time_limit or 0,
            all(spec.prototype.uses_rho for spec in specs),
            all(spec.prototype.one_step for spec in specs),
            problem.discount_varies,
        )
        self._stream = FedStream(rules, " or ".join(dict.fromkeys(spec.name for spec in specs)))
        siblings = run.family.children.setdefault(id(parent), [])
        self._learners = Learners(
            form_teams(specs, self._run),
            self._run,
            View(self._run.problem),
            initial=lambda spec: None if "initial" in spec.given else first,
            seeds=functools.partial(_child_seeds, parent, len(siblings)),
        )
        siblings.append(self)
        self._learners.start()
        self._first_values = None if rules.one_step else self._learners.values()

    @staticmethod
    def accept(learners: Any, run: Run) -> None:
        """Refuse the run if any of these learners would. Call it in the parent's `accept`."""
        form_teams(_specs(learners), attrs.evolve(_predicted(run), compiled=False))

    @property
    def values(self) -> Floats:
        """A copy of the children's tables, shaped [child, state]."""
        return self._learners.values()

    def informed_states(self) -> Mask:
        """Return the states that informed every child, for an off-policy parent to return too."""
        return np.asarray(self._learners.informed().all(axis=0))

    def feed(self, steps: Transition | Transitions) -> None:
        """Pass on a transition or a batch. `terminated` or `truncated` ends an episode.

        Rewrite steps with `transition._replace` or `batch.replace`, within these rules:

        - `state` is where the step before led, unless an episode ended there. To feed steps that do
          not join up, set `truncated` on each, or use children that have `one_step`.
        - `discount` is from 0 to the children's `gamma`, and becomes 0 on a step that terminates.
          On any other step, 0 ends the return but not the episode. So if you remove an end, give
          that step a discount too.
        - A batch that leaves `discount` out gets the children's `gamma`. Where a question makes the
          discount vary, such a batch is refused.
        - `rho` is 1, unless the children have `uses_rho`.

        Three faults are refused only when the run ends. You raised `gamma` but left the discounts
        unchanged. You cut episodes at irregular lengths for a child such as `mc` with a `horizon`.
        Or you never ended an episode for a child that waits for one.

        `rlsim list experience-replay` names the built-in learners that have `one_step`. `dp` learns
        from the model and not from the steps, so feed rewritten steps to `batch-td`.
        """
        if isinstance(steps, Transition):
            self._learners.hear(OneStep(self._stream.step(steps)))
        elif not isinstance(steps, Transitions):
            raise InputError(
                f"feed takes an rlsim.Transition or rlsim.Transitions, not a {type(steps).__name__}"
            )
        elif len(steps):
            self._learners.hear(self._stream.batch(steps))

    def finish(self) -> dict[str, Columns]:
        """Called by the loop when the run ends. The children's tables gain the column `child`."""
        self._refuse_misleading_stream()
        self._learners.finish()
        tables = self._learners.tables
        for name, table in tables.items():
            child = self._labels[table.pop("learner")]
            if "child" in table:  # a grandchild's
                inner = table.pop("child")
                child = np.where(pd.isna(inner), child, child + " / " + inner.astype(str))
            tables[name] = {"child": child, **table}
        return tables

    def _refuse_misleading_stream(self) -> None:
        """The children accepted the parent's problem, which the steps they were fed may belie."""
        stream, first = self._stream, self._first_values
        stream.refuse_unused_gamma()
        if stream.has_irregular_cuts and not self._run.problem.irregular_cuts:
            problem = attrs.evolve(self._run.problem, irregular_cuts=True)
            Children.accept(self._specs, attrs.evolve(self._run, problem=problem))
        is_waiting = stream.has_paid_with_no_end and first is not None
        if is_waiting and (self._learners.values() == first).all(axis=1).any():
            raise InputError(
                f"no step that was fed to {stream.name} ended an episode, and a child has learned "
                "nothing; set truncated now and then, for a child that waits for an end"
            )


class Child(Children):
    """One learner inside another. It takes the arguments and has the methods of `rlsim.Children`.

    This parent clips the rewards, and leaves the learning to TD(λ)::

        class Clipping(rlsim.Learner):
            @rlsim.hookimpl
            def on_run_start(self, run):
                self.child = rlsim.Child(self, "td-lambda", run)

            @rlsim.hookimpl
            def on_transition(self, transition):
                self.child.feed(transition._replace(reward=max(transition.reward, 0.0)))
                self.values = self.child.values

    The child is compiled only if its parent is, and never runs as a twin.
    """

    _may_compile = False

    @property
    @trusted
    def learner(self) -> Any:
        """The child's instance, to read whatever else it keeps."""
        if len(self._learners.instances) != 1:
            raise InputError("a Child is one learner; for a sweep use rlsim.Children")
        return self._learners.instances[0]

    @property
    @trusted
    def values(self) -> Floats:
        """The child's own flat table, and not a copy."""
        table: Floats = self.learner.values
        return table


@replaces(Children.feed)
@trusted
def _feed_in_a_kernel(children: Children, steps: Any) -> None:
    if children._obstacle:
        needs_python(children._obstacle)
    hear(children._learners.instances, children._stream.step(the_step(steps)))


@replaces(vars(Children)["values"].fget)
@trusted
def _values_in_a_kernel(children: Children) -> Any:
    if children._obstacle:
        needs_python(children._obstacle)
    tables = for_each(_table_of, children._learners.instances)
    return read_only(np.array(tables, float))


@trusted
def _table_of(learner: Learner) -> Floats:
    return learner.values


def _obstacle(specs: Sequence[Spec[Learner]], takes_batches: bool, n_states: int) -> str:
    """In a kernel each child is its class, written out in full: it has no twin, and no lanes."""
    if len(specs) > LONGEST_TUPLE:
        return f"it has over {LONGEST_TUPLE} children"
    if takes_batches and len(specs) * n_states > _MOST_ENTRIES:
        return "its children have so many values that they are faster with whole batches"
    for spec in specs:
        subscribed = hooks.subscriptions([spec.plugin])
        if not is_compiled(spec.plugin):
            return f"its child {spec.name} is not marked @rlsim.compiled"
        if any(each.takes_event for each in subscribed["on_episode_end"]):
            return f"its child {spec.name} takes whole episodes"
        if any(each.wrapper for methods in subscribed.values() for each in methods):
            return f"its child {spec.name} wraps a hook"
    return ""


def _specs(learners: Any) -> list[Spec[Learner]]:
    specs = as_specs(learners, Learner)
    if not specs:
        raise InputError("at least one child learner is needed")
    for spec in specs:
        if isinstance(spec.prototype, Controller):
            raise InputError(f"{spec.label} chooses its own actions, so it cannot be a child")
    return specs


def _predicted(run: Run) -> Run:
    """A controller's children learn the values of states, from the steps that it feeds them."""
    if not run.is_control:
        return run
    return attrs.evolve(run, problem=attrs.evolve(run.problem, controlled=None))


def _child_seeds(parent: Learner, sibling: int, position: int) -> np.random.SeedSequence:
    seeds = parent.seed_sequence()
    return np.random.SeedSequence(seeds.entropy, spawn_key=(*seeds.spawn_key, 2, sibling, position))
