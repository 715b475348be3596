"""What came of a plugin's checks."""

import rlsim
from rlsim import testing
from rlsim.compiler.marking import is_compiled
from rlsim.specs import registry


def failures(plugin, **keywords):
    return {f.check: f.detail for f in testing.check(plugin, **keywords) if f.status == "failed"}


def finding(plugin, check):
    """Of one check, and so without the time that the others take."""
    (case,) = (case for case in testing.cases(plugin) if str(case).endswith(f": {check}"))
    return case.finding


def not_passed(plugin):
    """Each check that failed, was skipped or was waived, unless the plugin lacks what it is of."""
    cases = testing.cases(plugin)
    cls, instance = cases[0].spec.plugin, cases[0].spec.prototype
    lacking = set()
    if issubclass(cls, rlsim.Learner):
        twin = registry.twin_for(cls)
        has = {
            "twin": twin,
            "blocks": hasattr(twin, "learn_block"),
            "compiled": is_compiled(cls),
            "rho": instance.uses_rho,
        }
        lacking = {check for check, is_there in has.items() if not is_there}
    found = {case.finding.check: case.finding.status for case in cases}
    assert len(found) >= 4
    assert all(found.get(check, "skipped") in ("skipped", "waived") for check in lacking)
    return {c: status for c, status in found.items() if status != "passed" and c not in lacking}
