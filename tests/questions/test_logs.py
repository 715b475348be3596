"""On a log, a question's results are those of a log that was rewritten to match."""

import attrs
import numpy as np
import pandas as pd
import pytest

import rlsim
from rlsim import learner, question
from tests.helpers import close, refused

STATES = list("abc")
MOVES = np.array([[0.5, 0.3, 0.1, 0.1], [0.2, 0.4, 0.3, 0.1], [0.3, 0.1, 0.4, 0.2]])
"""The last column terminates."""
PAY = np.array([1.0, 4.0, 10.0])
ENTERING = {"a": 0.95, "b": 0.0, "c": 0.6}
LOGGED = {"a": {"x": 0.5, "y": 0.5}, "b": {"x": 0.25, "y": 0.75}, "c": {"x": 0.6, "y": 0.4}}
NEW = {"a": {"x": 0.7, "y": 0.3}, "b": {"x": 0.4, "y": 0.6}, "c": {"x": 0.5, "y": 0.5}}
OTHER = {"a": {"x": 0.4, "y": 0.6}, "b": {"x": 0.2, "y": 0.8}, "c": {"x": 0.9, "y": 0.1}}


def walks(seed=0, episodes=60, longest=8):
    """Episodes that are watched for a random time. Action x pays 1 more."""
    rng, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        state = rng.integers(3)
        for _ in range(rng.integers(1, longest + 1)):
            chances, after = LOGGED[STATES[state]], MOVES[state].cumsum().searchsorted(rng.random())
            action = "x" if rng.random() < chances["x"] else "y"
            reward, following = PAY[state] + (action == "x"), [*STATES, None][after]
            rows.append((episode, STATES[state], action, chances[action], reward, following))
            if (state := after) == 3:
                break
    data = pd.DataFrame(
        rows, columns=["episode", "state", "action", "probability", "reward", "next_state"]
    )
    return data.assign(
        terminated=data["next_state"].isna(),
        cost=rng.normal(size=len(data)).round(2),
        entering=data["next_state"].map(ENTERING),
        level=0.8,
    )


def as_log(data, **keywords):
    return rlsim.source("log", data=data, ignore=True, **keywords)


def paid(t):
    return t.reward * (t.action == "x") + 5 * t.terminated


CASES = [
    ({}, {}),
    ({"gamma": 0.0}, {}),
    ({"gamma": 0.5, "reward": 2.0}, {"reward": 2.0}),
    ({"reward": "cost"}, {"reward": lambda x: x["cost"]}),
    ({"reward": "action=y", "gamma": 1.0}, {"reward": lambda x: 1.0 * (x["action"] == "y")}),
    ({"visits": "b"}, {"reward": lambda x: 1.0 * (x["state"] == "b")}),
    ({"reward": paid}, {"reward": lambda x: [paid(t) for t in x.itertuples()]}),
    ({"gamma": "level"}, {}),
    ({"gamma": lambda state: 0.8}, {}),
]
"""A question's terms, and the columns that rewrite the log for it."""
OFF_POLICY = [
    ({"policy": NEW}, {}),
    ({"policy": OTHER.get, "gamma": 0.7, "reward": "cost"}, {"reward": lambda x: x["cost"]}),
]


def each_rewritten(data, cases, reading, **keywords):
    """The questions, and for each its log and its keywords."""
    for number, (terms, columns) in enumerate(cases):
        gamma, policy = terms.get("gamma", 0.9), terms.get("policy", keywords.get("policy"))
        own = {"gamma": gamma if isinstance(gamma, float) else 0.8}
        own["policy"] = OTHER if callable(policy) else policy
        own["behaviour"] = own["policy"] and keywords.get("behaviour")
        log = as_log(data.assign(**columns), **reading)
        yield question(label=f"q{number}", **terms), log, keywords | own


def rows_of(table, asked, like):
    return table.loc[table["question"] == asked.label, list(like)].reset_index(drop=True)


