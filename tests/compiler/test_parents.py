"""A compiled parent learns with its children what their Python learns, alone and in lanes."""

import attrs
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rlsim
from rlsim.compiler.running import SideBySide
from rlsim_plugins.learners.mc import MonteCarlo
from tests.compiler.test_rules import OFF_POLICY, frames, of_learner
from tests.control.examples import MyQ
from tests.helpers import MyTD, close, learned, log_of, refused, settings_of_runs, table


@rlsim.compiled
@attrs.define
class Centred(rlsim.Learner):
    inner: object = "td-lambda"
    eta: float = 0.01
    uses_rho = one_step = True

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child, self.mean = rlsim.Child(self, self.inner, run), 0.0
        self.values = self.child.values

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.mean += self.eta * (transition.reward - self.mean)
        self.child.feed(transition._replace(reward=transition.reward - self.mean))
        self.values = self.child.values


@rlsim.compiled
@attrs.define
class Negated(rlsim.Learner):
    inner: object = "td0"

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.children, self.heard = rlsim.Children(self, [self.inner, "td0"], run), 0

    @rlsim.hookimpl
    def on_transitions(self, batch):
        self.children.feed(batch.replace(reward=-batch.reward))
        self.heard += len(batch) + len(batch.ends) + sum(t.state for t in batch)
        self.values = self.children.values.max(axis=0)

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"heard": self.heard}


@rlsim.compiled
@attrs.define(slots=False, kw_only=True)
class Clipped(MonteCarlo):
    @rlsim.hookimpl
    def on_transition(self, transition):
        super().on_transition(transition._replace(reward=min(transition.reward, 0.5)))


@rlsim.compiled
@attrs.define
class Horizons(rlsim.Learner):
    """Each head has a discount of its own, and one of two more is fed by the toss of a coin."""

    inner: object = "td0"
    last: object = None

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.coin, self.shares = np.random.default_rng(run.index), np.array([0.25, 0.5, 1.0])
        inner = [self.inner, self.inner, self.last or self.inner]
        self.heads = [
            rlsim.Child(self, each, run, gamma=run.gamma * share)
            for each, share in zip(inner, self.shares, strict=True)
        ]
        self.left, self.right = (rlsim.Child(self, "td0", run) for _ in range(2))

    @rlsim.hookimpl
    def on_transition(self, transition):
        t = transition
        for head, share in zip(self.heads, self.shares, strict=True):
            head.feed(t._replace(discount=t.discount * share))
        chosen = self.left if self.coin.random() < 0.5 else self.right
        chosen.feed(t)
        others = sum(x.values * (x is not self.heads[0]) for x in self.heads)
        self.values[:] = np.mean([x.values for x in self.heads], axis=0) + chosen.values + others

    @rlsim.hookimpl
    def on_run_end(self):
        return {"coins": {"next": [self.coin.random()]}}


def under(parent, name, **given):
    return lambda alphas: rlsim.learner(parent, inner=rlsim.learner(name, alpha=alphas, **given))


