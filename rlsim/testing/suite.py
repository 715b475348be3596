"""Which checks a plugin gets, and what came of each."""

import functools
import traceback
import unittest
from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import attrs

from rlsim.compiler import kernels
from rlsim.core.errors import InputError, unknown
from rlsim.engine.compiled.advice import unconcerned_with_speed
from rlsim.engine.equipping import predicts
from rlsim.learning.controller import Controller
from rlsim.plugin import LinearLearner, Plugin
from rlsim.specs import registry
from rlsim.specs.spec import Spec
from rlsim.specs.sweeps import as_specs
from rlsim.testing import (
    controlling,
    converging,
    drawing,
    features,
    hygiene,
    learning,
    linear,
    predicting,
    sourcing,
    stand_ins,
    worlds,
)
from rlsim.testing.verdicts import Fault, NotApplicable

_Check = Callable[[Spec[Any]], None]

# A plugin that fails one of these cannot be compared with itself, which the rest rely on.
_FOUNDATIONS: dict[str, tuple[_Check, ...]] = {
    "learner": (hygiene.hooks, hygiene.read_only, hygiene.run_leak),
    "recorder": (hygiene.hooks, hygiene.read_only, hygiene.run_leak),
    "source": (sourcing.stream, hygiene.run_leak),
    "features": (features.matrix, hygiene.run_leak),
}
_OTHERS: dict[str, tuple[_Check, ...]] = {
    "learner": (
        *(hygiene.randomness, hygiene.batch_size, hygiene.blocks, hygiene.worker),
        *(learning.terminal, learning.cut, learning.gamma, learning.discount, learning.sign),
        *(learning.next_state, learning.tail, learning.episode_leak),
        *(converging.convergence, converging.rho, stand_ins.twin, stand_ins.compiled),
    ),
    "controller": (
        *(hygiene.randomness, hygiene.batch_size, hygiene.worker),
        *(controlling.terminal, controlling.cut, controlling.gamma, controlling.episode_leak),
        *(controlling.ties, controlling.actions, controlling.improvement, stand_ins.compiled),
    ),
    "learner with predict": (
        *(hygiene.randomness, predicting.predict, hygiene.batch_size, hygiene.worker),
        *(controlling.terminal, controlling.cut, controlling.gamma),
        *(predicting.convergence, predicting.rho, stand_ins.compiled),
    ),
    "controller with predict": (
        *(hygiene.randomness, predicting.predict, hygiene.batch_size, hygiene.worker),
        *(controlling.terminal, controlling.cut, controlling.gamma),
        *(controlling.improvement, stand_ins.compiled),
    ),
    "recorder": (hygiene.randomness, hygiene.batch_size, hygiene.blocks, hygiene.worker),
    "source": (hygiene.randomness, hygiene.worker, sourcing.truth),
    "continuous source": (hygiene.randomness, hygiene.worker, worlds.box, worlds.start_at),
    "features": (hygiene.randomness, hygiene.worker),
    "features that encode": (hygiene.randomness, hygiene.worker, features.encode, features.probes),
}
_REFINES: dict[_Check, tuple[_Check, ...]] = {
    learning.discount: (learning.terminal, learning.gamma),
    hygiene.batch_size: (predicting.predict,),
    predicting.rho: (predicting.convergence,),
    linear.features: (controlling.improvement,),
    linear.continuous: (stand_ins.compiled,),
    features.encode: (hygiene.randomness,),
    features.probes: (hygiene.randomness, features.encode),
}
"""One that fails the plainer checks would fail the finer one for the same cause."""


class Finding(NamedTuple):
    """The outcome of one check of one plugin."""

    plugin: str
    """The plugin's label."""
    check: str
    """The check's name."""
    status: Literal["passed", "failed", "skipped", "waived"]
    """"passed", "failed", "skipped" or "waived"."""
    detail: str
    """What was checked, what went wrong and its likely cause, or why the check did not run."""


