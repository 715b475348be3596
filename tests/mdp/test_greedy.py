import numpy as np
import pytest

import rlsim
from tests.helpers import close


def test_greedy_shares_ties_and_takes_v_or_q():
    for values in (rlsim.solve("gridworld"), rlsim.solve("gridworld", predict="q")):
        policy = rlsim.greedy("gridworld", values)
        close(policy[[1, 3, 5]], [[0, 0, 0, 1], [0, 0.5, 0, 0.5], [0.5, 0, 0, 0.5]])
    close(rlsim.greedy("gridworld", np.tile([0, 1, 0, 1], (16, 1)))[7], [0, 0.5, 0, 0.5])


@pytest.mark.parametrize("name", ["gridworld", "blackjack"])
def test_greedy_reads_labels(name):
    v, q = (rlsim.solve(name, predict=predict) for predict in ("v", "q"))
    expected = rlsim.greedy(name, v.to_numpy())
    wide = q.unstack().iloc[::-1, ::-1]
    unnamed = q.rename_axis([None] * q.index.nlevels)
    for table in (v[::-1], v.to_frame(), q[::-1], q.swaplevel(), unnamed, wide, wide.T):
        close(rlsim.greedy(name, table), expected)
    close(rlsim.greedy(name, wide.to_dict("index")), expected)
