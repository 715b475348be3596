import attrs
import numpy as np

import rlsim


@attrs.define(slots=False, kw_only=True)
class RandomWalk(rlsim.ModelSource):
    """A random walk along a row of states, with an exit at each end.

    The states are 1 to `states`, and episodes start in the centre. The actions are left and right,
    and only the exits pay: 1 on the right. By default γ is 1 and the policy is "uniform". The usual
    benchmark for linear learners has `states=1000` and `jump=100`.
    """

    states: int = attrs.field(default=19, validator=attrs.validators.ge(1))
    """The number of states between the exits."""
    left_reward: float = -1.0
    """The reward for the left exit."""
    jump: int = attrs.field(default=1, validator=attrs.validators.ge(1))
    """A step goes from 1 to this many states, each as likely. Passing an end is an exit."""

    def build(self) -> rlsim.Model:
        rlsim.Model.refuse_oversize(2 * self.states * self.jump)
        right_exit = self.states + 1
        state = np.arange(1, right_exit)[:, None, None]
        next_state = np.clip(state + np.outer([-1, 1], range(1, self.jump + 1)), 0, right_exit)
        return rlsim.Model.from_outcomes(
            range(right_exit + 1),
            ["left", "right"],
            state=state,
            action=[[0], [1]],
            next_state=next_state,
            probability=1 / self.jump,
            reward=np.where(next_state == 0, self.left_reward, next_state == right_exit),
            terminal=[0, right_exit],
            start=np.arange(right_exit + 1) == right_exit // 2,
        )