def runs_as_rewritten(data, learners, cases, reading=None, **keywords):
    rewritten = list(each_rewritten(data, cases, reading or {}, **keywords))
    questions = [each for each, *_ in rewritten]
    log = as_log(data, **reading or {})
    result = rlsim.run(log, learners, questions=questions, gamma=0.9, **keywords)
    for asked, log, own in rewritten:
        alone = rlsim.run(log, learners, **own).values
        ours = rows_of(result.values, asked, alone)
        pd.testing.assert_frame_equal(ours, alone, rtol=1e-9, atol=1e-9, obj=asked.label)


LEARNERS = ["td0", "batch-td", learner("td-lambda", alpha=[0.05, 0.1])]


@pytest.mark.parametrize("predict", "vq")
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("dropped", [[], ["next_state"]])
def test_runs_with_their_own_rewards_and_discounts(predict, resample, dropped):
    keywords = {"predict": predict, "runs": 1 + 2 * resample, "workers": 1}
    data = walks().drop(columns=dropped)
    runs_as_rewritten(data, [*LEARNERS, "mc"], CASES, {"resample": resample}, **keywords)


@pytest.mark.parametrize("predict", "vq")
@pytest.mark.parametrize("resample", [False, True])
@pytest.mark.parametrize("dropped", [[], ["next_state"]])
@pytest.mark.parametrize(
    "given",
    [{}, {"policy": OTHER}, {"behaviour": LOGGED}, {"policy": NEW, "behaviour": LOGGED}],
    ids=["neither", "policy", "behaviour", "both"],
)
def test_runs_with_their_own_policies(predict, resample, dropped, given):
    data, cases = walks().drop(columns=dropped), OFF_POLICY + CASES[2:4] * ("policy" in given)
    if "behaviour" in given:
        data = data.drop(columns="probability")
    if predict == "q" and not given:  # the stream would draw from the logged shares after a cut
        data = data[data.groupby("episode")["terminated"].transform("any")]
    keywords = {"predict": predict, "runs": 1 + 2 * resample, "workers": 1} | given
    runs_as_rewritten(data, LEARNERS, cases, {"resample": resample}, **keywords)


def test_a_behaviour_serves_only_the_questions_with_a_policy():
    data = walks().drop(columns="probability")
    runs_as_rewritten(data, "td0", OFF_POLICY + CASES[2:4], behaviour=LOGGED)


@pytest.mark.slow
def test_a_log_of_several_batches_in_other_processes():
    data, reading = walks(episodes=6000), {"resample": True}
    runs_as_rewritten(data, "td0", OFF_POLICY + CASES[3:4], reading, runs=2, workers=2)
    keywords = {"predict": "q", "policy": OTHER, "runs": 2, "every": 1000}
    runs_as_rewritten(data, "td0", OFF_POLICY + CASES[3:4], reading, **keywords)


@pytest.mark.parametrize("gamma", [ENTERING, ENTERING.get, "entering"])
def test_a_run_with_a_discount_that_varies(gamma):
    data, values = walks(), dict.fromkeys(STATES, 0.0)
    for t in data.itertuples():
        following = 0 if t.terminated else t.entering * values[t.next_state]
        values[t.state] += 0.1 * (t.cost + following - values[t.state])
    td0, asked = learner("td0", alpha=0.1, initial=0), question(reward="cost", gamma=gamma)
    close(rlsim.run(as_log(data), td0, questions=asked).values["value"], list(values.values()))


def test_a_run_warns_that_borrowed_states_may_not_fit_a_column_of_discounts(caplog):
    data = walks().drop(columns="next_state").rename(columns={"entering": "unfitting"})
    rlsim.run(as_log(data), "td0", questions=question(gamma="unfitting"))
    assert "if a column of discounts depends on the next state" in caplog.text


def test_an_action_that_the_stream_never_draws_after_a_cut():
    data = walks()
    data["probability"] *= np.where(data["episode"] % 2, 1, 0.9)
    only_x = dict.fromkeys(STATES, "x")
    with refused("never takes 'y'"):
        rlsim.run(as_log(data), "td0", policy=only_x, questions=question(policy=NEW), predict="q")


