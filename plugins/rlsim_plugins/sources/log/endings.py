"""Decides how each episode ends, and refuses a log whose endings could be read two ways."""

from typing import NamedTuple

import numpy as np

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sources.log import unmapped
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles

_UNLIKELY = 0.05
_PILE = 20
"""So many endings at one time, and twice those at any other, are no accident."""


class Steps(NamedTuple):
    states: rlsim.States
    state: Ints
    next_state: Ints
    """-1 where the log does not say, or where a row terminates in what is no state."""
    terminated: Mask
    rule: str
    """How the endings were read, for the user."""


def steps_of(view: ByEpisode, roles: Roles, ends: str | None) -> Steps:
    terminated, truncated = (flags_of(view, roles, role) for role in ("terminated", "truncated"))
    if ends is None:
        unmapped.refuse_endings(view, roles, terminated, truncated)
    rule = _rule(view, roles, ends)
    if terminated is not None:
        return _steps(view, roles, _unless_cut(view, roles, terminated, truncated, ends), rule)

    unflagged = view.last if truncated is None else view.last & ~truncated
    if not roles.all("episode"):  # the rows after the last flag were cut by the log's own end
        unflagged = np.zeros_like(unflagged)
    if ends == "next_state" and not roles.all("next_state"):
        raise rlsim.InputError("ends='next_state' needs a next_state column")
    none_cut = truncated is None or not truncated.any()
    if ends is None and none_cut and "truncated" in roles.tests:
        raise rlsim.InputError(
            f"{view.sheet.origin}: no row passes the test {roles.given['truncated']!r}; check its "
            "spelling, or give ends='terminated' if no episode was cut"
        )
    if ends is None and none_cut and not roles.all("next_state"):
        _refuse_ending_with_the_log(view, roles)
    if ends == "order":
        if view.order is None:
            raise rlsim.InputError("ends='order' needs an order column")
        unflagged = unflagged & (view.order < view.order.max())
    steps = _steps(view, roles, unflagged & (ends != "truncated"), rule)
    if ends == "next_state" or (ends is None and truncated is None and roles.all("next_state")):
        return _by_next_state(view, roles, steps, asked=ends is not None)
    return steps


def _refuse_ending_with_the_log(view: ByEpisode, roles: Roles) -> None:
    """Episodes that began at many times, and pile up at the last one, were cut by the export."""
    if view.order is None or not roles.all("episode"):
        return
    began, ended = view.order[view.first], view.order[view.last]
    is_latest = ended == ended.max()
    earlier = np.unique(ended[~is_latest], return_counts=True)[1].max(initial=0)
    if is_latest.sum() >= max(_PILE, 2 * earlier) and len(np.unique(began[is_latest])) > 2:
        view.refuse(
            view.last & (view.order == ended.max()),
            roles.all("order")[-1],
            f"{is_latest.sum():,} episodes stop at this time, the latest in the log, as if they "
            "were still going on; give ends='order' and last_rows='state-if-cut' if they were, "
            "or else ends='terminated'",
        )


def _by_next_state(view: ByEpisode, roles: Roles, steps: Steps, *, asked: bool) -> Steps:
    """`steps` take every episode to terminate. Their last next states may say otherwise."""
    stops, position = steps.terminated, roles.all("next_state")[0]
    left = np.append(np.bincount(steps.state, minlength=len(steps.states)) > 0, False)
    could_go_on = stops & left[steps.next_state]
    blank = _unstated(view, position, stops & ~could_go_on)
    final = stops & ~could_go_on & ~blank
    test = f"terminated={view.sheet.names[position] + '='!r} if only the blanks have"
    if asked:
        if not final.any():
            problem = (
                "it is blank, and no episode reaches a state that is never left; in place of "
                f"ends='next_state', give ends='truncated' if none has terminated, or {test}"
            )
            view.refuse(blank, position, problem)
        return _steps(view, roles, final, steps.rule)
    remedy = (
        "and no flag says why; give ends='terminated' or ends='truncated' for every episode, or "
        "ends='next_state' if only those that reach a state that is never left have terminated"
    ) + f", or {test}" * bool(blank.any())
    problem = f"the episode stops in a state that other rows leave, {remedy}"
    view.refuse(could_go_on, position, problem)
    if final.any():
        view.refuse(blank, position, f"it is blank though other episodes name their end, {remedy}")
    return steps


