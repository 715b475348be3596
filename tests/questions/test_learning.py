"""A question's results are those of the same learner on a source that was rewritten to match."""

import itertools

import attrs
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from numpy.testing import assert_allclose

import rlsim
from rlsim import InputError, learner, question
from rlsim.specs import registry
from tests.helpers import PACES, MyTD

POLICY = np.random.default_rng(0).dirichlet(np.ones(4), 16)
TERMS = [
    {"gamma": 0.5},
    {"gamma": 0.95},
    {"gamma": 0.0},
    {"reward": 2.0},
    {"reward": {3: 1.0, 7: -2.0}, "gamma": 0.8},
    {"reward": {5: 1.0}, "gamma": 0.7},
    {"reward": lambda t: t.next_state - t.state + 3 * t.terminated + (t.action == "up")},
    {"reward": lambda t: t.reward * t.state},
    {},
]
OFF_POLICY = [{"policy": POLICY}, {"policy": POLICY[::-1], "gamma": 0.6, "reward": 1.0}]


@attrs.define(slots=False, kw_only=True)
class Rewritten(rlsim.ModelSource):
    """The gridworld, in which every outcome pays as the question says."""

    reward: object = None

    def build(self):
        model = rlsim.source("gridworld").model
        columns = model.state, model.actions[model.action], model.reward, model.next_state
        outcomes = itertools.starmap(
            rlsim.LabelledTransition, zip(*columns, model.terminated, strict=True)
        )
        return attrs.evolve(model, reward=np.array([self.paid(t) for t in outcomes], float))

    def paid(self, t):
        if isinstance(self.reward, dict):
            return self.reward.get(t.state, 0)
        return self.reward(t) if callable(self.reward) else self.reward or t.reward


def same(asked, alone, label):
    """Every table of one question, against those of a run that had no questions."""
    for name in ("metrics", "values", *alone.tables):
        ours, theirs = (
            getattr(x, name) if name not in x.tables else x.tables[name] for x in (asked, alone)
        )
        ours = ours[ours["question"] == label].reset_index(drop=True)
        pd.testing.assert_frame_equal(ours[list(theirs)], theirs, rtol=1e-9, atol=1e-9)


def same_as_rewritten(learners, terms, copies=1, **keywords):
    keywords = {"steps": 300, "every": 100, "runs": 2, "workers": 1} | keywords
    asked = [question(label=f"q{i}", **each) for i, each in enumerate(terms * copies)]
    result = rlsim.run("gridworld", learners, questions=asked, gamma=0.9, **keywords)
    for i, each in enumerate(terms):
        own = {
            "gamma": each.get("gamma", 0.9),
            "policy": each.get("policy"),
            "behaviour": "uniform",
        }
        alone = rlsim.run(Rewritten(reward=each.get("reward")), learners, **own, **keywords)
        same(result, alone, f"q{i}")


PREDICTORS = [
    name
    for name in sorted(registry._names_of_kind(rlsim.Learner))
    if not issubclass(registry.find(name, rlsim.Learner), rlsim.Controller)
]


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("name", sorted(PREDICTORS, key=lambda x: x not in ("td0", "mc", "lstd")))
def test_every_built_in_predictor(name):
    predict = "q" if name == "retrace" else "v"
    same_as_rewritten(name, TERMS, copies=5, predict=predict)
    if name not in ("ensemble", "mc") and registry.find(name, rlsim.Learner).uses_rho:
        same_as_rewritten(name, OFF_POLICY, predict=predict)


@pytest.mark.parametrize("compiled", [True, False])
@pytest.mark.parametrize("predict", "vq")
def test_sweeps_of_learners_of_each_kind_beside_each_other(compiled, predict):
    learners = [learner("td-lambda", alpha=[0.1, 0.2]), MyTD(), learner("td0", alpha=[0.1, 0.3])]
    same_as_rewritten(learners, TERMS, compiled=compiled, predict=predict)
    del learners[1]
    same_as_rewritten(learners, TERMS + OFF_POLICY, compiled=compiled, predict=predict)


