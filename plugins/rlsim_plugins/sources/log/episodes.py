"""Turns a log's rows into a recording, and says how they were read."""

from typing import NamedTuple

import attrs
import numpy as np

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.doubts import counted
from rlsim_plugins.sheets.sheet import Sheet
from rlsim_plugins.sources.log import arrivals, duplicates, endings, resets, weights
from rlsim_plugins.sources.log.deferred import Deferred
from rlsim_plugins.sources.log.extras import Layout
from rlsim_plugins.sources.log.ordering import episodes_of
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode


class Logged(NamedTuple):
    recording: rlsim.Recording
    names: list[str]
    """Of the state's columns, and then of the action's."""
    deferred: Deferred
    layout: Layout

    def repeated(self, copies: Ints, *, apart: bool) -> "Logged":
        """Each episode so many times."""
        marked = attrs.evolve(self.recording, extras={"paying": self.layout.paying})
        whole = marked.repeated(copies, apart=apart)
        layout = self.layout._replace(payers=whole.extras["paying"])
        return self._replace(recording=attrs.evolve(whole, extras={}), layout=layout)


def read(roles: Roles) -> tuple[Logged, Ints]:
    """The log, and how many episodes each of its own stands for."""
    sheet, options = roles.sheet, roles.options
    sheet.load(roles.used if roles.is_last is None else [*roles.used, roles.is_last])
    if options.newest_first:
        sheet.keep(slice(None, None, -1))
    view = episodes_of(roles)
    repeats = duplicates.to_drop(view, roles)
    alike = None
    if options.duplicates == "drop" and repeats.any():
        alike = view(sheet.places)[repeats], view(sheet.places)[np.roll(repeats, -1)]
    view = _without(repeats, view, roles)
    past = endings.past_the_end(view, roles)
    view = _without(past, view, roles)
    copies, steps = weights.copies(view, roles), endings.steps_of(view, roles)
    reward = view(roles.rewards(needed=False))
    if (false_steps := resets.false_steps(view, roles, steps, reward)).any():
        view = _without(false_steps, view, roles)  # so that states seen only there are no states
        copies, steps = weights.copies(view, roles), endings.steps_of(view, roles)
        reward = view(roles.rewards(needed=False))

    cut, bare = ~steps.terminated[view.last], arrivals.bare_rows(view, roles, steps, reward)
    if has_final_states := (steps.terminated & bare).any():
        steps = arrivals.ending_earlier(view, steps, bare)
    kept = (copies > 0) & ~(cut & options.drop_unfinished)
    is_step = ~bare if kept.all() else ~bare & kept.repeat(view.lengths)
    if not is_step.any():
        raise rlsim.InputError(f"{sheet.origin} has no complete step to learn from")
    needed = is_step
    unpaid = np.count_nonzero(np.nan_to_num(reward[bare])) * (options.reward_on == "departure")
    if options.reward_on == "arrival":
        reward, needed = np.roll(reward, -1), np.roll(is_step, 1)
    if (is_step & ~np.isfinite(reward)).any():
        roles.rewards(view.unsorted(needed))  # which refuses, and names the cell
    roles.refuse_unpassed(reward if is_step.all() else reward[is_step])
    recording = _recording(view, roles, steps, reward, is_step)
    if has_final_states:
        recording = arrivals.without_final_states(recording)

    repeated = copies[is_step[view.first]]
    n_steps = int(np.sum(repeated * np.diff(recording.bounds)))
    fate = "cut and dropped" if options.drop_unfinished else "cut"
    notes = [
        f"{counted(copies.sum(), 'episode')}, {counted(n_steps, 'step')}: "
        f"{copies[~cut].sum():,} terminated and {copies[cut].sum():,} {fate}, "
        f"{endings.rule(roles)}."
    ]
    is_unled = recording.columns["next_state"][recording.bounds[1:] - 1] < 0
    asides = {
        "Cut episodes whose last row is a step to an unknown state": repeated[is_unled].sum(),
        f"{'E' if has_final_states else 'Cut e'}pisodes whose last row only names a state": copies[
            bare[view.last] & kept
        ].sum(),
        "Episodes of one such row, which hold no step and are left out": copies[
            bare[view.first] & kept
        ].sum(),
        "Rows that tie in order with the one before, and stay after it": view.tied.sum(),
        "Duplicate rows dropped": repeats.sum(),
        "Rows dropped after the end of their episode": past.sum(),
        "Rewards on last rows that only name a state, other than 0, that are not counted": unpaid,
        "False steps dropped after an automatic reset": false_steps.sum(),
    }
    if not (roles.all("episode") or view.last.all()):
        notes.append("No column names the episodes, so each runs from one end flag to the next.")
    if options.reward_on == "arrival":
        notes.append("Each row's reward is for the step into it, so first rows' are not counted.")
    notes += [f"{aside}: {count:,}." for aside, count in asides.items() if count]
    columns = dict(recording.columns)
    probability = columns.pop("probability", None)
    names = [sheet.names[position] for role in ("state", "action") for position in roles.all(role)]
    recording = attrs.evolve(
        recording, columns=columns, probability=probability, notes=tuple(notes)
    )
    deferred = Deferred.of(view, roles, is_step, is_step & ~view.last & ~steps.terminated)
    ends_bare = bare[view.last]
    same = "state" if ends_bare.all() else "state-if-cut" if (ends_bare == cut).all() else None
    layout = Layout(sheet.index, view.rows, needed, alike, bare & ~needed, same)
    return Logged(recording, names, deferred, layout), repeated


def _without(rows: Mask, view: ByEpisode, roles: Roles) -> ByEpisode:
    if not rows.any():
        return view
    roles.sheet.keep(~view.unsorted(rows))
    return episodes_of(roles)


def _recording(
    view: ByEpisode, roles: Roles, steps: endings.Steps, reward: Floats, is_step: Mask
) -> rlsim.Recording:
    sheet, needed, terminated = view.sheet, view.unsorted(is_step), steps.terminated
    ends = is_step & (view.last | np.append(~is_step[1:], False))
    columns = {
        "state": steps.state,
        "reward": reward,
        "next_state": np.where(terminated, steps.state, steps.next_state),
        "terminated": terminated,
        "truncated": ends & ~terminated,
    }
    actions = None
    if (position := roles.one("action")) is not None:
        codes, found = labels.labels(sheet, position, needed)
        columns["action"], actions = view(codes), rlsim.States(found.to_numpy()).labels
    columns |= {name: view(column) for name, column in _ratios(sheet, roles, needed).items()}
    if not is_step.all():
        columns = {name: column[is_step] for name, column in columns.items()}
    return rlsim.Recording(
        columns=columns,
        states=steps.states,
        groups=_groups(view, roles)[ends],
        ranks=view.rank[ends],
        actions=actions,
    )


def _groups(view: ByEpisode, roles: Roles) -> Ints:
    if not (positions := roles.all("group")):
        return view.rank
    groups = view(labels.keys(view.sheet, positions))
    problem = "row {before} of the same episode is in another group"
    view.refuse(view.changes(groups), positions[0], problem)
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
            read[role] = np.where(needed, cells.shares(sheet, position, needed), 1.0)
            cells.refuse_any(sheet, position, ~allowed(read[role]), f"{{cell}} must be {problem}")  # type: ignore[no-untyped-call]
    if "target_probability" in read:
        if "probability" not in read or "rho" in read:
            raise rlsim.InputError(
                "target_probability needs a probability column, and no rho; give "
                "target_probability=False or rho=False if that column means something else"
            )
        read["rho"] = read.pop("target_probability") / read["probability"]
    return read
