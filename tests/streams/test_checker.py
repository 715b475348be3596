import itertools

import numpy as np
import pytest

import rlsim
from rlsim.streams.budget import Budget
from rlsim.streams.checker import checked_blocks
from rlsim.streams.tally import LONGEST_EPISODE, Tally
from tests.helpers import close, refused, source_of, table


def problem_of(batches, states="ab", **fields):
    return rlsim.Problem(
        stream=lambda _: batches(), gamma=0.5, states=rlsim.States(states), **fields
    )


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
        ({"terminated": [False, True]}, "stopped early, after 2 steps"),
        ({"rho": [0, 1]}, "step 1 .* off_policy=True"),
        ({"discount": [0.9, 0.5]}, "step 1 .* a discount other than gamma"),
        ({"discount": [0.5, 0]}, "step 2 .* a discount other than gamma"),
        ({"discount": 0}, "a discount other than gamma"),
        ({"discount": np.nan}, "a discount other than gamma"),
        ({"state": [0, 1.5]}, "state must be a whole number, not 1.5"),
        ({"next_state": [1, np.nan]}, "next_state must be a whole number, not nan"),
        ({"next_state": [1, None]}, "next_state must be a whole number"),
        ({"action": 0.5}, "action must be a whole number"),
        ({"action": "left"}, "action must be a whole number"),
        ({"terminated": [0, 0.5]}, "terminated must be True or False, not 0.5"),
        ({"terminated": ["False", "True"]}, "terminated must be True or False"),
        ({"truncated": [0, np.nan]}, "truncated must be True or False"),
        ({"reward": [1, 2, 3]}, "one for each of the 2 steps"),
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
    tally = Tally(problem, Budget(unit=unit, total=total, every=every))
    blocks = checked_blocks(problem.stream(None), problem, tally, 1)
    seen = [(tally.progress, *b.batch.discount, *b.marks["scale"], *b.visits[0]) for b in blocks]
    assert seen == [(done / 4, 0.5, 0.0, 0.5, done, done) for done in (1, 2, 3, 4)]


def test_a_block_ends_when_it_is_full_or_with_the_sources_batch():
    problem = problem_of(lambda: itertools.repeat(rlsim.Transitions.join([there_and_back()] * 5)))
    blocks = checked_blocks(problem.stream(None), problem, Tally(problem, Budget("step", 17, 3)), 2)
    assert [(len(b.batch), b.stops.tolist(), b.marks["step"].tolist()) for b in blocks] == [
        (6, [3, 6], [3, 6]),
        (4, [3], [9]),
        (5, [2, 5], [12, 15]),
        (2, [2], [17]),
    ]


def repeating(columns, **fields):
    return source_of(problem_of(lambda: itertools.repeat(there_and_back(**columns)), **fields))


EVEN, SKEWED = np.full((2, 2), 0.5), np.tile([0.8, 0.2], (2, 1))
OFF_POLICY = {"policy": SKEWED, "behaviour": EVEN, "off_policy": True}
LACKS_ONE = rlsim.Model.from_outcomes(
    "ab", "xy", state=[0, 0, 1], action=[0, 1, 0], next_state=[1, 1, 0], probability=1, reward=1
)


@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize(
    ("columns", "fields", "message"),
    [
        ({"action": [0, 99]}, {}, "step 2 .* not an index into the source's actions"),
        ({"action": [2, 0]}, {}, "step 1 .* not an index"),  # as a pair, it would pass for (b, x)
        ({"action": -1}, {}, "not an index"),
        ({"action": 1}, {"model": LACKS_ONE}, "step 2 .* lacks its action"),
        ({"action": 1}, {"policy": np.eye(2)}, "step 1 .* behaviour never takes it"),
        ({"discount": 0.9}, {}, "a discount other than gamma"),
        ({"rho": 2}, {}, "off_policy=True"),
        ({}, OFF_POLICY, "its rho is not the policy's chance"),
        ({}, OFF_POLICY | {"off_policy": False}, "its rho is not the policy's chance"),
        ({}, {"terminal": [False, True]}, "step 2 .* goes on at a terminal state"),
        ({"truncated": True}, {"terminal": [False, True]}, "step 1 .* goes on at a terminal"),
        ({"terminated": True, "reward": 1}, {"terminal": [False, True]}, "step 2 .* terminal"),
    ],
)
def test_a_stream_must_keep_what_its_problem_declares(columns, fields, message, predict):
    source = repeating(columns, **{"actions": ["x", "y"], "policy": EVEN} | fields)
    with refused(message):
        rlsim.run(source, "td0", steps=4, predict=predict)


@pytest.mark.parametrize(
    ("columns", "fields"),
    [
        ({"discount": 0.5}, {}),
        ({"discount": [0.5, 0]}, {}),
        ({"state": [0.0, 1.0], "terminated": [0, 1], "action": 7}, {}),
        ({"rho": np.float32(1.6)}, OFF_POLICY | {"actions": "xy"}),
        ({"rho": 3}, {"actions": "xy", "policy": SKEWED, "off_policy": True}),
    ],
)
def test_a_stream_may_spell_out_what_its_problem_says(columns, fields):
    source = repeating({"reward": [1, 2], "terminated": [False, True]} | columns, **fields)
    close(table(source, "batch-td", episodes=2), [1 + 0.5 * 2, 2])


def test_a_chance_of_ending_stands_for_a_discount_that_varies():
    def steps(rng):
        while True:
            yield "a", 1, "b", False
            yield "b", 1, "a", (ends := rng.random() < 1 - 0.5 / 0.9)
            if ends:
                return

    source = rlsim.source("generator", function=steps)
    exact = np.linalg.solve([[1, -0.9], [-0.5, 1]], [1, 1])
    close(table(source, "batch-td", gamma=0.9, episodes=4000, every=4000), exact, 0.02)


def test_a_stream_of_single_steps_is_told_how_to_batch_them():
    with refused("not a Step; make them with"):
        rlsim.run(source_of(problem_of(lambda: [rlsim.Step("a", 0, "b")])), "td0", steps=1)
