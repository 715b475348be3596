import itertools

import numpy as np
import pytest

import rlsim
from rlsim.streams.budget import Budget
from rlsim.streams.cursor import LONGEST_EPISODE, Cursor
from tests.helpers import refused, source_of


def problem_of(batches, states="ab"):
    return rlsim.Problem(stream=lambda _: batches(), gamma=0.5, states=rlsim.States(states))


def there_and_back(**columns):
    return rlsim.Transitions.of(**{"state": [0, 1], "reward": 0, "next_state": [1, 0]} | columns)


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ({"next_state": [1, 2]}, "step 2 of the stream: a state is outside"),
        ({"state": [-1, 1]}, "step 1 of the stream: a state is outside"),
        ({"reward": [0, np.nan]}, "must be finite"),
        ({"reward": [np.inf, 0]}, "must be finite"),
        ({"rho": [-1, 1]}, "must be finite"),
        ({"rho": [np.inf, 1]}, "must be finite"),
        ({"state": [0, 0]}, "not the next_state of the step before"),
        ({}, "stopped early, after 2 steps"),
        ({"rho": [0, 1], "terminated": [False, True]}, "stopped early, after 2 steps"),
    ],
)
def test_a_faulty_stream_never_reaches_a_kernel(column, message):
    with refused(message):
        rlsim.run(source_of(problem_of(lambda: [there_and_back(**column)])), "td0", steps=3)


def test_a_single_state_is_checked_too():
    with refused("step 1 of the stream: a state is outside"):
        rlsim.run(source_of(problem_of(lambda: [there_and_back()], "a")), "td0", steps=2)


def test_only_a_run_counted_in_episodes_gives_up_on_a_long_one():
    steps = rlsim.Transitions.of(state=np.zeros(50_000), reward=1, next_state=0)
    endless = source_of(problem_of(lambda: itertools.repeat(steps)))
    with refused("step 1000001 .* may never end"):
        rlsim.run(endless, "td0", episodes=1)
    longer = LONGEST_EPISODE + 1
    assert rlsim.run(endless, "td0", steps=longer, every=longer).metrics["step"][0] == longer


@pytest.mark.parametrize(("unit", "total", "every"), [("step", 8, 2), ("episode", 4, 1)])
def test_progress_discounts_and_the_size_of_returns(unit, total, every):
    episode = there_and_back(reward=[0.5, 0.25], terminated=[False, True])
    problem = problem_of(lambda: itertools.repeat(episode))
    cursor = Cursor(problem, Budget(unit=unit, total=total, every=every))
    seen = [(cursor.progress, *batch.discount) for batch, _ in cursor.pieces(problem.stream(None))]
    assert seen == [(done, 0.5, 0.0) for done in (0.25, 0.5, 0.75, 1.0)]
    assert (cursor.scale, cursor.visits.tolist()) == (0.5, [4, 4])