@pytest.mark.parametrize("name", ["td-lambda", "true-online", "lambda-return"])
@pytest.mark.parametrize("states", [20, 80], ids=["in lanes", "as twins"])
def test_no_bit_of_an_answer_depends_on_the_other_questions(name, states):
    source, gammas = rlsim.source("garnet", states=states), np.linspace(0.1, 0.9, 9)
    every = rlsim.run(source, name, gamma=gammas, steps=2000).values
    alone = rlsim.run(source, name, gamma=gammas[-1:], steps=2000).values
    plain = rlsim.run(source, name, gamma=0.9, steps=2000).values
    assert every["value"].tolist()[-states:] == alone["value"].tolist()
    assert_allclose(alone["value"], plain["value"], atol=1e-9)


def test_functions_and_long_mappings_that_read_alike_have_their_own_cells():
    start = dict.fromkeys(range(1, 19), 0.5)
    lams = [lambda _: 0.2, lambda _: 0.7, start | {19: 0.1}, start | {19: 0.9}]
    sweep = learner("td-lambda", lam=lams, alpha=[0.1, 0.2])
    assert len(rlsim.run("random-walk", sweep, steps=50, runs=2).best(by="lam")) == 4


def test_a_listed_discount_of_0_is_not_taken_as_left_out():
    step = rlsim.Transitions.of(state=[1], reward=0, next_state=2, discount=0.5)
    assert np.signbit(rlsim.Transitions.listed([next(iter(step))._replace(discount=0.0)]).discount)


def test_a_lone_question():
    same_as_rewritten(["td0", "mc"], TERMS[4:5], recorders="stream")


@pytest.mark.parametrize("most_put_off", [2**22, 700])
@pytest.mark.parametrize("reward", [None, 1.0, lambda t: t.state - 7.5])
def test_divergence_that_comes_late_is_judged_by_all_the_returns(reward, most_put_off, monkeypatch):
    monkeypatch.setattr("rlsim.engine.return_sizes.MOST_PUT_OFF", most_put_off)

    class Swelling(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self):
            self.values[:] = 1.005 * self.values + 1

    terms = [{"reward": reward, "gamma": gamma} for gamma in (0.9, 0.99)]
    same_as_rewritten(Swelling, terms, steps=3500, every=5, runs=3)


def test_divergence_is_judged_by_each_questions_own_scale():
    terms = [{"reward": 1e-9}, {"reward": 1e9}, {"gamma": 0.1}]
    same_as_rewritten(learner("td0", alpha=[0.1, 3.0]), terms, every=10)


@rlsim.compiled
@attrs.define
class Paid(rlsim.Recorder):
    @rlsim.hookimpl
    def on_run_start(self, run):
        self.run, self.total = run, 0.0

    @rlsim.hookimpl
    def on_transition(self, transition):
        self.total += transition.reward * transition.discount + self.run.values[0, 1]

    @rlsim.hookimpl
    def on_checkpoint(self, checkpoint):
        return {"paid": self.total + checkpoint.true_values[1]}


@pytest.mark.parametrize(
    "recorders",
    [
        ["rmsve", "weighted-rmse", "coverage"],
        ["stream", "episodes", "steps", "snapshots", "td-error", "rmspbe", "greedy-return"],
        Paid,
        *PACES[1:],
    ],
    ids=str,
)
def test_each_question_is_recorded_as_its_own_problem(recorders):
    learners = ["td0", "td-lambda", "linear-td"]
    same_as_rewritten(learners, TERMS[1:2] + TERMS[3:7] + OFF_POLICY, recorders=recorders)


@rlsim.compiled
@attrs.define
class ByEpisode(MyTD):
    """Its kernel has lanes, but its other hooks stay Python and read each question's own."""

    @rlsim.hookimpl
    def on_run_start(self, run):
        self.paid, self.start = 0.0, run.gamma

    @rlsim.hookimpl
    def on_episode_end(self, episode):
        self.paid += float(episode.reward @ episode.discount)

    @rlsim.hookimpl
    def on_checkpoint(self):
        return {"paid": self.paid}

    @rlsim.hookimpl
    def on_run_end(self, run):
        return {"told": {"gamma": [self.start, run.gamma, self.gamma]}}


def test_a_users_hooks_and_tables():
    same_as_rewritten(learner(ByEpisode, alpha=[0.1, 0.2]), TERMS)


def by_hand(stream, reward, discount, rho, lam, alpha, size):
    """Linear TD(λ) with a feature for each state."""
    v, z, before = np.zeros(size), np.zeros(size), 0.0
    for t in stream.itertuples():
        g = 0.0 if t.terminated else discount(t)
        z = rho(t) * (before * lam * z + (np.arange(size) == t.state))
        v += alpha * (reward(t) + g * v[t.next_state] - v[t.state]) * z
        before = 0.0 if t.truncated else g
    return v


