"""Last rows that are no step, and only name the state in which the episode stops."""

import attrs
import numpy as np

import rlsim
from rlsim import Floats, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.doubts import Doubt, answer
from rlsim_plugins.sources.log.endings import Steps
from rlsim_plugins.sources.log.roles import Roles
from rlsim_plugins.sources.log.view import ByEpisode

_UNLIKELY = 0.05
_AS_STEPS = answer("last rows are steps", last_rows="step")
_AS_STATES = answer("last rows only name the final state", last_rows="state")
_AT_CUTS = answer("such rows only name the state at the cut", last_rows="state-if-cut")
_ON_ARRIVAL = answer("each row's reward is for reaching its state", reward_on="arrival")


def bare_rows(view: ByEpisode, roles: Roles, steps: Steps, reward: Floats) -> Mask:
    """The last rows that hold no step. `reward` holds each row's, or NaN."""
    asked = roles.options.last_rows
    if roles.options.reward_on == "arrival":
        if asked in ("step", "state-if-cut") or roles.all("next_state"):
            raise rlsim.InputError(
                "with reward_on='arrival' each row is an arrival and no step, so there is no "
                "last_rows='step' and no next_state; if the reward is for reaching next_state, "
                "leave reward_on out"
            )
        return view.last
    blank, idle = _blank_rewards(view, roles, reward), _idle_rows(view, roles, reward)
    if asked == "state" or (asked is None and _are_all_states(view, roles, reward, blank)):
        return view.last
    final = steps.terminated & (asked is None and bool(idle[steps.terminated].all()))
    unled: Mask = (steps.next_state < 0) & ~steps.terminated
    if asked == "state-if-cut":
        return unled
    if asked is None and roles.options.ends == "order" and unled.any():
        text = (
            f"{view.sheet.origin}: a row at the latest time may not show whether its episode ended."
        )
        raise Doubt("last_rows", text, [_AT_CUTS, answer("they all went on", last_rows="step")])
    if asked is None:
        if steps.terminated.any() and not final.any() and blank[view.last].all():
            raise Doubt(
                "last_rows", f"{view.sheet.origin}: no last row has a reward.", [_AS_STATES]
            )
        _ask_about_zeros(view, roles, steps, reward, unled & ~(idle | blank))
    return final | (unled & (idle | blank))


def _blank_rewards(view: ByEpisode, roles: Roles, reward: Floats) -> Mask:
    """A mistyped number is no blank, and nor is a column with no number at all."""
    blank = np.isnan(reward) & ~np.isnan(reward).all()
    if blank.any():
        codes, texts = cells.distinct(view.sheet[roles.all("reward")[0]].take(view.places[blank]))
        blank[blank] = ~texts.str.contains(r"\d|(?i:inf)").to_numpy()[codes]
    return blank


def _idle_rows(view: ByEpisode, roles: Roles, reward: Floats) -> Mask:
    """The last rows that have no action, and no reward of their own."""
    if (action := roles.one("action")) is None:
        return np.zeros_like(view.last)
    hints = [f"give {_AS_STATES} if {_AS_STATES.implies}", view.sheet.hints.get(action)]
    view.sheet.hints[action] = "; ".join(filter(None, hints))
    idle: Mask = view.last & ((np.nan_to_num(reward) == 0) | (not roles.has_reward_cells))
    if idle.any():
        idle &= view(labels.labels(view.sheet, action, needed=False)[0]) < 0
    return idle


def _are_all_states(view: ByEpisode, roles: Roles, reward: Floats, blank: Mask) -> bool:
    origin = view.sheet.origin
    if roles.is_last is not None and not roles.all("next_state"):
        is_unpaid = roles.each_step is not None or not np.nan_to_num(reward[view.last]).any()
        if blank[view.last].all() or (roles.is_rlds and is_unpaid):
            return True
        text = f"{origin} has the column 'is_last' of RLDS, whose last rows are no steps."
        raise Doubt("last_rows", text, [_AS_STATES, _ON_ARRIVAL, _AS_STEPS])
    if blank[view.first].all():
        raise Doubt("last_rows", f"{origin}: no first row has a reward.", [_ON_ARRIVAL])
    return False


def _ask_about_zeros(
    view: ByEpisode, roles: Roles, steps: Steps, reward: Floats, cut: Mask
) -> None:
    """On the `cut` last rows, rewards of 0 may stand for blanks."""
    if not (roles.has_reward_cells and cut.any()) or reward[cut].any():
        return
    going, n = ~view.last, len(steps.states)
    seen = np.maximum(np.bincount(steps.state[going], minlength=n), 1)
    paying = np.bincount(steps.state[going], reward[going] != 0, n) / seen
    if np.prod(1 - paying[steps.state[cut]]) < _UNLIKELY:
        problem = "every cut episode ends on a reward of 0, in states that otherwise pay."
        text = view.where(cut, roles.all("reward")[0], problem)
        raise Doubt("last_rows", text, [_AT_CUTS, _AS_STEPS])


def ending_earlier(view: ByEpisode, steps: Steps, bare: Mask) -> Steps:
    """An episode whose last row is `bare` terminates on the step into it, if it does at all."""
    earlier = np.roll(steps.terminated & bare & ~view.first, -1)
    return steps._replace(terminated=(steps.terminated & ~bare) | earlier)


def without_final_states(recording: rlsim.Recording) -> rlsim.Recording:
    """A state in which episodes only ever terminate has no value to learn."""
    state, after = recording.columns["state"], recording.columns["next_state"]
    is_kept = np.bincount(np.append(state, after[after >= 0]), minlength=len(recording.states)) > 0
    number = np.append(is_kept.cumsum() - 1, -1)
    columns = recording.columns | {"state": number[state], "next_state": number[after]}
    return attrs.evolve(recording, columns=columns, states=recording.states.select(is_kept))
