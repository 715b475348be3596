"""Decides how each episode ends."""

from typing import NamedTuple

import numpy as np

import rlsim
from rlsim import Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.doubts import Doubt, answer, counted
from rlsim_plugins.sources.log import flagged, unsaid
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode


class Steps(NamedTuple):
    states: rlsim.States
    state: Ints
    next_state: Ints
    """-1 where the log does not say, or where a row terminates in what is no state."""
    terminated: Mask


def steps_of(view: ByEpisode, roles: Roles) -> Steps:
    ends = roles.options.ends
    terminated, truncated = (flags_of(view, roles, role) for role in ("terminated", "truncated"))
    is_flagged = terminated is not None or (truncated is not None and truncated.any())
    if terminated is None:
        terminated = _unflagged(view, roles, truncated)
    else:
        terminated = _unless_cut(view, roles, terminated, truncated)
    steps = _steps(view, roles, terminated)
    if ends is None and is_flagged:
        unsaid.ask_beside_a_flag(view, roles, terminated[view.last])
    elif ends is None or ends == "next_state":
        is_final, blank = _stops(view, roles, steps)
        if ends == "next_state":
            return _by_next_state(view, roles, is_final & ~blank, blank)
        # Rows after the last flag need no word, since the log's own end has cut them.
        unsaid.ask_without_flags(view, roles, (is_final | ~terminated)[view.last], blank[view.last])
    return steps


def _stops(view: ByEpisode, roles: Roles, steps: Steps) -> tuple[Mask, Mask]:
    """The last rows that stop in a state that is never left, and those with no next state."""
    after = roles.all("next_state")
    blank = _unstated(view, after[0], view.last) if after else view.last
    if blank[view.last].all():  # an episode then stops in its last row's state
        stop, left, known = steps.state, steps.state[~view.last], view.last
    else:
        stop, left, known = steps.next_state, steps.state, ~blank
    is_left = np.append(np.bincount(left, minlength=len(steps.states)) > 0, False)
    return steps.terminated & known & ~is_left[stop], blank


def _unflagged(view: ByEpisode, roles: Roles, truncated: Mask | None) -> Mask:
    """With no `terminated` column, the last rows that nothing says were cut."""
    ends = roles.options.ends
    rows = view.last if truncated is None else view.last & ~truncated
    if not roles.all("episode") and (flags := flagged.end_flags(roles)) is not None:
        rows = rows & flags  # the rows after the last flag were cut by the log's own end
    if ends is None and "truncated" in roles.tests and not np.any(truncated):
        raise rlsim.InputError(
            f"{view.sheet.origin}: no row passes the test {roles.given['truncated']!r}; check its "
            "spelling, or give ends='terminated' if no episode was cut"
        )
    if ends in ("next_state", "order") and not roles.all(ends):
        raise rlsim.InputError(f"ends={ends!r} needs a column for {ends}")
    if ends == "order" and view.order is not None:
        rows = rows & (view.order < view.order.max())
    return rows & (ends != "truncated")


def _by_next_state(view: ByEpisode, roles: Roles, is_final: Mask, blank: Mask) -> Steps:
    position = roles.all("next_state")[0]
    if not is_final.any():
        problem = (
            "it is blank, and no episode reaches a state that is never left; in place of "
            "ends='next_state', give ends='truncated' if none has terminated, or "
            f"terminated={view.sheet.names[position] + '='!r} if only the blanks have"
        )
        view.refuse(blank, position, problem)
    return _steps(view, roles, is_final)


def _unstated(view: ByEpisode, position: int, rows: Mask) -> Mask:
    """Those of the rows that are blank in this column."""
    blank = view.unsorted(rows)
    codes, texts = cells.distinct(view.sheet[position][blank])
    blank[blank] = cells.blank(texts)[codes]
    return view(blank)


