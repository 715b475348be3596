"""Logs in which each episode's last row is no step, and only names the final state."""

import attrs
import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sources.log.endings import Steps
from rlsim_plugins.sources.log.ordering import Episodes
from rlsim_plugins.sources.log.roles import Roles

_READINGS = (
    "give last_rows='state' if each episode's last row only names its final state, "
    "reward_on='arrival' if each row's reward is for reaching its state"
)


def last_rows_are_states(view: Episodes, roles: Roles, asked: str | None, reward_on: str) -> bool:
    if reward_on == "arrival" and (asked == "step" or roles.all("next_state")):
        raise rlsim.InputError(
            "with reward_on='arrival' each row is an arrival and no step, so there is no "
            "last_rows='step' and no next_state; if the reward is for reaching next_state, leave "
            "reward_on out"
        )
    if reward_on == "arrival" or asked:
        return asked != "step"
    is_rlds = roles.is_rlds and not roles.all("next_state")
    if roles.each_step is not None:
        return is_rlds
    reward, position = view(roles.rewards(needed=False)), roles.all("reward")[0]
    if is_rlds:
        problem = (
            "a last row has a reward, which in RLDS it has not; "
            f"{_READINGS}, or last_rows='step' if last rows are steps"
        )
        view.refuse(view.last & (np.nan_to_num(reward) != 0), position, problem)
    elif np.isnan(reward[view.last]).all() and not np.isnan(reward).all():
        view.sheet.hints[position] = _READINGS.partition(", ")[0]
    elif np.isnan(reward[view.first]).all() and not np.isnan(reward).all():
        view.sheet.hints[position] = "give " + _READINGS.partition(", ")[2]
    return is_rlds


def ending_earlier(view: Episodes, steps: Steps) -> Steps:
    """Each episode terminates on the step into its last row, if it does at all."""
    return steps._replace(terminated=np.roll(steps.terminated & ~view.first, -1))


def rewards(view: Episodes, roles: Roles, is_step: Mask) -> Floats:
    """Each step's, from the row that it arrives at."""
    return np.roll(view(roles.rewards(view.unsorted(np.roll(is_step, 1)))), -1)


def without_final_states(recording: rlsim.Recording) -> rlsim.Recording:
    """A state in which episodes only ever terminate has no value to learn."""
    state, after = recording.columns["state"], recording.columns["next_state"]
    is_kept = np.bincount(np.append(state, after), minlength=len(recording.states)) > 0
    number = is_kept.cumsum() - 1
    columns = recording.columns | {"state": number[state], "next_state": number[after]}
    return attrs.evolve(recording, columns=columns, states=recording.states.select(is_kept))
