import pytest

import rlsim
from rlsim import step_scale
from tests.helpers import close


@rlsim.kernel
def scale(schedule, weight, rho, lam, replacing):
    return step_scale(schedule, 0, weight, 0, rho, lam, replacing)


@pytest.fixture(params=["in Python", "in a kernel"])
def default_steps(request):
    """Gives the steps of one state that bootstraps from itself."""

    def steps(weight, count, rho=1.0, lam=0.0, replacing=False):
        learner = rlsim.ScheduledLearner()
        learner.values, schedule = [0.0], learner.new_schedule(1)
        if request.param == "in Python":
            return [learner.step_size(0, weight, 0, rho, lam, replacing) for _ in range(count)]
        return [scale(schedule, weight, rho, lam, replacing) for _ in range(count)]

    return steps


def test_the_horizon_is_learned_with_the_step_itself(default_steps):
    # H goes 1, 3/2, 5/3, so c = 2H − 1 goes 1, 2, 7/3.
    close(default_steps(0.5, 3), [1, 2 / 3, 7 / 13])


@pytest.mark.parametrize("rho", [0.5, 2.0])
def test_a_constant_ratio_cancels(default_steps, rho):
    close(default_steps(0.5, 3, rho=rho), [1 / rho, 2 / 3 / rho, 7 / 13 / rho])


def test_an_action_that_the_target_never_takes_has_no_step(default_steps):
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
def test_only_replacing_traces_have_a_floor_and_it_never_overshoots(
    default_steps, keywords, expected
):
    close(default_steps(0.0, 2, **keywords), expected)


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"alpha": 0.3}, [0.3, 0.3, 0.3, 0.3]),
        ({"decay": 1.0}, [1, 1, 1 / 2, 1 / 3]),
        ({"alpha": 0.3, "decay": 0.5}, [0.3, 0.3, 0.3 / 2**0.5, 0.3 / 3**0.5]),
    ],
)
def test_alpha_and_decay_count_each_states_own_updates(given, expected):
    learner = rlsim.ScheduledLearner(**given)
    learner.values = [0.0, 0.0]
    close([learner.step_size(state, 0.5, 1) for state in (0, 1, 0, 0)], expected)
