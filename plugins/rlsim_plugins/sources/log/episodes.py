"""Puts a log's rows in order, checks that they form episodes, and decides how each one ends."""

from typing import NamedTuple

import attrs
import numpy as np
import pandas as pd

import rlsim
from rlsim import Array, Floats, Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.sheet import Sheet
from rlsim_plugins.sources.log.roles import Roles


class Logged(NamedTuple):
    recording: rlsim.Recording
    probability: Floats | None
    """Of each step's action, under the policy that took it."""
    cut: Mask
    """For each episode in the log, dropped ones too, whether it was cut."""


@attrs.frozen
class _Sorted:
    """A sheet whose rows are seen episode by episode."""

    sheet: Sheet
    rows: Ints | None
    """None where they already stand so."""

    def __call__(self, column: Array) -> Array:
        return column if self.rows is None else column[self.rows]

    def unsorted(self, mask: Mask) -> Mask:
        restored = mask.copy()
        if self.rows is not None:
            restored[self.rows] = mask
        return restored

    def refuse(self, faulty: Mask, position: int, problem: str) -> None:
        """`problem` may hold `{before}` and `{after}`, the neighbouring rows of the episode."""
        if faulty.any():
            at = int(faulty.argmax())
            near = self(np.arange(len(faulty)))[[at - 1, at, (at + 1) % len(faulty)]]
            before, after = self.sheet.row_number(near[0]), self.sheet.row_number(near[2])
            raise self.sheet.fault(near[1], position, problem.format(before=before, after=after))


def read(sheet: Sheet, roles: Roles, drop_unfinished: bool, cut_rows: str | None) -> Logged:
    sheet.load([*roles.used, *roles.maybe_order])
    rank = labels.keys(sheet, roles.all("episode"))
    view = _in_order(sheet, roles, rank)
    rank = view(rank)
    last = np.append(rank[1:] != rank[:-1], True)
    terminated = _terminated(view, roles, last)
    states, state, next_state = _states(view, roles, last, terminated)

    is_step = ~_only_name_the_state(view, roles, state, next_state, terminated, cut_rows)
    truncated = (last & ~terminated) | np.append(~is_step[1:] & ~last[:-1], False)
    cut = ~terminated[last]
    if drop_unfinished:
        is_step &= ~cut.repeat(np.diff(np.flatnonzero(last), prepend=-1))
    if not is_step.any():
        raise rlsim.InputError(f"{sheet.origin} has no complete step to learn from")

    needed = view.unsorted(is_step)
    columns = {
        "state": state,
        "reward": view(cells.numbers(sheet, roles.all("reward")[0], needed)),
        "next_state": next_state,
        "terminated": terminated,
        "truncated": truncated,
    }
    actions = None
    if (position := roles.one("action")) is not None:
        codes, found = labels.labels(sheet, position, needed)
        columns["action"], actions = view(codes), rlsim.States(found.to_numpy()).labels
    columns |= {name: view(column) for name, column in _ratios(sheet, roles, needed).items()}
    groups, ends = _groups(view, roles, rank, last), (terminated | truncated) & is_step
    if not is_step.all():
        columns = {name: column[is_step] for name, column in columns.items()}
    probability = columns.pop("probability", None)
    recording = rlsim.Recording(
        columns=columns, states=states, groups=groups[ends], ranks=rank[ends], actions=actions
    )
    return Logged(recording, probability, cut)


def _in_order(sheet: Sheet, roles: Roles, rank: Ints) -> _Sorted:
    """Episodes in order of first appearance; their rows by `order`, or else as they stand."""
    together = np.count_nonzero(rank[1:] != rank[:-1]) == rank.max()
    episode = rank if together and (rank[1:] >= rank[:-1]).all() else pd.factorize(rank)[0]
    grouped = _Sorted(sheet, None if together else _stable_order(episode))
    same = np.append(False, np.diff(grouped(episode)) == 0)

    def falls(key: Array) -> Mask:
        return np.append(False, same[1:] & (key[1:] < key[:-1]))

    position = roles.one("order")
    if position is None:
        for spare in roles.maybe_order:
            try:
                readings = cells.orders(sheet, spare)
            except rlsim.InputError:
                continue
            grouped.refuse(
                min((falls(grouped(key)) for key in readings), key=np.sum),
                spare,
                "it is lower than in row {before} of the same episode; give this column as order, "
                "or order=False if the rows stand in order",
            )
        return grouped

    keys = cells.orders(sheet, position)
    views = [
        _Sorted(sheet, _sorted_within(grouped(np.arange(len(key))), same, key))
        if falls(grouped(key)).any()
        else grouped
        for key in keys
    ]
    view, key = views[0], views[0](keys[0])
    if len(views) > 1:
        everything = np.arange(len(key))
        problem = "day and month could be either way round; write dates as 2024-01-31"
        view.refuse(view(everything) != views[1](everything), position, problem)
    repeated = same & np.append(False, key[1:] == key[:-1])
    view.refuse(repeated, position, "row {before} of the same episode has the same order")
    return view


