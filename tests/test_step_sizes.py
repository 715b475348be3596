import pytest

import rlsim
from tests.helpers import close


def default_steps(weight, count, **keywords):
    """Of one state that bootstraps from itself, by the learner's call and by a kernel's."""
    learner = rlsim.ScheduledLearner()
    learner.values = [0.0]
    schedule = learner.new_schedule(1)
    steps = [learner.step_size(0, weight, 0, **keywords) for _ in range(count)]
    assert steps == [rlsim.step_scale(schedule, 0, weight, 0, **keywords) for _ in range(count)]
    return steps


def test_the_horizon_is_learned_with_the_step_itself():
    # H goes 1, 3/2, 5/3, so c = 2H − 1 goes 1, 2, 7/3.
    close(default_steps(0.5, 3), [1, 2 / 3, 7 / 13])


@pytest.mark.parametrize("rho", [0.5, 2.0])
def test_a_constant_ratio_cancels(rho):
    close(default_steps(0.5, 3, rho=rho), [1 / rho, 2 / 3 / rho, 7 / 13 / rho])


def test_an_action_that_the_target_never_takes_has_no_step():
    assert default_steps(0.5, 2, rho=0.0) == [0, 0]


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"lam": 0.5}, [1, 1 / 2]),
        ({"lam": 0.0, "replacing": True}, [1, 1 / 2]),
        ({"lam": 0.5, "replacing": True}, [1, 2**-0.6]),
        ({"lam": 0.5, "replacing": True, "rho": 4.0}, [1 / 4, 1 / 4]),
    ],
)
def test_only_replacing_traces_have_a_floor_and_it_never_overshoots(keywords, expected):
    close(default_steps(0.0, 2, **keywords), expected)


def test_a_decay_of_one_ignores_the_horizon():
    schedule = rlsim.ScheduledLearner(decay=1).new_schedule(1)
    close([rlsim.step_scale(schedule, 0, 0.5, 0) for _ in range(3)], [1, 1 / 2, 1 / 3])