FAMILIES = {
    "td0": under(Centred, "td0"),
    "parents of parents": lambda alphas: rlsim.learner(
        Centred,
        inner=rlsim.learner("variance-td", value_learner=under(Centred, "n-step", n=3)(alphas)),
    ),
    "mc": under(Centred, "mc", weighting="weighted"),
    "mc with a horizon": under(Centred, "mc", weighting="ordinary", horizon=3),
    "td-lambda": under(Centred, "td-lambda", trace="accumulating", lam=0.5),
    "true-online": under(Centred, "true-online"),
    "lambda-return": under(Centred, "lambda-return", offline=True),
    "linear": under(Centred, "linear-td"),
    "a loop over children": under(Horizons, "n-step", n=2),
    "unlike children": lambda alphas: rlsim.learner(
        Horizons, inner=rlsim.learner("linear-td", alpha=alphas), last="linear-td"
    ),
    "batches": under(Negated, "n-step"),
    "a subclass of mc": lambda alphas: rlsim.learner(Clipped, alpha=alphas, weighting="weighted"),
    "variance-td": lambda alphas: rlsim.learner(
        "variance-td", variance_learner=rlsim.learner("td0", alpha=alphas)
    ),
    "ensemble": lambda alphas: [
        each
        for alpha in alphas
        for each in rlsim.learner(
            "ensemble", members=[rlsim.learner("td0", alpha=[alpha, None]), "n-step"]
        )
    ],
    "experience-replay": lambda alphas: rlsim.learner(
        "experience-replay", inner=rlsim.learner("td0", alpha=alphas), capacity=7
    ),
}
ON_POLICY = ("true-online", "lambda-return", "batches", "a loop over children", "unlike children")


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=6)
@given(
    drawn=settings_of_runs(),
    off_policy=st.booleans(),
    alphas=st.lists(st.floats(0.01, 0.3), min_size=3, max_size=3, unique_by=lambda x: round(x, 3)),
    every=st.sampled_from([1, 7, 1000]),
)
def test_compiled_is_python_and_company_changes_no_bit(family, drawn, off_policy, alphas, every):
    source, keywords = drawn
    if off_policy and family not in ON_POLICY:
        keywords |= {name: [row] * len(source.model.states) for name, row in OFF_POLICY.items()}
    keywords |= {"every": max(every, keywords["steps"] // 12), "runs": 2, "workers": 1}
    sweep = FAMILIES[family](alphas)
    try:
        pythons = rlsim.run(source, sweep, compiled=False, **keywords)
    except rlsim.InputError as refusal:
        with refused(str(refusal)[-20:]):
            rlsim.run(source, sweep, **keywords)
        return
    together = rlsim.run(source, sweep, **keywords)
    for ours, theirs in zip(frames(together), frames(pythons), strict=True):
        pd.testing.assert_frame_equal(ours, theirs, rtol=1e-9, atol=1e-9)
    alone = rlsim.run(source, sweep[1], **keywords)
    label = together.layout.learners[1]["learner"]
    for ours, theirs in zip(frames(together), frames(alone), strict=True):
        pair = of_learner(ours, label), theirs
        pd.testing.assert_frame_equal(*(x.select_dtypes("number") for x in pair), check_exact=True)


@pytest.fixture
def calls(monkeypatch):
    """Gets the number of settings in each call of a kernel that takes steps."""
    sizes, play = [], SideBySide.play

    def noted(self, rows, *others):
        sizes.extend([len(self.subjects)] * bool(len(rows)))
        return play(self, rows, *others)

    monkeypatch.setattr(SideBySide, "play", noted)
    return sizes


@pytest.mark.slow_after(2)
@pytest.mark.parametrize("family", FAMILIES)
def test_a_sweep_takes_all_its_checkpoints_in_one_call(family, calls):
    table("random-walk", FAMILIES[family]([0.1, 0.2, 0.3]), steps=200, every=10)
    assert calls == [3]


def test_ensembles_of_unlike_sizes_inside_another():
    members = [rlsim.learner("ensemble", members=["td0"] * size) for size in (2, 3)]
    nested = rlsim.learner("ensemble", members=members)
    close(table("random-walk", nested, episodes=5), table("random-walk", "td0", episodes=5))


def test_centred_rewards_by_hand():
    # The mean is 2 and then 5, so A is paid 4 − 2 and B is paid 8 − 5.
    parent = rlsim.learner(Centred, inner=rlsim.learner("mc", alpha=1), eta=0.5)
    assert learned(log_of("A 4 B 8 end"), parent) == {"A": 5, "B": 3}


@pytest.mark.parametrize(
    "inner", [MyTD, "batch-td", rlsim.learner("variance-td", value_learner=MyTD)]
)
def test_a_child_that_stays_python_keeps_its_parent_there(inner, calls, caplog, monkeypatch):
    parent = rlsim.learner(rlsim.compiled(type("Own", (Centred,), {})), inner=inner)
    monkeypatch.setattr("rlsim.engine.compiled.advice.say_once", (said := []).append)
    close(*(table("random-walk", parent, episodes=3, compiled=each) for each in (True, False)))
    assert calls == []
    assert said[0].startswith("Own will run as Python, since its child ")


def test_an_ensemble_of_large_tables_keeps_its_twins(calls):
    table(
        rlsim.source("random-walk", states=999), rlsim.learner("ensemble", members=["mc"]), steps=9
    )
    assert calls == []


def feeding(inner, **changes):
    @rlsim.compiled
    class Feeds(rlsim.Learner):
        @rlsim.hookimpl
        def on_run_start(self, run):
            self.child = rlsim.Child(self, inner, run)
            self.changed = rlsim.Transition(0, 0, 1.0, 0, 0.9, False, False, 1.0)._replace(
                **changes
            )

        @rlsim.hookimpl
        def on_transition(self):
            self.child.feed(self.changed)

    return Feeds


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"state": 2}, r"no whole number in 0\.\.1"),
        ({"next_state": -1}, r"no whole number in 0\.\.1"),
        ({"discount": 1.0}, "the discount 1, where the child's gamma is 0.9"),
        ({"rho": 2.0}, "the rho 2, which a child without uses_rho"),
        ({"rho": -1.0}, "the rho -1"),
        ({"next_state": 1}, "does not start where the step before led"),
        ({}, "no step that was fed to lambda-return ended an episode"),
    ],
)
def test_the_steps_that_it_feeds_are_checked_as_in_python(changes, message, calls):
    loop = rlsim.source("model", transitions=[[0, 1], [1, 0]], rewards=[1, 1])
    with refused(message):
        table(loop, feeding("lambda-return", **changes), steps=5, gamma=0.9)
    assert calls == [1]


