"""A model from a table with a row for each outcome."""

from typing import Any

import numpy as np
import pandas as pd

import rlsim
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.sheet import Sheet
from rlsim_plugins.sources.model.terminal import never_paid, terminal_states

COLUMNS = ("state", "action", "next_state", "probability", "reward", "terminated")


def from_table(sheet: Sheet, named_terminal: Any) -> rlsim.Model:
    required = ("state", "next_state", "probability", "reward")
    now, after, chance, reward = (sheet.require(name, "the outcomes") for name in required)
    acting, ending = sheet.find("action"), sheet.find("terminated")
    for name in ("done", "terminal") if ending is None else ():
        if sheet.find(name) is not None:
            raise rlsim.InputError(f"{sheet.origin}: name the column {name!r} 'terminated'")
    sheet.load([at for at in (now, after, chance, reward, acting, ending) if at is not None])
    no_rows = np.zeros(len(sheet), bool)
    terminated = no_rows if ending is None else cells.flags(sheet, ending)
    states, state, next_state = labels.states(sheet, [now], [after], no_rows)
    cells.refuse_any(sheet, after, (next_state < 0) & ~terminated, "the label is missing")
    action, actions = (0, pd.Index([0])) if acting is None else labels.labels(sheet, acting)
    terminal = np.ones(len(states), bool)  # a state that is only ever entered as the end
    terminal[state] = terminal[next_state[~terminated]] = False
    terminal |= terminal_states(named_terminal, states, ordered=False)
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