@pytest.mark.parametrize("call", [rlsim.run, rlsim.estimate])
def test_blanks_follow_the_real_discounts(call):
    """Nothing shows where c goes, and only a path through b leads there."""
    data = {"episode": [0, 0, 0, 1], "state": list("abcd"), "reward": [1, 2, 3, 4]}
    log = as_log(pd.DataFrame(data).assign(terminated=[0, 0, 0, 1], g=[0, 1, 1, None]))
    found = call(log, "batch-td", questions=question(gamma=[{"b": 0}, "g", {"c": 0}, {"d": 0}]))
    values = (found.values if call is rlsim.run else found)["value"].to_numpy().reshape(4, 4)
    blank = np.nan
    expected = [[1, blank, blank, 4]] * 2 + [[3, 2, blank, 4], [blank, blank, blank, 4]]
    np.testing.assert_allclose(values, expected)


def estimates_as_rewritten(data, learners, cases, reading=None, **keywords):
    rewritten = list(each_rewritten(data, cases, reading or {}, resamples=20, **keywords))
    keywords |= {"questions": [each for each, *_ in rewritten], "gamma": 0.9, "resamples": 20}
    table = rlsim.estimate(as_log(data, **reading or {}), learners, **keywords)
    assert table["value_low"].notna().any()
    for asked, log, own in rewritten:
        alone = rlsim.estimate(log, learners, **own)
        pd.testing.assert_frame_equal(rows_of(table, asked, alone), alone, check_exact=True)


@pytest.mark.parametrize("dropped", [[], ["next_state"], ["probability"]])
@pytest.mark.parametrize("given", [{}, {"policy": NEW}, {"behaviour": LOGGED}])
def test_estimates(dropped, given):
    estimates_as_rewritten(walks().drop(columns=dropped), None, CASES + OFF_POLICY, **given)


