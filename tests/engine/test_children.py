import attrs
import numpy as np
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
    with refused("fed to mc has a state that is no whole number in"):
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


def feeding(inner, rewrite, batched=False, **given):
    """A parent that feeds its child whatever `rewrite` makes of each step."""

    class Feeds(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.child, self.steps = rlsim.Child(self, inner, run, **given), []

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.steps.append(transition)
            fed = rewrite(self)
            self.child.feed(rlsim.Transitions.of(**fed._asdict()) if batched else fed)
            self.values = self.child.values

    return Feeds


def replayed(parent):
    return parent.steps[parent.rng.integers(len(parent.steps))]


def changed(**fields):
    return lambda parent: parent.steps[-1]._replace(**fields)


FOR_EVER = rlsim.source("model", transitions=[[1.0]], rewards=[1.0])
BOTH_FORMS = pytest.mark.parametrize("batched", [False, True])


@BOTH_FORMS
@pytest.mark.parametrize(
    ("rewrite", "given", "message"),
    [
        (changed(), {"gamma": 0.5}, "the discount 0.9, where the child's gamma is 0.5"),
        (changed(), {"gamma": 0.99}, "the discount 0.9, where the child's gamma is 0.99"),
        (changed(discount=1.0), {}, "the discount 1, where the child's gamma is 0.9"),
        (changed(discount=float("nan")), {}, "the discount nan"),
        (changed(rho=2.0), {}, "the rho 2, which a child without uses_rho"),
        (changed(rho=-1.0), {}, "the rho -1"),
    ],
)
def test_a_step_that_would_mislead_a_child_is_refused(rewrite, given, message, batched):
    with refused(f"fed to MyTD has {message}"):
        table(FOR_EVER, feeding(MyTD, rewrite, batched, **given), steps=5, gamma=0.9)


@BOTH_FORMS
@pytest.mark.parametrize(
    "inner", [MyTD(alpha=1), rlsim.learner("ensemble", members=[MyTD(alpha=1)])]
)
@pytest.mark.parametrize(
    ("rewrite", "given", "value"),
    [
        (changed(discount=0.5), {"gamma": 0.5}, 2),
        (changed(discount=0.0), {}, 1),
        (changed(terminated=True), {}, 1),
    ],
)
def test_a_child_learns_by_the_steps_that_it_is_fed(inner, rewrite, given, value, batched):
    close(table(FOR_EVER, feeding(inner, rewrite, batched, **given), steps=60, gamma=0.9), value)


@BOTH_FORMS
def test_a_discount_may_be_the_parents_on_some_steps(batched):
    def rewrite(parent):
        step = parent.steps[-1]
        return step._replace(discount=0.5 if step.state else 1.0)

    loop = rlsim.source("model", transitions=[[0, 1], [1, 0]], rewards=[1, 1])
    parent = feeding(MyTD(alpha=1), rewrite, batched, gamma=1)
    close(table(loop, parent, steps=200, gamma=0.5), [4, 3])


@BOTH_FORMS
def test_cuts_that_a_child_cannot_foresee_are_refused(batched):
    def cutting(parent):
        return parent.steps[-1]._replace(truncated=parent.rng.random() < 0.5)

    inner = rlsim.learner("mc", horizon=3)
    with refused("cut at unknown lengths"):
        table(FOR_EVER, feeding(inner, cutting, batched), steps=50, gamma=0.5)
    limited = rlsim.source("model", transitions=[[1.0]], rewards=[1.0], time_limit=7)
    close(table(limited, feeding(inner, changed(), batched), steps=50, gamma=0.5), 1.75)


@BOTH_FORMS
@pytest.mark.parametrize(
    "inner", ["mc", "lambda-return", "linear-mc", rlsim.learner("td-lambda", offline=True)]
)
def test_a_child_that_waits_for_an_end_that_never_comes_is_refused(inner, batched):
    once = rlsim.source("model", transitions={0: {0: [(1, None, 1, True)]}})
    endless = changed(terminated=False, discount=0.5, next_state=0)
    with refused("no step that was fed to .* ended an episode"):
        table(once, feeding(inner, endless, batched), episodes=60, gamma=0.5)
    onward = rlsim.learner("n-step", n=3, alpha=1)
    close(table(once, feeding(onward, endless, batched), episodes=200, gamma=0.5), 2)


def test_a_child_that_was_paid_nothing_need_not_have_learned():
    quiet = changed(reward=0.0, truncated=False)
    close(table(FOR_EVER, feeding("td-lambda", quiet), steps=5, gamma=0.5), 0)


def test_dp_takes_rewards_in_single_precision():
    source = rlsim.source("model", transitions=[[1.0]], rewards=[0.1])
    parent = feeding("dp", changed(reward=float(np.float32(0.1))))
    close(table(source, parent, steps=60, gamma=0.5), 0.2)


@pytest.mark.parametrize("predict", ["v", "q"])
def test_dp_takes_only_the_steps_of_its_model(predict):
    budget = {"episodes": 50, "gamma": 0.9, "predict": predict}
    for source in "random-walk", rlsim.source("gridworld", time_limit=9):
        close(table(source, feeding("dp", changed()), **budget), table(source, "dp", **budget))
    for parent in (
        feeding("dp", changed(reward=0.0)),
        feeding("dp", changed(discount=0.5)),
        rlsim.learner("variance-td", variance_learner="dp"),
    ):
        with refused("dp reads the model"):
            table("random-walk", parent, **budget)


@pytest.mark.parametrize(
    ("rewrite", "message"),
    [(lambda parent: parent.steps, "not a list"), (changed(state=0.5), "no whole number")],
)
def test_what_is_no_step_is_refused(rewrite, message):
    with refused(message):
        table(FOR_EVER, feeding("td0", rewrite), steps=3, gamma=0.5)


def test_a_batch_with_no_discount_gets_the_childs_gamma():
    parent = feeding(MyTD(alpha=1), lambda _: rlsim.Transitions.of(state=0, reward=1, next_state=0))
    close(table(FOR_EVER, parent, steps=60, gamma=0.5), 2)


@BOTH_FORMS
@pytest.mark.parametrize("inner", ["n-step", "mc", "td-lambda", "emphatic-td", "ensemble", MyTD])
def test_steps_that_do_not_join_up_are_refused(inner, batched):
    with refused("does not start where the step before led"):
        table("random-walk", feeding(inner, replayed, batched), steps=200)


@pytest.mark.parametrize(
    ("inner", "cut"),
    [
        *((name, False) for name in ("td0", "linear-td", "lstd")),
        *(
            (each, False)
            for each in (rlsim.learner("n-step", n=1), rlsim.learner("td-lambda", lam=0))
        ),
        (type("Declared", (MyTD,), {"one_step": True})(alpha=0.002), False),
        ("n-step", True),
    ],
)
def test_replayed_steps_teach_a_one_step_child_or_one_that_is_told_of_the_cuts(inner, cut):
    def rewrite(parent):
        step = replayed(parent)
        return step._replace(truncated=cut or step.truncated)

    walk = rlsim.source("random-walk", states=3)
    close(table(walk, feeding(inner, rewrite), steps=8000, every=8000), [-0.5, 0, 0.5], 0.15)
