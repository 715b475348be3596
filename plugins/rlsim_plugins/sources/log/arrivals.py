"""Logs in which each episode's last row is no step, and only names the final state."""

import attrs
import numpy as np

import rlsim
from rlsim import Floats
from rlsim_plugins.sources.log.endings import Steps
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles

_AS_STATES = "last_rows='state' if each episode's last row only names its final state"
_ON_ARRIVAL = "reward_on='arrival' if each row's reward is for reaching its state"


def last_rows_are_states(
    view: ByEpisode, roles: Roles, reward: Floats, asked: str | None, reward_on: str
) -> bool:
    """`reward` holds each row's, or NaN."""
    are_steps = asked in ("step", "state-if-cut")
    if reward_on == "arrival" and (are_steps or roles.all("next_state")):
        raise rlsim.InputError(
            "with reward_on='arrival' each row is an arrival and no step, so there is no "
            "last_rows='step' and no next_state; if the reward is for reaching next_state, leave "
            "reward_on out"
        )
    if reward_on == "arrival" or asked:
        return not are_steps
    is_rlds = roles.is_rlds and not roles.all("next_state")
    if roles.each_step is not None:
        return is_rlds
    position = roles.all("reward")[0]
    if is_rlds:
        problem = (
            "a last row has a reward, which in RLDS it has not; "
            f"give {_AS_STATES}, {_ON_ARRIVAL}, or last_rows='step' if last rows are steps"
        )
        view.refuse(view.last & (np.nan_to_num(reward) != 0), position, problem)
    elif np.isnan(reward[view.last]).all() and not np.isnan(reward).all():
        view.sheet.hints[position] = f"give {_AS_STATES}"
    elif np.isnan(reward[view.first]).all() and not np.isnan(reward).all():
        view.sheet.hints[position] = f"give {_ON_ARRIVAL}"
    return is_rlds


def ending_earlier(view: ByEpisode, steps: Steps) -> Steps:
    """Each episode terminates on the step into its last row, if it does at all."""
    return steps._replace(terminated=np.roll(steps.terminated & ~view.first, -1))


def without_final_states(recording: rlsim.Recording) -> rlsim.Recording:
    """A state in which episodes only ever terminate has no value to learn."""
    state, after = recording.columns["state"], recording.columns["next_state"]
    is_kept = np.bincount(np.append(state, after), minlength=len(recording.states)) > 0
    number = is_kept.cumsum() - 1
    columns = recording.columns | {"state": number[state], "next_state": number[after]}
    return attrs.evolve(recording, columns=columns, states=recording.states.select(is_kept))
