"""`td-lambda` with a λ for each state."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import rlsim
from rlsim import learner, question
from rlsim.cli.main import main
from tests.helpers import close, episodes_of, identical, random_mdp, refused, table

SOURCE = random_mdp(5, time_limit=9)
GIVEN = {0: 0.0, 1: 1.0, 3: 0.4}
LAMS = np.array([0.0, 1.0, 0.8, 0.4, 0.8])  # with the default for what is left out
ALPHAS = [0.05, 0.2]
RUN = {"gamma": 0.9, "episodes": 40}
POLICY = np.array([[0.7, 0.3], [0.4, 0.6], [1.0, 0.0], [0.35, 0.65], [0.5, 0.5]])


def backward(alpha, *, replacing=False, discounts=(0.9,) * 5, policy=None, looks=range(5)):
    v = np.zeros(5)
    for episode in episodes_of(SOURCE, **RUN):
        z = np.zeros(5)
        for t in episode.itertuples():
            s, after = looks[t.state], looks[t.next_state]
            g = discounts[t.next_state] * (not t.terminated)
            rho = 1.0 if policy is None else 2 * policy[t.state, t.action]
            z[s] = 1.0 if replacing else z[s] + 1.0
            v += alpha * rho * (t.reward + g * v[after] - v[s]) * z
            z *= g * LAMS[after] * min(1.0, rho)
    return v[list(looks)[:4]]


@pytest.mark.parametrize("compiled", [False, True])
class TestTheRule:
    @pytest.mark.parametrize("trace", ["replacing", "accumulating"])
    @pytest.mark.parametrize("lam", [GIVEN, pd.Series(GIVEN), LAMS[:4].item], ids=type)
    def test_each_form(self, lam, trace, compiled):
        rule = learner("td-lambda", lam=lam, alpha=ALPHAS, trace=trace)
        expected = [backward(alpha, replacing=trace == "replacing") for alpha in ALPHAS]
        close(table(SOURCE, rule, compiled=compiled, every=7, **RUN), np.ravel(expected))

    def test_off_policy_under_a_discount_that_varies(self, compiled):
        discounts = (1.0, 0.5, 0.0, 1.0, 0.0)
        asked = question(gamma=dict(enumerate(discounts)), policy=POLICY)
        rule = learner("td-lambda", lam=GIVEN, alpha=0.1, trace="accumulating")
        learned = table(SOURCE, rule, questions=asked, compiled=compiled, **RUN)
        close(learned, backward(0.1, discounts=discounts, policy=POLICY))

    def test_offline_it_is_the_forward_view(self, compiled):
        v = np.zeros(5)
        for episode in episodes_of(SOURCE, **RUN):
            before, target = v.copy(), v[episode["next_state"].iloc[-1]]
            for t in reversed(list(episode.itertuples())):
                lam = LAMS[t.next_state]
                future = (1 - lam) * before[t.next_state] + lam * target
                target = t.reward + 0.9 * (not t.terminated) * future
                v[t.state] += 0.05 * (target - before[t.state])
        rule = learner("td-lambda", lam=GIVEN, alpha=0.05, trace="accumulating", offline=True)
        close(table(SOURCE, rule, compiled=compiled, **RUN), v[:4])

    def test_the_actions_of_a_state_share_its_lam(self, compiled):
        q = np.zeros((5, 2))
        whole, keywords = random_mdp(5), RUN | {"predict": "q", "compiled": compiled}
        for episode in episodes_of(whole, **RUN):
            z, following = np.zeros((5, 2)), [*episode["action"][1:], 0]
            for t, action in zip(episode.itertuples(), following, strict=True):
                z[t.state, t.action] = 1.0
                q += 0.1 * (t.reward + 0.9 * q[t.next_state, action] - q[t.state, t.action]) * z
                z *= 0.9 * LAMS[t.next_state]
        close(table(whole, learner("td-lambda", lam=GIVEN, alpha=0.1), **keywords), q[:4].ravel())

    def test_the_labels_are_those_that_learners_see(self, compiled):
        looks = [3, 1, 1, 0, 4]
        aliased = rlsim.source("aliased", source=SOURCE, alias=dict(enumerate(looks)))
        rule = learner("td-lambda", lam=GIVEN, alpha=0.1, trace="accumulating")
        close(table(aliased, rule, compiled=compiled, **RUN), backward(0.1, looks=looks))
        with refused("unknown state 2 in lam"):
            table(aliased, learner("td-lambda", lam={2: 0.5}), **RUN)

    def test_as_a_child(self, compiled):
        members = learner("td-lambda", lam=GIVEN, alpha=ALPHAS, trace="accumulating")
        learned = table(SOURCE, learner("ensemble", members=members), compiled=compiled, **RUN)
        close(learned, np.mean([backward(alpha) for alpha in ALPHAS], axis=0))

    @pytest.mark.parametrize("lam", [0.0, 0.6, 1.0])
    def test_one_lam_for_every_state_gives_the_same_default_steps(self, lam, compiled):
        rules = learner("td-lambda", lam=[lam, lambda _: lam])
        plain, by_state = table(SOURCE, rules, compiled=compiled, **RUN).reshape(2, 4)
        close(by_state, plain)


@pytest.mark.parametrize("trace", ["replacing", "accumulating"])
def test_default_steps_converge(trace):
    rule = learner("td-lambda", lam=lambda state: float(state % 2), trace=trace)
    close(table("random-walk", rule, episodes=20_000), rlsim.solve("random-walk"), 0.03)
    plain, fast = (table("random-walk", rule, episodes=20, compiled=x) for x in (False, True))
    close(fast, plain)


@pytest.mark.parametrize(
    ("lam", "message"),
    [
        ({7: 0.5}, "unknown state 7 in lam"),
        ({1: 1.5}, "from 0 to 1, and is 1.5 in state 1"),
        ({1: np.nan}, "from 0 to 1, and is nan in state 1"),
        ({1: 0.5, "1": 0.6}, "appears twice"),
        (lambda state: -state, "from 0 to 1, and is -1 in state 1"),
        (lambda state: None, "from 0 to 1, and is None in state 0"),
        *((each, "must be a number from 0 to 1, a mapping") for each in ("high", True, None)),
    ],
)
def test_refusals(lam, message):
    with refused(message):
        rlsim.run(SOURCE, learner("td-lambda", lam=lam), **RUN)


def test_states_that_are_found_as_the_run_goes_on():
    def twice(rng):
        while True:
            yield from [("a", 0.0, "b", False), ("b", 0.0, "c", False), ("c", 1.0, None, True)]

    rule = learner("td-lambda", lam={"b": 0.25, "never met": 0.0}, alpha=1.0)
    close(table(rlsim.source("generator", function=twice), rule, episodes=1), [0.2, 0.8, 1.0])


def test_a_series_may_have_the_parts_of_its_states_in_any_order():
    lams = rlsim.solve("blackjack").abs().clip(0, 1)
    rules = learner("td-lambda", lam=[lams.swaplevel(), lams.to_dict()], alpha=0.1)
    close(*table("blackjack", rules, episodes=300).reshape(2, -1))


def test_from_flags_and_from_a_file(tmp_path):
    (tmp_path / "walk.toml").write_text(
        'episodes = 5\n[source]\nname = "random-walk"\n'
        '[[learners]]\nname = "td-lambda"\nlam = { 9 = 0, 11 = 1.0 }\n'
    )
    expected = table("random-walk", learner("td-lambda", lam={9: 0, 11: 1}), episodes=5)
    flags = ["-s", "random-walk", "-l", "td-lambda lam.9=0 lam.11=1", "--episodes", "5"]
    for name, words in {"file": [str(tmp_path / "walk.toml")], "flags": flags}.items():
        done = CliRunner().invoke(main, ["run", *words, "--out", str(tmp_path / name)])
        assert done.exit_code == 0, done.output
        close(rlsim.load(tmp_path / name).values["value"], expected)


def test_beside_numbers_in_a_study_that_grows(tmp_path):
    def halves(state):
        return 0.5 * (state < 2)

    rules = learner("td-lambda", lam=[0.3, GIVEN, halves], alpha=ALPHAS)
    rlsim.run(SOURCE, rules[:4], runs=2, out=tmp_path, **RUN)
    rlsim.run(SOURCE, rules, runs=4, out=tmp_path, **RUN)
    result = rlsim.load(tmp_path)
    identical(result, rlsim.run(SOURCE, rules, runs=4, **RUN))
    assert list(result.best(by="lam")["lam"]) == [
        "0.3",
        str({"0": 0.0, "1": 1.0, "3": 0.4}),
        "<halves>",
    ]
    assert result.plot(x="lam").axes