@attrs.frozen(slots=False, eq=False)
class Case:
    """One check of one plugin, to call in a test.

    It raises `AssertionError` on a fault, and skips the test if the check is waived or skipped.
    """

    spec: Spec[Any]
    """The plugin and its parameters."""
    _check: _Check
    _waiver: str | None
    _foundations: tuple["Case", ...]

    @functools.cached_property
    def finding(self) -> Finding:
        """The outcome. The check runs when this is first read."""
        found = functools.partial(Finding, self.spec.label, _name(self._check))
        if self._waiver:
            return found("waived", self._waiver)
        for earlier in (case.finding for case in self._foundations):
            if earlier.status == "failed":
                return found("skipped", f"fix {earlier.check} first")
        try:
            with unconcerned_with_speed():
                self._check(self.spec)
        except Fault as fault:
            return found("failed", str(fault))
        except NotApplicable as reason:
            return found("skipped", str(reason))
        except Exception as error:
            return found("failed", "".join(traceback.format_exception(error, limit=-2)).strip())
        return found("passed", (self._check.__doc__ or "").strip())

    def __call__(self) -> None:
        __tracebackhide__ = True
        if self.finding.status == "failed":
            raise AssertionError(f"{self}\n{self.finding.detail}")
        if self.finding.status != "passed":
            raise unittest.SkipTest(self.finding.detail)

    def __str__(self) -> str:
        return f"{self.spec.label}: {_name(self._check)}"


def cases(plugin: Any, *, waive: Mapping[str, str] | None = None) -> list[Case]:
    """Return a plugin's checks without running them, as a list of `Case` for pytest.

    In a test file::

        @pytest.mark.parametrize("case", rlsim.testing.cases(MyTD), ids=str)
        def test_conforms(case):
            case()

    Args:
        plugin: A learner, recorder, source or features, as a name, class, instance or sweep. A name
            or a class gets the parameters in its class attribute `example`.
        waive: `{check: reason}` for checks that do not apply, added to the class's `waivers`.
    """
    kernels.refresh(is_built_in=registry.is_built_in)
    if isinstance(plugin, str | type):
        plugin = {"name": plugin, **registry.find(plugin, Plugin).example}
    made: list[Case] = []
    for spec in as_specs(plugin, Plugin):
        kind = spec.plugin.kind
        waivers = {**spec.plugin.waivers, **(waive or {})}
        checks = (*_FOUNDATIONS[kind], *_OTHERS[_form(spec)])
        if kind != "learner" and stand_ins.is_marked(spec):
            checks += (stand_ins.compiled,)
        if issubclass(spec.plugin, LinearLearner):
            checks += (linear.features, linear.continuous)
            spec = linear.with_features(spec, None)  # type: ignore[arg-type,assignment]
        for name, reason in waivers.items():
            if name not in map(_name, checks):
                raise unknown("check", name, map(_name, checks))
            if not (isinstance(reason, str) and reason.strip()):
                raise InputError(f"to waive {name}, give the reason why it does not apply")
        own: dict[_Check, Case] = {}
        for each in checks:
            needed = *_FOUNDATIONS[kind], *_REFINES.get(each, ())
            foundations = tuple(own[earlier] for earlier in needed if earlier in own)
            own[each] = Case(spec, each, waivers.get(_name(each)), foundations)
        made += own.values()
    return made


def check(plugin: Any, *, waive: Mapping[str, str] | None = None) -> list[Finding]:
    """Run a plugin's checks, and return a list of `Finding`. The arguments are those of `cases`."""
    return [case.finding for case in cases(plugin, waive=waive)]


def _form(spec: Spec[Any]) -> str:
    """Its key in `_OTHERS`."""
    cls = spec.plugin
    if cls.kind == "source" and drawing.is_continuous(spec):
        return "continuous source"
    if cls.kind == "features" and features.encodes(cls):
        return "features that encode"
    kind: str = "controller" if issubclass(cls, Controller) else cls.kind
    return f"{kind} with predict" if predicts(cls) else kind


def _name(check: _Check) -> str:
    return check.__name__.replace("_", "-")
