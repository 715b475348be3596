"""The exact answers to questions, against known figures and against dense linear algebra."""

import attrs
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import rlsim
from rlsim import InputError, question


def both(source, asked, **keywords):
    """The answer from `solve`, once it is known to be the one that a run is scored against."""
    solved = rlsim.solve(source, question=asked, **keywords)
    values = rlsim.run(source, "td0", questions=asked, steps=1, **keywords).values
    assert_allclose(values["true_value"], solved, atol=1e-12)
    return solved


def test_two_loops_under_the_even_policy():
    known = [2.823130, 1.852256, 2.058062, 2.286735, 2.540817, 3.310256, 3.678062, 4.086735]
    assert_allclose(rlsim.solve("two-loops"), [*known, 4.540817], atol=5e-7)
    assert_allclose(both("two-loops", question(gamma=0.9), gamma=0.5)[:8], known, atol=5e-7)
    problem = rlsim.source("two-loops").problem(rlsim.Task(gamma=0.9))
    assert_allclose(rlsim.Dynamics.of(problem).shares, [0.2, *[0.1] * 8])


def test_the_successors_of_the_hub():
    successors = rlsim.solve("two-loops", questions=question(visits="each"))
    loop = [1.098874, 0.988987, 0.890088, 0.801079]
    assert list(successors) == [f"visits={state}" for state in range(9)]
    assert_allclose(successors.loc[0], [2.441943, *loop, *loop], atol=5e-7)


@pytest.mark.parametrize(
    "gamma", [{0: 0}, pd.Series({0: 0.0}), lambda state: 0.9 if state else 0], ids=type
)
def test_a_return_that_stops_at_the_hub(gamma):
    answer = both("two-loops", question(gamma=gamma, policy="right"))
    assert_allclose(answer, [1.3122, 0, 0, 0, 0, 1.458, 1.62, 1.8, 2], atol=1e-12)


def test_a_policy_may_be_a_function_of_the_state():
    answer = both("two-loops", question(gamma={0: 0}, policy=lambda state: "right"))
    assert_allclose(answer[:2], [1.3122, 0])


def test_steps_home_follow_the_policy_that_is_best_for_the_sources_own_rewards():
    answer = both("gridworld", question(reward=1, policy="optimal"))
    row, column = np.divmod(np.arange(1, 15), 4)
    assert_allclose(answer, np.minimum(row + column, 6 - row - column))


def random_model(rng, n=6, width=3):
    moves = rng.dirichlet(np.ones(n + 1), (n, width))
    state, action, after = np.indices(moves.shape)
    rewards = rng.normal(size=moves.shape)
    model = rlsim.Model.from_outcomes(
        [*"abcdef", "end"],
        ["x", "y", "z"],
        state=state,
        action=action,
        next_state=after,
        probability=moves,
        reward=rewards,
        terminal=[n],
    )

    class Random(rlsim.ModelSource):
        def build(self):
            return model

    return Random(), moves, rewards


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("predict", "vq")
def test_a_general_question_solves_its_bellman_equation(seed, predict):
    rng = np.random.default_rng(seed)
    source, moves, rewards = random_model(rng)
    policy, discounts = rng.dirichlet(np.ones(3), 6), np.append(rng.choice([0, 0.4, 1], 6), 0)
    paid = rewards**2 + (np.arange(3) == 1)[:, None] + 5.0 * (np.arange(7) == 6)
    asked = question(
        reward=lambda t: t.reward**2 + (t.action == "y") + 5 * (t.next_state == "end"),
        gamma=dict(zip("abcdef", discounts, strict=False)),
        policy=pd.DataFrame(policy, [*"abcdef"], [*"xyz"]),
    )
    mean, onward = (moves * paid).sum(axis=2), (moves * discounts)[:, :, :6]
    v = np.linalg.solve(np.eye(6) - np.einsum("sa,sat->st", policy, onward), (policy * mean).sum(1))
    expected = v if predict == "v" else (mean + onward @ v).ravel()
    assert_allclose(both(source, asked, predict=predict), expected, atol=1e-10)


def test_a_sweep_is_a_frame_of_what_each_discount_gives_alone():
    table = rlsim.solve("random-walk", gamma=[0.5, 0.9])
    assert list(table) == ["gamma=0.5", "gamma=0.9"]
    for gamma in (0.5, 0.9):
        assert_allclose(table[f"gamma={gamma}"], rlsim.solve("random-walk", gamma=gamma))


def test_a_horizon_counts_only_so_many_rewards():
    answer = rlsim.solve("two-loops", question=question(reward=1, gamma={0: 0.5}), horizon=3)
    assert_allclose(answer[[0, 3, 4]], [1 + 0.9 + 0.81, 1 + 0.9 + 0.45, 1 + 0.5 + 0.45])