@rlsim.kernel
def _stable_order(codes: Ints) -> Ints:
    """A counting sort, whose time is linear in the rows."""
    places = np.zeros(codes.max() + 2, np.int64)
    for code in codes:
        places[code + 1] += 1
    for code in range(1, len(places)):
        places[code] += places[code - 1]
    order = np.empty(len(codes), np.int64)
    for row, code in enumerate(codes):
        order[places[code]] = row
        places[code] += 1
    return order


def _sorted_within(rows: Ints, same: Mask, key: Array) -> Ints:
    ranks = pd.factorize(key, sort=True)[0]
    return rows[np.argsort((~same).cumsum() * (ranks.max() + 1) + ranks[rows], kind="stable")]


def _terminated(view: _Sorted, roles: Roles, last: Mask) -> Mask:
    flags = {}
    for role in ("terminated", "truncated"):
        if (position := roles.one(role)) is not None:
            flags[role] = view(cells.flags(view.sheet, position, roles.equal_to.get(role)))
            follows = np.append(False, (flags[role] & ~last)[:-1])
            view.refuse(follows, position, f"its episode was already {role} in row {{before}}")
    if "terminated" in flags:
        return flags["terminated"]
    return last & ~flags["truncated"] if flags else last


def _states(
    view: _Sorted, roles: Roles, last: Mask, terminated: Mask
) -> tuple[rlsim.States, Ints, Ints]:
    after = roles.all("next_state")
    states, state, stated = labels.states(
        view.sheet, roles.all("state"), after, view.unsorted(terminated)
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
    next_state[terminated] = state[terminated]
    return states, state, next_state


def _only_name_the_state(
    view: _Sorted, roles: Roles, state: Ints, next_state: Ints, terminated: Mask, asked: str | None
) -> Mask:
    """The last rows of cut episodes that hold no step, only the state at the cut."""
    unled: Mask = next_state < 0
    if asked == "state" or not unled.any():
        return unled
    position = roles.all("reward")[0]
    reward = view(cells.numbers(view.sheet, position, needed=False))
    bare: Mask = unled & np.isnan(reward)
    if asked is None and not reward[unled & ~bare].any():
        going = ~unled & ~terminated
        steps = np.bincount(state[going], minlength=state.max() + 1)
        paying = np.bincount(state[going], reward[going] != 0, len(steps)) / np.maximum(steps, 1)
        if np.prod(1 - paying[state[unled & ~bare]]) < 0.05:
            view.refuse(
                unled & ~bare,
                position,
                "every cut episode ends on a reward of 0, in states that otherwise pay; give "
                "cut_rows='state' if those rows only name the state at the cut, or "
                "cut_rows='step' if they are steps",
            )
    return bare


def _groups(view: _Sorted, roles: Roles, rank: Ints, last: Mask) -> Ints:
    if not (positions := roles.all("group")):
        return rank
    groups = view(labels.keys(view.sheet, positions))
    strays = np.append(False, (groups[1:] != groups[:-1]) & ~last[:-1])
    view.refuse(strays, positions[0], "row {before} of the same episode is in another group")
    return groups


def _ratios(sheet: Sheet, roles: Roles, needed: Mask) -> dict[str, Floats]:
    """`rho` where the log gives it, and `probability` for a target policy that is given later."""
    read = {}
    for role, allowed, problem in (
        ("probability", lambda p: (p > 0) & (p <= 1), "above 0 and at most 1"),
        ("target_probability", lambda p: (p >= 0) & (p <= 1), "from 0 to 1"),
        ("rho", lambda ratio: ratio >= 0, "0 or more"),
    ):
        if (position := roles.one(role)) is not None:
            read[role] = np.where(needed, cells.numbers(sheet, position, needed), 1.0)
            cells.refuse_any(sheet, position, ~allowed(read[role]), f"{{cell}} must be {problem}")  # type: ignore[no-untyped-call]
    if "target_probability" in read:
        if "probability" not in read or "rho" in read:
            raise rlsim.InputError("target_probability needs a probability column, and no rho")
        read["rho"] = read.pop("target_probability") / read["probability"]
    return read
