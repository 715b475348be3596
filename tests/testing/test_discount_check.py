"""`rlsim check` on learners that take one gamma where they need each step's discount."""

import attrs
import numpy as np
import pytest

import rlsim
from rlsim import hookimpl, testing


def finding(plugin, check="discount", **keywords):
    cases = testing.cases(plugin, **keywords)
    return next(case.finding for case in cases if str(case).endswith(f": {check}"))


def own(self, t):
    return t.discount


DISGUISES = {
    "masked": lambda self, t: self.gamma * (not t.terminated),
    "chosen": lambda self, t: 0 if t.terminated else self.run.gamma,
    "copied": lambda self, t: self.copied * (not t.terminated),
    "unless 0": lambda self, t: self.copied if t.discount else 0.0,
    "if 0": lambda self, t: 0.0 if t.terminated else t.discount or self.copied,
}


class Traces(rlsim.Learner):
    in_target = in_trace = own

    @hookimpl
    def on_run_start(self, run):
        self.z, self.run, self.copied = np.zeros(run.n_states), run, run.gamma

    @hookimpl
    def on_transition(self, transition):
        t, v = transition, self.values
        self.z[t.state] = 1.0
        v += 0.1 * (t.reward + self.in_target(t) * v[t.next_state] - v[t.state]) * self.z
        self.z *= 0.5 * self.in_trace(t) * (not t.truncated)


def names_the_remedy(found):
    return found.status == "failed" and "use transition.discount in place of" in found.detail


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("place", ["in_target", "in_trace"])
@pytest.mark.parametrize("disguise", DISGUISES)
def test_one_gamma_is_found_in_any_disguise(disguise, place):
    assert names_the_remedy(finding(type("Wrong", (Traces,), {place: DISGUISES[disguise]})))


@rlsim.compiled
@attrs.define
class LinearTraces(rlsim.LinearLearner):
    fades_by: str = "discount"

    @hookimpl
    def on_run_start(self, run):
        self.z, self.before, self.copied = np.zeros(len(self.weights)), 0.0, run.gamma

    @hookimpl
    def on_transition(self, transition):
        t, w = transition, self.weights
        x, y = self.features[t.state], self.features[t.next_state]
        self.z[:] = 0.5 * self.before * self.z + x
        w += 0.1 * (t.reward + t.discount * (w @ y) - w @ x) * self.z
        self.before = t.discount if self.fades_by == "discount" else self.copied

    @hookimpl
    def on_episode_end(self):
        self.before = 0.0


def test_a_compiled_linear_learner():
    assert finding(LinearTraces).status == "passed"
    assert names_the_remedy(finding(LinearTraces(fades_by="gamma")))


def test_to_refuse_such_a_discount_is_to_pass():
    class Refuses(Traces):
        in_target = DISGUISES["masked"]

        def accept(self, run):
            if run.problem.discount_varies:
                raise rlsim.InputError("it needs one gamma")

    assert finding(Refuses).status == "passed"


def test_the_largest_discount_may_set_a_step_size():
    class Scaled(Traces):
        def in_trace(self, t):
            return t.discount * (1.5 - self.copied)

    assert finding(Scaled).status == "passed"


def test_a_learner_whose_states_share_weights_needs_no_waiver():
    class Shares(Traces):
        @hookimpl
        def on_episode_end(self):
            self.values += 0.01 * (self.values.mean() - self.values)

    class Wrong(Shares):
        in_target = in_trace = DISGUISES["copied"]

    waive = {"gamma": "its states share weights", "terminal": "so does that one"}
    assert finding(Shares, waive=waive).status == "passed"
    assert names_the_remedy(finding(Wrong, waive=waive))


def test_a_plainer_fault_comes_first():
    found = finding(type("Wrong", (Traces,), {"in_target": lambda self, t: self.gamma}))
    assert (found.status, found.detail) == ("skipped", "fix terminal first")


@pytest.mark.parametrize("disguise", ["masked", "copied", None])
def test_a_twin_is_compared_under_such_a_discount(disguise):
    class Right(Traces):
        pass

    class Twin(rlsim.Twin):
        twin_of, in_trace = Right, DISGUISES.get(disguise, own)

        @hookimpl
        def on_run_start(self, run):
            self.z, self.copied = np.zeros((run.n_states, 1)), run.gamma

        @hookimpl
        def on_transitions(self, batch):
            v = self.values
            for t in batch:
                self.z[t.state] = 1.0
                v += 0.1 * (t.reward + t.discount * v[t.next_state] - v[t.state]) * self.z
                self.z *= 0.5 * self.in_trace(t) * (not t.truncated)

    found = finding(Right, "twin")
    assert names_the_remedy(found) if disguise else found.status == "passed"
