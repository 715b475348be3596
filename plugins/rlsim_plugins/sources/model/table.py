"""A model from a table with a row for each outcome."""

from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet
from rlsim_plugins.sources.model.terminal import never_paid, terminal_states

COLUMNS = ("state", "action", "next_state", "probability", "reward", "terminated")


def from_table(sheet: Sheet, named_terminal: Any, ignore: Any) -> rlsim.Model:
    required = ("state", "next_state", "probability", "reward")
    now, after, chance, reward = (sheet.require(name, "the outcomes") for name in required)
    acting, ending = sheet.find("action"), sheet.find("terminated")
    used = [at for at in (now, after, chance, reward, acting, ending) if at is not None]
    sheet.load(used)
    no_rows = np.zeros(len(sheet), bool)
    terminated = no_rows if ending is None else cells.flags(sheet, ending)
    states, state, next_state = labels.states(sheet, [now], [after], no_rows)
    action, actions = (0, pd.Index([0])) if acting is None else labels.labels(sheet, acting)
    terminal = np.ones(len(states), bool)  # a state that is only ever entered as the end
    terminal[state] = terminal[next_state[~terminated & (next_state >= 0)]] = False
    terminal |= terminal_states(named_terminal, states, ordered=False)
    used += [sheet.require(name, "ignore") for name in np.ravel(ignore).tolist()]
    ends = terminal[state] | (terminal[next_state] & (next_state >= 0))
    _refuse_meaningful(sheet, used, ends if ending is None else None)
    cells.refuse_any(sheet, after, (next_state < 0) & ~terminated, "the label is missing")
    probability, rewards = cells.numbers(sheet, chance), cells.numbers(sheet, reward)
    cells.refuse_any(
        sheet,
        reward,
        never_paid(rewards, terminal[state]),
        "a terminal state is never left, so this is never paid; make it 0, or pay it in the rows "
        "that enter that state",
    )
    try:
        return rlsim.Model.from_outcomes(
            states,
            actions.to_numpy(),
            state=state,
            action=action,
            next_state=np.where(next_state < 0, state, next_state),
            probability=probability,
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
            meaning = "the ends of episodes; make it a column 'terminated' of true and false, or"
        else:
            continue
        raise rlsim.InputError(
            f"{sheet.origin}: the column {name!r} could hold {meaning} give ignore={name!r}"
        )


def _shape(column: "pd.Series[Any]") -> rlsim.Floats | None:
    """Flags or numbers from 0 to 1, with 0 for blanks; NaN for a status of two words; or None."""
    codes, texts = cells.distinct(column if column.dtype != object else column.map(str, "ignore"))
    levels = np.where(texts == "", 0, cells.levels(texts))
    if ((levels >= 0) & (levels <= 1)).all():
        return levels[codes]
    if len(texts) <= 2 and texts.str.fullmatch(r"[^\d\s]*").all():
        return np.where(codes == codes[0], 0, np.nan)
    return None
