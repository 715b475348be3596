import rlsim
from tests.helpers import (
    refused,
)


def test_mc_does_not_try_to_hold_an_episode_that_outlasts_memory():
    slow = rlsim.source("model", transitions=[[1, 1e-19], [0, 1]], rewards=[1, 0], terminal=[1])
    with refused("lower gamma"):
        rlsim.run(slow, "mc", steps=10**10)