@pytest.mark.parametrize("compiled", [True, False])
def test_discounts_that_vary_follow_the_rule_as_written(compiled):
    rng = np.random.default_rng(1)
    discounts, policies = rng.choice([0, 0.5, 1], (5, 9)), rng.dirichlet([9, 9], (5, 9))
    discounts[:, 0] = 0
    asked = [
        question(visits=i, gamma=dict(enumerate(discounts[i])), policy=policies[i])
        for i in range(5)
    ]
    learners = [learner("linear-td", lam=0.7, alpha=0.05), learner("td0", alpha=0.05)]
    result = rlsim.run("two-loops", learners, questions=asked, steps=500, compiled=compiled)
    stream = rlsim.run("two-loops", "td0", steps=500, recorders="stream").tables["stream"]
    for i, learned in enumerate(result.values["value"].to_numpy().reshape(5, 2, 9)):
        terms = (
            lambda t, i=i: t.state == i,
            lambda t, i=i: discounts[i, t.next_state],
            lambda t, i=i: 2 * policies[i, t.state, int(t.action == "right")],
        )
        for values, lam in zip(learned, (0.7, 0.0), strict=True):
            assert_allclose(values, by_hand(stream, *terms, lam, 0.05, 9), atol=1e-9)


@pytest.mark.slow_after(3)
@pytest.mark.parametrize("name", sorted(PREDICTORS, key=lambda x: x not in ("ensemble", "dp")))
def test_every_built_in_predictor_learns_under_a_discount_that_varies(name):
    asked = [question(gamma={0: 0, 6: 0.5}), question(reward=1, gamma={2: 0.3}, label="other")]
    predict = "q" if name == "retrace" else "v"
    steps = 10**7 if name in ("td-lambda", "tdc", "gtd2") else 100_000  # their steps are small
    result = rlsim.run("two-loops", name, questions=asked, steps=steps, predict=predict)
    assert_allclose(result.values["value"], result.values["true_value"], atol=0.06)


@pytest.mark.parametrize("mark", [lambda cls: cls, rlsim.compiled], ids=["python", "compiled"])
def test_one_gamma_cannot_be_read_where_there_is_none(mark):
    @mark
    class Fixed(rlsim.Learner):
        @rlsim.hookimpl
        def on_transition(self, transition):
            t = transition
            self.values[t.state] = t.reward + self.gamma * self.values[t.next_state]

    with pytest.raises(InputError, match=r"Fixed reads self\.gamma, and a question's discount"):
        rlsim.run("two-loops", Fixed, questions=question(gamma={0: 0}), steps=5)


def test_a_learner_that_cannot_answer_is_refused_with_the_questions_name():
    asked = [question(gamma=0.5), question(policy="right", label="rightwards")]
    with pytest.raises(InputError, match="true-online for the question rightwards would learn"):
        rlsim.run("two-loops", "true-online", questions=asked, steps=5)
    with pytest.raises(InputError, match="mc for the question rightwards: off-policy, it needs"):
        rlsim.run("two-loops", "mc", questions=asked, steps=5)


def test_the_runs_own_policy_by_name_is_on_policy():
    source = rlsim.source("garnet", actions=7)
    result = rlsim.run(source, "true-online", questions=question(policy="uniform"), steps=50)
    same(result, rlsim.run(source, "true-online", steps=50), "policy=uniform")


def test_a_behaviour_that_is_given_serves_questions_with_and_without_a_policy():
    asked = [question(label="inherits"), question(policy="uniform", label="acts")]
    keywords = {"behaviour": "uniform", "steps": 200, "gamma": 0.9}
    result = rlsim.run("gridworld", "td0", questions=asked, policy=POLICY, **keywords)
    same(result, rlsim.run("gridworld", "td0", policy=POLICY, **keywords), "inherits")
    same(result, rlsim.run("gridworld", "td0", **keywords), "acts")