def test_tds_fixed_point_weights_states_by_the_stream_and_not_by_the_discount():
    x = np.column_stack([np.ones(9), np.arange(9)])
    moves = np.zeros((9, 9))
    moves[0, [1, 5]] = 0.5
    moves[[1, 2, 3, 5, 6, 7], [2, 3, 4, 6, 7, 8]] = 1.0  # and 0 for going back to the hub
    weighted = x.T * np.array([0.2, *[0.1] * 8])
    w = np.linalg.solve(weighted @ (x - 0.9 * moves @ x), weighted @ np.ones(9))
    asked = question(reward=1, gamma={0: 0})
    assert_allclose(rlsim.solve("two-loops", question=asked, features=x), x @ w)


def test_a_question_with_no_finite_answer_is_refused_by_name():
    asked = [question(gamma=0.5), question(reward=1, gamma=1, label="for ever")]
    with pytest.raises(InputError, match="the question for ever: it has no finite answer"):
        rlsim.solve("two-loops", questions=asked)
    with pytest.raises(InputError, match="the question for ever: it has no finite answer"):
        rlsim.run("two-loops", "td0", questions=asked, steps=10)
    endless = rlsim.source("generator", function=lambda _: [(0, 1, 0)] * 99, continuing=True)
    with pytest.raises(InputError, match="the question for ever: it has no finite answer"):
        rlsim.run(endless, "td0", questions=asked, steps=10)


def test_the_sources_own_values_need_not_be_finite():
    until_the_hub = question(reward=1, gamma={0: 0})
    assert_allclose(both("two-loops", until_the_hub, gamma=1), [5, 4, 3, 2, 1, 4, 3, 2, 1])


def churn():
    """A customer pays 1 a month, and leaves with the chance 0.1 for a state that is never left."""
    moves = [[0.9, 0.1], [0.0, 1.0]]
    return rlsim.source("model", transitions=moves, rewards=[1, 0], states=["in", "gone"])


def test_a_state_that_absorbs_ends_every_question():
    assert rlsim.solve(churn(), question=question(reward=2))["in"] == pytest.approx(20)
    values = rlsim.run(churn(), "td0", questions=question(reward=2), episodes=1).values
    assert_allclose(values["true_value"], [20])


@pytest.mark.parametrize("asked", [question(visits="gone"), question(reward={"gone": 5})])
def test_a_state_at_which_episodes_end_cannot_pay(asked):
    with pytest.raises(InputError, match="state 'gone' is never left, so it cannot pay"):
        rlsim.solve(churn(), question=asked)
    with pytest.raises(InputError, match="state 'gone' is never left, so it cannot pay"):
        rlsim.run(churn(), "td0", questions=asked, episodes=1)


def test_a_policy_that_gets_stuck_unpaid_has_successors_but_no_stream_that_shows_them():
    moves = [[[0, 1], [0, 1]], [[0, 1], [1, 0]]]  # in state 1, action 0 stays there
    source = rlsim.source("model", transitions=moves, rewards=[[1, 1], [0, 0]], start=0)
    keywords = {"questions": question(visits=1), "policy": [0, 0], "gamma": 0.5}
    assert_allclose(rlsim.solve(source, **keywords)["visits=1"], [1, 2])
    with pytest.raises(InputError, match="visits=1: it pays in state 1, but episodes end there"):
        rlsim.run(source, "td0", steps=10, **keywords)


@attrs.define(slots=False, kw_only=True)
class Toll(rlsim.Source):
    """It pays 1 for ever. With `halves`, it discounts by a half, through ends that depend on γ."""

    halves: bool = False

    def problem(self, task):
        goes_on = 0.5 / task.gamma if self.halves else 1.0

        def stream(rng):
            while True:
                ends = rng.random(100) > goes_on
                yield rlsim.Transitions.of(state=[0] * 100, reward=1, next_state=0, terminated=ends)

        truth = [1 / (1 - goes_on * task.gamma)]
        return rlsim.Problem(stream=stream, gamma=task.gamma, states=["on"], true_values=truth)


def test_with_no_model_only_the_source_can_give_a_truth():
    asked = [question(gamma=0.75), question(reward=3, label="own")]
    values = rlsim.run(Toll(), "td0", gamma=0.9, questions=asked, steps=5000).values
    assert_allclose(values["true_value"], [4, np.nan])
    assert_allclose(values["value"], [4, 30], rtol=0.02)


def test_a_truth_for_another_stream_is_not_used():
    asked = question(gamma=0.75)
    values = rlsim.run(Toll(halves=True), "td0", gamma=0.9, questions=asked, steps=10).values
    assert "true_value" not in values
