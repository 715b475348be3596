"""The false step of a vector environment.

Gymnasium resets a finished environment on its next step, which ignores the action and pays 0.
A log of every step thus opens each later episode with a step from where the last one ended.
"""

import numpy as np
import pandas as pd

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets import cells
from rlsim_plugins.sources.log.endings import Steps
from rlsim_plugins.sources.log.ordering import Episodes
from rlsim_plugins.sources.log.roles import Roles


def false_steps(view: Episodes, roles: Roles, steps: Steps, autoreset: bool | None) -> Mask:
    """The rows to drop. Unless the user has said, a log that seems to have them is refused."""
    none, after = np.zeros(len(steps.state), bool), roles.all("next_state")
    if autoreset and not after:
        raise rlsim.InputError(
            "autoreset needs a next_state column, to see where episodes ended; without one, "
            "leave the false steps out of the log"
        )
    if autoreset is False or not after:
        return none
    reward = view(cells.numbers(view.sheet, roles.all("reward")[0], needed=False))
    idle = (reward == 0) & ~steps.terminated & (steps.next_state >= 0)
    linked = _linked(view, steps, idle)
    if autoreset:
        return linked
    if _look_false(view, steps, idle, linked):
        view.refuse(
            linked,
            roles.all("state")[0],
            "most episodes open like this one, with an unpaid step from where another ended; "
            "give autoreset=True to drop these steps as a vector environment's resets, or "
            "autoreset=False if they are real",
        )
    return none


def _linked(view: Episodes, steps: Steps, idle: Mask) -> Mask:
    """The `idle` first rows that start where an episode ended, with one row to each ending."""
    opening, ended = np.flatnonzero(view.first & idle), steps.next_state[view.last]
    endings = np.bincount(ended[ended >= 0], minlength=len(steps.states))
    opening = opening[endings[steps.state[opening]] > 0]
    # One that opens before any has ended, and in a state that resets lead to, is a true start.
    place = view(np.arange(len(idle)))
    early = place[opening] <= place[view.last].min()
    opening = opening[~(early & np.isin(steps.state[opening], steps.next_state[opening]))]
    state = pd.Series(steps.state[opening])
    linked = np.zeros(len(idle), bool)
    linked[opening] = state.groupby(state).cumcount(ascending=False) < endings[state]
    return linked


def _look_false(view: Episodes, steps: Steps, idle: Mask, linked: Mask) -> bool:
    """Whether half the episodes are linked, by steps that lead to starts and are unlike others."""
    state, first, count = steps.state, view.first, np.count_nonzero(linked)
    true_start = first & ~linked
    if count < np.count_nonzero(true_start) or not (linked & ~view.last).any():
        return False
    if not np.isin(state[true_start], steps.next_state[linked]).any() and (
        count < 3 or np.isin(state[true_start], state[linked]).any()
    ):
        return False

    n = len(steps.states)
    move = np.where(idle, state * n + steps.next_state, -1)
    moves, observed = np.unique(move[linked], return_counts=True)
    opened, later = (np.bincount(state[rows], minlength=n)[moves // n] for rows in (first, ~first))
    ratio = opened / np.maximum(later, 1)
    expected = _occurrences(moves, move[~first]) * ratio
    surplus = np.maximum(observed - expected - 2 * np.sqrt(expected * (1 + ratio)), 0)
    real = _occurrences(moves, move[true_start]) > 0
    return bool(surplus[~real].sum() > count / 10)


def _occurrences(wanted: Ints, among: Ints) -> Ints:
    return np.bincount(
        pd.Index(wanted).get_indexer(pd.Index(among)) + 1, minlength=len(wanted) + 1
    )[1:]