@pytest.mark.parametrize("predict", "vq")
def test_questions_are_of_the_real_states_where_some_look_alike(predict):
    keywords = {"steps": 300, "gamma": 0.9, "predict": predict}
    asked = [question(reward={state: 1.0}, label=str(state)) for state in (2, 3)]
    aliased = rlsim.source("aliased", source="gridworld", width=3)
    result = rlsim.run(aliased, ["td0", "n-step"], questions=asked, **keywords)
    for state in (2, 3):
        alone = rlsim.source("aliased", source=Rewritten(reward={state: 1.0}), width=3)
        same(result, rlsim.run(alone, ["td0", "n-step"], **keywords), str(state))


def wander(rng, paid=lambda state, reward: reward):
    state = (0, "a")
    while True:
        after, ends = (int(rng.integers(3)), "a"), bool(rng.random() < 0.1)
        yield state, paid(state, rng.normal()), after, ends
        state = (0, "a") if ends else after


def test_states_that_are_found_as_the_run_goes_on():
    source = rlsim.source("generator", function=wander)
    asked = [
        question(visits=(1, "a"), gamma=0.5, label="visits"),
        question(reward=lambda t: abs(t.reward), gamma=lambda _: 0.5, label="size"),
        question(reward={"(2, 'a')": 3}, gamma={(i, "a"): 0.5 for i in range(3)}, label="text"),
    ]
    result = rlsim.run(source, ["td0", "n-step"], questions=asked, steps=400, runs=2)
    for label, paid in {
        "visits": lambda state, _: float(state == (1, "a")),
        "size": lambda _, reward: abs(reward),
        "text": lambda state, _: 3.0 * (state == (2, "a")),
    }.items():
        alone = rlsim.source("generator", function=lambda rng, paid=paid: wander(rng, paid))
        same(result, rlsim.run(alone, ["td0", "n-step"], gamma=0.5, steps=400, runs=2), label)


def test_a_final_state_that_nobody_knows_cannot_be_read():
    source = rlsim.source("generator", function=wander)
    asked = question(reward=lambda t: t.next_state == "goal", label="goal")
    with pytest.raises(InputError, match=r"the question goal: t\.next_state is not known"):
        rlsim.run(source, "td0", questions=asked, episodes=3)


def test_gymnasium_is_stepped_once_and_names_its_final_states(monkeypatch):
    lake, steps = FrozenLakeEnv, itertools.count()
    source = rlsim.source("gym", id="FrozenLake-v1")
    asked = [
        question(reward=lambda t: t.next_state == 15, label="goal"),
        question(gamma=[0.5, 0.9]),
    ]
    asked.append(question(policy="optimal", label="best"))
    keywords, step = {"steps": 3000, "workers": 1}, lake.step
    monkeypatch.setattr(lake, "step", lambda *given: (next(steps), step(*given))[1])
    alone = rlsim.run(source, "td0", **keywords)
    for_one = next(steps)
    result = rlsim.run(source, "td0", questions=asked, **keywords)
    assert next(steps) == 2 * for_one + 1
    assert alone.values["value"].any()
    same(result, alone, "goal")
    same(result, rlsim.run(source, "td0", gamma=0.5, **keywords), "gamma=0.5")
    best = rlsim.run(source, "td0", policy="optimal", behaviour="uniform", **keywords)
    same(result, best, "best")


def test_a_policy_that_is_a_function_on_gymnasium_with_no_model():
    source, sticks = rlsim.source("gym", id="Blackjack-v1"), lambda seen: int(seen[0] < 20)
    result = rlsim.run(source, "td0", questions=question(policy=sticks, label="20"), episodes=300)
    same(result, rlsim.run(source, "td0", policy=sticks, behaviour="uniform", episodes=300), "20")


def test_many_runs_in_threads_and_in_pieces_give_the_same(monkeypatch):
    keywords = {"gamma": [0.1, 0.5, 0.9], "steps": 50, "every": 10, "runs": 40}
    whole = rlsim.run(["random-walk", "cliff"], ["td0", "mc"], workers=1, **keywords)
    monkeypatch.setattr("rlsim.storage.parts.PIECE_BYTES", 2000)
    pieces = rlsim.run(["random-walk", "cliff"], ["td0", "mc"], workers=2, **keywords)
    assert not pieces.pieces.is_whole
    pd.testing.assert_frame_equal(pieces.metrics, whole.metrics)
    alone = rlsim.run(["random-walk", "cliff"], ["td0", "mc"], **keywords | {"gamma": 0.5})
    same(whole, alone, "gamma=0.5")