def _unstated(view: ByEpisode, position: int, rows: Mask) -> Mask:
    """Those of the rows that are blank in this column."""
    blank = view.unsorted(rows)
    codes, texts = cells.distinct(view.sheet[position][blank])
    blank[blank] = cells.blank(texts)[codes]
    return view(blank)


def bare_rows(
    view: ByEpisode, roles: Roles, steps: Steps, reward: Floats, asked: str | None
) -> Mask:
    """The last rows of cut episodes that hold no step, only the state at the cut."""
    unled: Mask = (steps.next_state < 0) & ~steps.terminated
    if asked == "state-if-cut" or not unled.any():
        return unled
    if not roles.has_reward_cells:
        return np.zeros_like(unled)
    sheet, position = view.sheet, roles.all("reward")[0]
    bare = unled & np.isnan(reward)
    if bare.any():  # a mistyped number is no blank, and is refused later
        codes, texts = cells.distinct(sheet[position][view.unsorted(bare)])
        mistyped = view.unsorted(bare)
        mistyped[mistyped] = texts.str.contains(r"\d|(?i:inf)").to_numpy()[codes]
        bare &= ~view(mistyped)
    if (action := roles.one("action")) is not None:
        bare |= unled & (reward == 0) & view(labels.labels(sheet, action, needed=False)[0] < 0)
    paid = unled & ~bare
    if asked is None and not reward[paid].any():
        going, n = ~unled & ~steps.terminated, len(steps.states)
        seen = np.maximum(np.bincount(steps.state[going], minlength=n), 1)
        paying = np.bincount(steps.state[going], reward[going] != 0, n) / seen
        if np.prod(1 - paying[steps.state[paid]]) < _UNLIKELY:
            view.refuse(
                paid,
                position,
                "every cut episode ends on a reward of 0, in states that otherwise pay; give "
                "last_rows='state-if-cut' if those rows only name the state at the cut, or "
                "last_rows='step' if they are steps",
            )
    return bare


def flags_of(view: ByEpisode, roles: Roles, role: str) -> Mask | None:
    if (found := roles.flags(role)) is None:
        return None
    flags, position = view(found), roles.all(role)[0]
    if (early := flags & ~view.last).any():
        if not flags.all() and not view.changes(flags).any():  # it describes whole episodes
            return flags & view.last
        problem = (
            f"its episode was already {role} in row {{before}}; check that order runs forward in "
            "time, that no row stands twice, and that no two episodes share a label"
        )
        view.refuse(np.roll(early, 1), position, problem)
    return flags


def _unless_cut(
    view: ByEpisode, roles: Roles, terminated: Mask, truncated: Mask | None, ends: str | None
) -> Mask:
    """Where both flags are set, the episode terminated, unless `ends` says that it was cut."""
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
    if ends is None and not roles.says_terminated and terminated[truncated].all():
        view.refuse(
            truncated,
            roles.all("terminated")[0],
            "it is set on every truncated row too; give ends='truncated' if those episodes were "
            "cut, or ends='terminated' if they terminated",
        )
    return terminated & ~truncated if ends == "truncated" else terminated


def _steps(view: ByEpisode, roles: Roles, terminated: Mask, rule: str) -> Steps:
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
            "it is not the state of row {after}, the next of its episode",
        )
        next_state[last] = stated[last]
    return Steps(states, state, next_state, terminated, rule)


def _rule(view: ByEpisode, roles: Roles, ends: str | None) -> str:
    grounds = [
        f"the test {roles.given[role]!r}" if role in roles.tests else f"the column {name!r}"
        for role in ("terminated", "truncated")
        for name in (view.sheet.names[position] for position in roles.all(role))
    ]
    grounds += [f"ends={ends!r}"] * (ends is not None)
    if not grounds:
        return "since no column says how they end (if they were cut, give ends='truncated')"
    return f"by {' and '.join(grounds)}"