def test_estimates_of_replayed_learners_on_weighted_groups():
    data = walks().assign(team=lambda x: x["episode"] // 3, n=lambda x: x["episode"] % 3)
    learners, reading = ["td0", learner("mc", visit="first")], {"group": "team", "weight": "n"}
    estimates_as_rewritten(data, learners, CASES[2:4], reading, workers=1)


def test_the_columns_of_the_questions():
    table = rlsim.estimate(
        as_log(walks()), "mc", gamma=[0.5, 0.9], questions=question(visits="each"), resamples=0
    )
    assert list(table)[:5] == ["question", "question_visits", "question_gamma", "learner", "state"]
    assert table["question"][0] == "visits=a, gamma=0.5"
    assert list(table["question_gamma"][::3]) == [0.5] * 3 + [0.9] * 3
    lone = rlsim.estimate(as_log(walks()), "mc", questions={"reward": "cost"}, resamples=0)
    assert list(lone)[:2] == ["question", "learner"]


def test_the_log_is_read_once_for_each_policy():
    tasks = []

    @attrs.define(slots=False, kw_only=True)
    class Counting(rlsim.RecordedSource):
        def recording(self, task):
            tasks.append(task)
            return as_log(walks()).recording(task)

    asked = [question(reward="cost"), question(policy=NEW)]
    rlsim.estimate(Counting(), questions=asked, gamma=[0.1, 0.5, 0.9], resamples=0)
    assert [(task.policy, task.columns) for task in tasks] == [(None, ("cost",)), (NEW, ("cost",))]


def counted(data, weight):
    """The counted model's values under ENTERING. An unknown next state is as its like steps'."""
    data = data.assign(weight=weight)
    known = data.dropna(subset="next_state")
    onward = pd.crosstab([known["state"], known["action"]], known["next_state"], normalize="index")
    going = data[~data["terminated"]].groupby(["state", "action"])["weight"].sum()
    mass = data.groupby("state")["weight"].sum()
    moves = onward.mul(going, axis=0).groupby("state").sum().div(mass, axis=0)
    rewards = (data["reward"] * data["weight"]).groupby(data["state"]).sum() / mass
    return np.linalg.solve(np.eye(3) - moves * pd.Series(ENTERING), rewards)


def without_the_last_destinations(data):
    return data.assign(next_state=data["next_state"].where(data["episode"].duplicated(keep="last")))


@pytest.mark.parametrize("policy", [None, NEW])
@pytest.mark.parametrize(
    ("gamma", "is_known"),
    [(ENTERING, True), (ENTERING.get, True), ("entering", True), (ENTERING, False)],
)
def test_batch_td_solves_the_counted_model(gamma, is_known, policy):
    data = walks() if is_known else without_the_last_destinations(walks())
    rho = [policy[t.state][t.action] / t.probability if policy else 1 for t in data.itertuples()]
    asked = question(gamma=gamma, policy=policy)
    table = rlsim.estimate(as_log(data), "batch-td", questions=asked, resamples=0)
    close(table["value"], counted(data, rho))


@pytest.mark.parametrize("gamma", [ENTERING, "entering"])
def test_mc_averages_returns_and_a_zero_starts_no_new_episode(gamma):
    data = walks(longest=10**9)
    returns = [0.0]
    for t in data[::-1].itertuples():
        returns.append(t.reward + (0 if t.terminated else t.entering * returns[-1]))
    data["g"] = returns[:0:-1]
    learners = ["mc", learner("mc", visit="first")]
    table = rlsim.estimate(as_log(data), learners, questions=question(gamma=gamma), resamples=0)
    firsts = data.drop_duplicates(["episode", "state"])
    close(table["value"], np.ravel([x.groupby("state")["g"].mean() for x in (data, firsts)]))


def true_values():
    moves = MOVES[:, :3] * list(ENTERING.values())
    return np.linalg.solve(np.eye(3) - moves, PAY + [LOGGED[s]["x"] for s in STATES])


@pytest.mark.slow
@pytest.mark.parametrize("gamma", [ENTERING, "entering"])
def test_every_kind_of_learner_nears_the_truth_with_unknown_next_states(gamma):
    log = as_log(walks(episodes=20_000, longest=4).drop(columns="next_state"))
    learners = ["mc", "batch-td", learner("td0", alpha=0.002), "lstd"]
    table = rlsim.estimate(log, learners, questions=question(gamma=gamma), resamples=0)
    np.testing.assert_allclose(table["value"], np.tile(true_values(), 4), rtol=0.04)


def test_an_unknown_next_state_goes_with_its_steps_discount():
    """Only steps into b have a discount, so the cut step went there, or else it does not matter."""
    rows = [(0, "a", 0, 0.5), (0, "b", 2, 0), (1, "a", 0, 0), (1, "c", 100, 0), (2, "a", 0, 0.5)]
    data = pd.DataFrame(rows, columns=["episode", "state", "reward", "g"])
    log = as_log(data.assign(terminated=[0, 1, 0, 1, 0]))
    table = rlsim.estimate(
        log, ["mc", "batch-td", "lstd"], questions=question(gamma="g"), resamples=0
    )
    close(table["value"][::3], 2 / 3, 1e-2)


def test_a_discount_of_zero_is_the_limit_of_small_ones():
    """A few steps that go round in d and e are no more convincing for it."""
    circle = {"episode": 99, "state": list("dedede"), "next_state": list("ededed"), "action": "x"}
    circle = pd.DataFrame(circle).assign(probability=0.5, reward=1.0, terminated=False)
    log, gammas = as_log(pd.concat([walks(), circle])), [{"b": x, "d": x} for x in (0, 1e-12)]
    zero, small = (rlsim.estimate(log, questions=question(gamma=x), gamma=0.9) for x in gammas)
    pd.testing.assert_frame_equal(zero[["value", "note"]], small[["value", "note"]])
    assert "only stay put" in zero.loc[zero["state"] == "d", "note"].iloc[0]


def test_the_order_of_episodes_that_differ_only_in_their_discounts_plays_no_part():
    data = pd.DataFrame({"episode": np.arange(40) // 2, "state": list("ab") * 20, "reward": 1.0})
    data["g"] = np.random.default_rng(0).random(40)
    one, other = (
        rlsim.estimate(as_log(each, ends="terminated"), questions=question(gamma="g"))
        for each in (data, data.assign(episode=-data["episode"]))
    )
    pd.testing.assert_frame_equal(one, other, check_exact=True)


def test_a_discount_that_depends_on_the_past_refutes_the_model():
    data = walks(episodes=2000)
    data["fading"] = 0.95 * 0.7 ** data.groupby("episode").cumcount()
    asked = question(gamma=["entering", "fading"])
    table = rlsim.estimate(as_log(data), "batch-td", questions=asked, resamples=0)
    assert list(table["note"][:3]) == [""] * 3
    assert table["note"][3:].str.contains("how long the episode has lasted").all()


def test_a_function_cannot_read_a_next_state_that_is_unknown():
    def reading(t):
        return not t.terminated and t.next_state == "b"

    data = walks()
    keywords = {"questions": question(reward=reading), "gamma": 0, "resamples": 0}
    shares = (data["next_state"] == "b").groupby(data["state"]).mean()
    close(rlsim.estimate(as_log(data), "mc", **keywords)["value"], shares)
    with refused("the question reward=.*does not say where the last steps"):
        rlsim.estimate(as_log(data.drop(columns="next_state")), **keywords)


def test_a_question_with_no_finite_answer_gets_no_number():
    """One episode in a hundred sticks in b, which the log's own reward leaves unpaid."""
    ended = pd.DataFrame({"episode": range(1, 100), "state": "a", "terminated": True})
    stuck = pd.DataFrame({"episode": 0, "state": ["a"] + ["b"] * 200, "terminated": False})
    log = as_log(pd.concat([ended, stuck]).assign(reward=0, next_state="b"))
    asked = question(reward=1, gamma=[1, {"a": 0.5}, {"b": 0.5}])
    table = rlsim.estimate(log, ["mc", "batch-td", "td0"], questions=asked, resamples=0)
    assert table["value"][:12].isna().all()
    assert table["note"][:12].str.contains("never seen to stop").all()
    close(table["value"][12:16], [1.01, 2] * 2)


def test_rewards_that_cancel_for_ever_have_no_sum():
    data = pd.DataFrame({"episode": np.arange(400) // 20, "state": list("ab") * 200, "reward": 0})
    log = as_log(data.assign(next_state=list("ba") * 200), ends="truncated")
    assert rlsim.estimate(log, questions=question(reward={"a": 1, "b": -1}))["value"].isna().all()


@pytest.mark.parametrize("call", [rlsim.estimate_return, rlsim.cross_validate, rlsim.fit_model])
def test_the_calls_that_take_no_list_of_discounts(call):
    with refused("gamma must be one number|unknown parameter 'gamma' of fit_model"):
        call(as_log(walks()), gamma=[0.5, 0.9])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gamma", "dropped", "policy"),
    [
        (ENTERING, [], None),
        (ENTERING, ["next_state"], None),
        ("entering", ["next_state"], None),
        (ENTERING, ["next_state"], NEW),
    ],
)
def test_coverage_under_a_discount_that_varies(gamma, dropped, policy):
    moves = MOVES[:, :3] * list(ENTERING.values())
    truth = np.linalg.solve(np.eye(3) - moves, PAY + [(policy or LOGGED)[s]["x"] for s in STATES])
    asked, tables = question(gamma=gamma, policy=policy), []
    for seed in range(200):
        log = as_log(walks(seed, episodes=200, longest=3).drop(columns=dropped))
        table = rlsim.estimate(log, questions=asked, resamples=400, seed=seed)
        tables.append(table.assign(truth=np.tile(truth, 2)))
    rows = pd.concat(tables)
    missed = (rows["truth"] < rows["value_low"]) | (rows["truth"] > rows["value_high"])
    assert rows["value_low"].notna().mean() > 0.95
    assert missed.groupby(rows["learner"]).mean().max() < 0.05
