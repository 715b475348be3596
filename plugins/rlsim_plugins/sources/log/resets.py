"""The false step of a vector environment.

Gymnasium resets a finished environment on its next step, which ignores the action and pays 0.
A log of every step thus opens each later episode with a step from where the last one ended.
"""

import numpy as np
import pandas as pd

from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sources.log.endings import Steps, flags_of
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode

_MOSTLY = 0.9
_FEW = 30


def false_steps(view: ByEpisode, roles: Roles, steps: Steps, reward: Floats) -> Mask:
    """The rows to drop. Unless the user has said, a log that seems to have them is refused."""
    autoreset, none = roles.options.autoreset, np.zeros_like(view.last)
    idle = (reward == 0) & ~steps.terminated & (steps.next_state >= 0)
    if autoreset is None and roles.all("next_state"):
        _ask_about_next_starts(view, steps)
    if autoreset is False or not (autoreset or (idle & view.first & ~view.last).any()):
        return none
    if roles.all("next_state"):
        truncated = flags_of(view, roles, "truncated")
        over = view.last if truncated is None else steps.terminated | truncated
        ended_in = np.where(over, steps.next_state, -1)
        follows_last_end = _starting_at_last_end(view, steps, ended_in)
        linked = _linked(view, steps, idle, ended_in, follows_last_end)
    else:  # only the rows at the very top, one for each environment, are known for true starts
        at_the_top = view.places < view.unsorted(view.first).argmin()
        linked, follows_last_end = (
            view.first & (reward == 0) & ~steps.terminated & ~at_the_top,
            none,
        )
        if not (autoreset or _lead_to_starts(view, roles, steps, linked, at_the_top)):
            return none
    if autoreset:
        return linked
    if _look_false(view, steps, idle, linked & idle, follows_last_end):
        problem = "most episodes open like this one, with an unpaid step that is unlike the others."
        resets = f"{np.count_nonzero(linked):,} such steps only reset a vector environment"
        answers = [answer(resets, autoreset=True), answer("they are real", autoreset=False)]
        raise Doubt("autoreset", view.where(linked, roles.all("state")[0], problem), answers)
    return none


def _ask_about_next_starts(view: ByEpisode, steps: Steps) -> None:
    """An environment that resets within the step gives the next start as a cut's next state."""
    cut = view.last & ~steps.terminated & (steps.next_state >= 0)
    n, going = len(steps.states), ~view.last
    to_start = (np.bincount(steps.state[view.first], minlength=n) > 0)[steps.next_state]
    if not cut.any() or to_start[cut].mean() < _MOSTLY:
        return
    seen, hits = (np.bincount(steps.state[rows], minlength=n) for rows in (going, going & to_start))
    usual = ((hits + 1) / (seen + 1))[steps.state[cut]]
    if to_start[cut].sum() - usual.sum() > 4 * np.sqrt(usual @ (1 - usual) + 1):
        text = (
            f"{view.sheet.origin}: cut episodes lead to where episodes start, unlike other steps."
        )
        answers = [
            answer("those states follow a reset", next_state=False),
            answer("they are real", autoreset=False),
        ]
        raise Doubt("autoreset", text, answers)


def _lead_to_starts(view: ByEpisode, roles: Roles, steps: Steps, linked: Mask, true: Mask) -> bool:
    """Whether nearly all flagged episodes open unpaid, and only then stand where `true` ones do."""
    has_flags = roles.all("terminated") or roles.all("truncated")
    if not has_flags or linked.sum() < _MOSTLY * np.count_nonzero(view.first & ~true):
        return False
    is_start = np.append(np.bincount(steps.state[true], minlength=len(steps.states)) > 0, False)
    return bool(is_start[steps.next_state[linked]].sum() > is_start[steps.state[linked]].sum())


def _starting_at_last_end(view: ByEpisode, steps: Steps, ended_in: Ints) -> Mask:
    """The first rows that start where their environment's previous episode seems to have ended.

    That is one row above, or one row for each environment above, or in the episode whose label
    comes just before: whichever holds most often.
    """
    opening, place = np.flatnonzero(view.first), view.places
    by_place = view.unsorted(ended_in)
    side_by_side = int(view.unsorted(view.first).argmin())
    before = [
        np.where(place[opening] >= lag, by_place[place[opening] - lag], -1)
        for lag in (1, side_by_side)
    ]
    by_rank = np.full(view.rank.max() + 2, -1)
    by_rank[view.rank[view.last] + 1] = ended_in[view.last]
    before.append(by_rank[view.rank[opening]])
    follows_last_end = np.zeros(len(place), bool)
    follows_last_end[opening] = max((ended == steps.state[opening] for ended in before), key=np.sum)
    return follows_last_end


def _linked(
    view: ByEpisode, steps: Steps, idle: Mask, ended_in: Ints, follows_last_end: Mask
) -> Mask:
    """The `idle` first rows that start where an episode ended, with one row to each ending."""
    opening = np.flatnonzero(view.first & idle)
    opening = opening[np.argsort(follows_last_end[opening], kind="stable")][::-1]
    state = pd.Series(steps.state[opening])
    endings = np.bincount(ended_in[ended_in >= 0], minlength=len(steps.states))
    linked = np.zeros(len(idle), bool)
    linked[opening] = state.groupby(state).cumcount() < endings[state]
    # Where the rows show the turns, those that miss their cue are the environments' true starts.
    return (
        linked & follows_last_end
        if follows_last_end[linked].sum() >= _MOSTLY * linked.sum()
        else linked
    )


def _look_false(
    view: ByEpisode, steps: Steps, idle: Mask, linked: Mask, follows_last_end: Mask
) -> bool:
    """Whether half the episodes are linked, and by steps that are unlike their states' others."""
    state, first, count = steps.state, view.first, np.count_nonzero(linked)
    true_start = first & ~linked
    if count < np.count_nonzero(true_start) or not (linked & ~view.last).any():
        return False
    if count < 3 and not np.isin(state[true_start], steps.next_state[linked]).any():
        return False
    # Some logs give the next episode's true start as the last next state.
    n = len(steps.states)
    opened, later = (np.bincount(state[rows], minlength=n) for rows in (first, ~first))
    only_starts = not later[opened > 0].any() and np.isin(state[true_start], state[linked]).any()
    if only_starts or (idle[first].all() and np.count_nonzero(opened) == 1):
        return False

    move = np.where(idle, state * n + steps.next_state, -1)
    moves, observed = np.unique(move[linked], return_counts=True)
    ratio = (opened / np.maximum(later, 1))[moves // n]
    expected = _occurrences(moves, move[~first]) * ratio
    margin = 2 * np.sqrt(expected * (1 + ratio)) + (expected > 0)
    surplus = np.maximum(observed - expected - margin, 0)
    surplus[_occurrences(moves, move[true_start]) > 0] = 0
    # Where many moves are seen only once, real first steps are as often new.
    novel = np.count_nonzero(np.bincount(pd.factorize(move[idle & ~first])[0]) == 1) / later.sum()
    chance = novel * np.count_nonzero(later[state[linked]])
    if not follows_last_end[linked].all():  # the links themselves may be chance
        chance = novel * count + 5
    elif count < _FEW:
        chance = 0
    return bool(surplus.sum() > count / 10 + chance)


def _occurrences(wanted: Ints, among: Ints) -> Ints:
    return np.bincount(
        pd.Index(wanted).get_indexer(pd.Index(among)) + 1, minlength=len(wanted) + 1
    )[1:]