def past_the_end(view: ByEpisode, roles: Roles) -> Mask:
    """The rows that follow their episode's first `terminated` flag, if those are to be dropped."""
    if (found := roles.flags("terminated")) is None or not (view(found) & ~view.last).any():
        return np.zeros_like(view.last)
    flags = view(found)
    before = flags.cumsum() - flags
    past: Mask = before > before[view.first].repeat(view.lengths)
    if roles.options.after_end == "drop":
        return past
    if view.changes(flags).any() and flags[past].all():
        problem = "its episode was already terminated in row {before}, and the flag stays set."
        text = view.where(past, roles.all("terminated")[0], problem)
        dropped = f"{counted(int(past.sum()), 'such row')} would be left out"
        raise Doubt("ends", text, [answer(dropped, after_end="drop")])
    return np.zeros_like(past)


def flags_of(view: ByEpisode, roles: Roles, role: str) -> Mask | None:
    if (found := roles.flags(role)) is None:
        return None
    flags, position = view(found), roles.all(role)[0]
    if (early := flags & ~view.last).any():
        if not flags.all() and not view.changes(flags).any():  # it describes whole episodes
            return flags & view.last
        problem = (
            f"its episode was already {role} in row {{before}}; check that order runs forward in "
            "time, that no row stands twice, and that no two episodes share a label, as they may "
            "in several streams, whose column is then given as environment"
        )
        view.refuse(np.roll(early, 1), position, problem)
    return flags


def _unless_cut(view: ByEpisode, roles: Roles, terminated: Mask, truncated: Mask | None) -> Mask:
    """Where both flags are set, the episode terminated, unless `ends` says that it was cut."""
    ends = roles.options.ends
    if ends is not None and (truncated is None or ends in ("next_state", "order")):
        raise rlsim.InputError(
            f"{view.sheet.origin} has a column for terminated; leave out ends={ends!r}, or "
            "give terminated=False"
        )
    if "terminated" in roles.tests and not terminated.any():
        raise rlsim.InputError(
            f"{view.sheet.origin}: no row passes the test {roles.given['terminated']!r}; if "
            "every episode was cut, give terminated=False and ends='truncated'"
        )
    if truncated is None:
        return terminated
    if (
        ends is None
        and not roles.says_terminated
        and truncated.any()
        and terminated[truncated].all()
    ):
        count = f"{np.count_nonzero(truncated):,} episodes with both flags"
        raise Doubt(
            "ends",
            view.where(
                truncated, roles.all("terminated")[0], "it is set on every truncated row too."
            ),
            [
                answer(f"the {count} were cut", ends="truncated"),
                answer(f"the {count} terminated", ends="terminated"),
            ],
        )
    return terminated & ~truncated if ends == "truncated" else terminated


def _steps(view: ByEpisode, roles: Roles, terminated: Mask) -> Steps:
    after, last = roles.all("next_state"), view.last
    ignored = terminated | _unstated(view, after[0], last & ~terminated) if after else terminated
    states, state, stated = labels.states(
        view.sheet, roles.all("state"), after, view.unsorted(ignored)
    )
    state = view(state)
    next_state = np.roll(state, -1)
    next_state[last] = -1
    if after:
        stated = view(stated)
        view.refuse(
            ~last & (stated >= 0) & (stated != next_state),
            after[0],
            "it is not the state of row {after}, the next of its episode (rows may be missing, out "
            "of order, or of several streams, whose column is the environment)",
        )
        next_state[last] = stated[last]
    return Steps(states, state, next_state, terminated)


def rule(roles: Roles) -> str:
    """How the endings were read, for the user."""
    ends = roles.options.ends
    grounds = [
        f"the test {roles.given[role]!r}" if role in roles.tests else f"the column {name!r}"
        for role in ("terminated", "truncated")
        for name in (roles.sheet.names[position] for position in roles.all(role))
    ]
    grounds += [f"ends={ends!r}"] * (ends is not None)
    if not grounds:
        return "since no column says how they end (if any was cut, name a flag as terminated)"
    return f"by {' and '.join(grounds)}"
