"""A model from a table with a row for each outcome."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import cells, labels, rounding
from rlsim_plugins.sheets.roles import Roles
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet
from rlsim_plugins.sources.model.rewards import by_state, refuse_unpaid
from rlsim_plugins.sources.model.terminal import never_paid, terminal_states

ROLES = ("state", "action", "next_state", "probability", "reward", "terminated")
_REQUIRED = ("state", "next_state", "probability", "reward")


class ByState(NamedTuple):
    """Rewards that are given beside the table."""

    rewards: Any
    on_arrival: bool

    def of_outcomes(self, states: rlsim.States, terminal: Mask, state: Ints, after: Ints) -> Floats:
        if not (rlsim.has_labels(self.rewards) or np.isscalar(self.rewards)):
            raise rlsim.InputError("beside a table, rewards must be one number, or be by label")
        each = by_state(self.rewards, states)
        if self.on_arrival:
            return np.where(after < 0, 0.0, each[after])
        refuse_unpaid(
            np.flatnonzero(terminal & (np.nan_to_num(each) != 0) & (np.ptp(each) != 0)), states
        )
        return each[state]


def from_table(
    sheet: Sheet, given: Mapping[str, Any], named_terminal: Any, ignore: Any, paid: ByState | None
) -> rlsim.Model:
    """`given` names the column of each role. With `paid`, the table has no rewards of its own."""
    roles = Roles(sheet, {**given, "reward": 0} if paid else given, _REQUIRED)
    if paid and sheet.find(given["reward"]) is not None and given["reward"] not in np.ravel(ignore):
        raise rlsim.InputError("a table of outcomes already says what rewards would")
    sheet.load(roles.used)
    no_rows, after = np.zeros(len(sheet), bool), roles.all("next_state")
    flags = roles.flags("terminated")
    terminated = no_rows if flags is None else flags
    states, state, next_state = labels.states(sheet, roles.all("state"), after, no_rows)
    acting = roles.one("action")
    action, actions = (0, pd.Index([0])) if acting is None else labels.labels(sheet, acting)
    terminal = np.ones(len(states), bool)  # a state that is only ever entered as the end
    terminal[state] = terminal[next_state[~terminated & (next_state >= 0)]] = False
    terminal |= terminal_states(named_terminal, states, ordered=False)
    used = roles.used + [sheet.require(name, "ignore") for name in np.ravel(ignore).tolist()]
    ends = terminal[state] | (terminal[next_state] & (next_state >= 0))
    _refuse_meaningful(sheet, used, ends if flags is None else None)
    cells.refuse_any(sheet, after[0], (next_state < 0) & ~terminated, "the label is missing")
    probability = cells.shares(sheet, roles.all("probability")[0])
    rewards = paid.of_outcomes(states, terminal, state, next_state) if paid else roles.rewards()
    if roles.each_step is None:
        cells.refuse_any(
            sheet,
            roles.all("reward")[0],
            never_paid(rewards, terminal[state]),
            "a terminal state is never left, so this is never paid; make it 0, or pay it in the "
            "rows that enter that state, as a test of next_state does",
        )
    try:
        return rlsim.Model.from_outcomes(
            states,
            actions.to_numpy(),
            state=state,
            action=action,
            next_state=np.where(next_state < 0, state, next_state),
            probability=rounding.normalised(
                probability, state * len(actions) + action, may_leak=True
            ),
            reward=rewards,
            terminated=terminated,
            terminal=terminal,
        )
    except rlsim.InputError as error:
        raise rlsim.InputError(f"{sheet.origin}: {error}") from None


def _refuse_meaningful(sheet: Sheet, used: list[int], ends: rlsim.Mask | None) -> None:
    """Refuse another column that has the shape of an ending or of a discount.

    `ends` marks the rows that end anyway, unless a `terminated` column settles which do.
    """
    others = [at for at, name in enumerate(sheet.names) if name and at not in used]
    for limit in (SCREENED_ROWS, None):  # so that most columns are never read in full
        found = sheet.peek(others, limit) if others else pd.DataFrame()
        shapes = {at: _shape(found[at]) for at in others}
        others = [at for at, shape in shapes.items() if shape is not None]
    for at in others:
        name, levels = sheet.names[at], shapes[at]
        assert levels is not None
        if ((levels > 0) & (levels < 1)).any():
            meaning = "discounts, which a model does not take; give gamma in their place, and"
        elif ends is not None and (
            (levels == 1)[~ends].any() or (np.isnan(levels).any() and not ends.any())
        ):
            meaning = "the ends of episodes, or actions; give it as terminated or action, or"
        else:
            continue
        raise rlsim.InputError(
            f"{sheet.origin}: the column {name!r} could hold {meaning} give ignore={name!r}"
        )


def _shape(column: "pd.Series[Any]") -> rlsim.Floats | None:
    """Flags or numbers from 0 to 1, with 0 for blanks; NaN for a status of two words; or None."""
    codes, texts = cells.distinct(column if column.dtype != object else column.map(str, "ignore"))
    levels = cells.levels_or_zero(texts)
    if ((levels >= 0) & (levels <= 1)).all():
        return levels[codes]
    if len(texts) <= 2 and texts.str.fullmatch(r"[^\d\s]*").all():
        return np.where(codes == codes[0], 0, np.nan)
    return None