def test_a_childs_own_line_is_refused():
    @rlsim.compiled
    class Chatty(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self):
            self.values[1] += len(str(self.values))

    with refused(r"test_parents.py, line \d+: cannot compile `str"):
        table("random-walk", rlsim.learner(Centred, inner=Chatty), steps=3)


@rlsim.compiled
@attrs.define
class Criticised(MyQ):
    critic: object = "td0"

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.child = rlsim.Child(self, self.critic, run)

    @rlsim.hookimpl
    def on_transition(self, transition):
        super().on_transition(transition)
        self.child.feed(transition)

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"start": self.child.values[36]}


@pytest.mark.parametrize("critic", ["n-step", MyTD])
def test_a_controller_can_be_a_parent(critic):
    parent = rlsim.learner(Criticised, critic=critic)
    ours, pythons = (rlsim.run("cliff", parent, episodes=9, compiled=x) for x in (True, False))
    pd.testing.assert_frame_equal(ours.metrics, pythons.metrics)
    assert (ours.metrics["start"] < -1).all()


def test_replay_by_hand():
    """With room for one step, each is learned three times: 1 − (1 − ½)³ of the way."""
    inner = rlsim.learner("td0", alpha=0.5)
    parent = rlsim.learner("experience-replay", inner=inner, replays=2, capacity=1)
    assert learned(log_of("A 8 B 16 end"), parent) == {"A": 7, "B": 14}


def test_equal_replays_in_an_ensemble_draw_different_steps():
    ensemble = rlsim.learner("ensemble", members=("experience-replay",) * 2)
    result = rlsim.run("random-walk", ensemble, episodes=5, compiled=False)
    assert result.metrics["mean_spread"].iloc[-1] > 0


def test_replay_draws_the_stored_steps_alike():
    @rlsim.compiled
    class Counts(rlsim.Learner):
        one_step = True

        @rlsim.hookimpl
        def on_transition(self, transition):
            self.values[transition.state] += 1

    parent = rlsim.learner("experience-replay", inner=Counts, replays=60_000, capacity=3)
    counts = learned(log_of("A 0 B 0 C 0 D 0 end"), parent)
    shares = [1 + 1 / 2 + 1 / 3, 1 / 2 + 2 / 3, 2 / 3, 1 / 3]
    np.testing.assert_allclose(list(counts.values()), 1 + 60_000 * np.array(shares), atol=800)


@pytest.mark.parametrize(
    "inner",
    [
        "td-lambda",
        {"name": "td-lambda", "lam": 0, "offline": True},
        {"name": "lambda-return", "lam": 0},
    ],
)
def test_replay_refuses_a_child_that_needs_its_steps_to_join_up_or_to_end(inner):
    with refused("inner must learn from each step alone"):
        table("random-walk", rlsim.learner("experience-replay", inner=inner), steps=5)
