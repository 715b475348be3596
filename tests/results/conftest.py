import pytest

import rlsim
from tests.results.labels import LABELS


@pytest.fixture(scope="module")
def result():
    learners = [rlsim.learner("td0", alpha=0.1 * i, label=label) for i, label in enumerate(LABELS)]
    return rlsim.run("random-walk", learners, episodes=3, runs=4)
