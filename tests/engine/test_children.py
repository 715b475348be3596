import attrs
import pytest

import rlsim
from tests.helpers import MyTD, close, learned, log_of, refused, table


@attrs.define
class Negates(rlsim.Learner):
    inner: object = "mc"
    shift: int = 0

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child = rlsim.Children(self, self.inner, run)

    @rlsim.hookimpl
    def on_transitions(self, batch):
        self.child.feed(batch.replace(reward=-batch.reward, state=batch.state + self.shift))
        self.values = self.child.values[0]


class NegatesEachStep(rlsim.Learner):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child = rlsim.Child(self, "batch-td", run)

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.child.feed(transition._replace(reward=-transition.reward))
        self.values = self.child.values


@pytest.mark.parametrize(
    ("parent", "alone"),
    [
        (Negates(), "mc"),
        (Negates(inner=MyTD()), MyTD()),
        (Negates(inner="ensemble"), "ensemble"),
        (NegatesEachStep, "batch-td"),
    ],
)
def test_children_learn_from_rewritten_transitions(parent, alone):
    close(table("gridworld", parent, episodes=5), -table("gridworld", alone, episodes=5))


def test_children_take_their_parents_initial_unless_they_have_their_own():
    members = [rlsim.learner("td0", alpha=0), rlsim.learner("td0", alpha=0, initial=10)]
    assert table(log_of("A 1 end"), rlsim.learner("ensemble", members=members, initial=2)) == [6]


def test_equal_children_draw_different_numbers_and_hear_the_run_end():
    drawn = []

    class Draws(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_end(self):
            drawn.append(self.rng.random())

    for _ in range(2):
        rlsim.run("gridworld", rlsim.learner("ensemble", members=[Draws, Draws]), episodes=1)
    assert drawn[0] != drawn[1]
    assert drawn[:2] == drawn[2:]


def test_a_rewritten_state_cannot_leave_the_table():
    with refused("fed to mc has a state outside"):
        rlsim.run("gridworld", Negates(shift=99), episodes=1)


@pytest.mark.parametrize(
    ("name", "child"),
    [
        ("ensemble", {"members": [MyTD]}),
        ("variance-td", {"value_learner": MyTD}),
        ("variance-td", {"variance_learner": MyTD}),
    ],
)
def test_a_childs_refusal_is_its_parents(name, child):
    parent = rlsim.learner(name, **child)
    with refused(f"{name}.*MyTD would learn the behaviour's values"):
        rlsim.run("gridworld", parent, episodes=1, policy="optimal", behaviour="uniform")


def test_the_variance_starts_at_zero_whatever_the_values_start_at():
    # δ = 2 + 5 − 5, and the variance of B is still where it started.
    values = rlsim.run(log_of("A 2 B"), rlsim.learner("variance-td", initial=5)).values
    assert values.set_index("state").loc["A", ["value", "variance"]].tolist() == [7, 4]


def test_the_variances_learner_is_told_gamma_squared():
    told = []

    class Asks(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            told.append(run.gamma)

    rlsim.run(log_of("A 1 end"), rlsim.learner("variance-td", variance_learner=Asks), gamma=0.5)
    assert told == [0.25]


@pytest.mark.parametrize("parent", ["ensemble", "variance-td"])
def test_a_parent_leaves_blank_what_its_children_have_no_weighted_return_for(parent):
    def steps(rng):
        yield rlsim.Step("a", 1.0, "b")
        yield rlsim.Step("b", 1.0, None, terminated=True, rho=0.0)
        yield rlsim.Step("b", 5.0, None, terminated=True, rho=2.0)

    source = rlsim.source("generator", function=steps, off_policy=True)
    child = {"name": "mc", "weighting": "weighted"}
    given = {"members": [child, child]} if parent == "ensemble" else {"value_learner": child}
    assert learned(source, rlsim.learner(parent, **given), episodes=20) == {"b": 5.0}


def test_linear_mc_takes_each_steps_own_discount():
    class Halves(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.child = rlsim.Child(self, rlsim.learner("linear-mc", alpha=1.0), run)

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.child.feed(transition._replace(discount=transition.discount / 2))
            self.values = self.child.values

    assert learned(log_of("A 4 B 4 C 4 end"), Halves) == {"A": 7, "B": 6, "C": 4}
