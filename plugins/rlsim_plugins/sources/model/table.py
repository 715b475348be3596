"""A model from a table with a row for each outcome."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import cells, labels
from rlsim_plugins.sheets.doubts import Answer, Doubt
from rlsim_plugins.sheets.roles import Roles
from rlsim_plugins.sheets.sheet import SCREENED_ROWS, Sheet
from rlsim_plugins.sources.model.rewards import by_state, refuse_unpaid
from rlsim_plugins.sources.model.shortfall import model_of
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
    sheet: Sheet,
    given: Mapping[str, Any],
    named_terminal: Any,
    ignore: Any,
    paid: ByState | None,
    shortfall: str | None,
) -> rlsim.Model:
    """`given` names the column of each role. With `paid`, the table has no rewards of its own."""
    roles = Roles(sheet, {**given, "reward": 0} if paid else given, _REQUIRED)
    spare = roles.unused(ignore)
    if paid and sheet.find(given["reward"]) in spare:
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
    ends = terminal[state] | (terminal[next_state] & (next_state >= 0))
    _ask_about(roles, spare, ends if flags is None else None)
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
        return model_of(
            states,
            actions.to_numpy(),
            shortfall,
            state=state,
            action=action,
            next_state=np.where(next_state < 0, state, next_state),
            probability=probability,
            reward=rewards,
            terminated=terminated,
            terminal=terminal,
            on_arrival=paid is not None and paid.on_arrival,
        )
    except Doubt:
        raise
    except rlsim.InputError as error:
        raise rlsim.InputError(f"{sheet.origin}: {error}") from None


def _ask_about(roles: Roles, spare: list[int], ends: Mask | None) -> None:
    """Ask about the unused columns that have the shape of an ending or of a discount.

    `ends` marks the rows that end anyway, unless a `terminated` column settles which do.
    """
    sheet, doubts, tests = roles.sheet, {}, []
    top = sheet.take(spare, np.arange(min(SCREENED_ROWS, len(sheet))))
    spare = [at for at, column in zip(spare, top, strict=True) if _shape(column) is not None]
    for at, column in zip(spare, sheet.take(spare), strict=True):
        name, levels = sheet.names[at], _shape(column)
        if levels is None:
            continue
        if ((levels > 0) & (levels < 1)).any():
            doubts[name] = "discounts; if so, ignore it here, and give gamma where you solve or run"
        elif ends is not None and (
            (levels == 1)[~ends].any() or (np.isnan(levels).any() and not ends.any())
        ):
            doubts[name] = "the ends of episodes"
            codes, texts = cells.distinct(column)
            others = ["|".join(texts.drop(at)) for at in texts.index] if len(texts) > 2 else []
            tests += [(name, x, cells.passing(texts, x)[codes]) for x in (*texts, *others)]
    if not doubts:
        return

    def ignoring(names: list[str]) -> dict[str, Any]:
        """A shell would part a list, so several columns are ignored all at once."""
        given = roles.ignoring(names)
        return {"ignore": given if isinstance(given, str) else True} if names else {}

    answers = [Answer(ignoring(list(doubts)), "the model does not use them")]
    for name, value, rows in tests:
        keywords = {"terminated": f"{name}={value}"} | ignoring([x for x in doubts if x != name])
        answers.append(Answer(keywords, f"{rows.sum():,} of {len(rows):,} outcomes would end"))
    meanings = ", and ".join(f"the column {name!r} could hold {x}" for name, x in doubts.items())
    raise Doubt("columns", f"{sheet.origin}: {meanings}.", answers)


def _shape(column: "pd.Series[Any]") -> rlsim.Floats | None:
    """Flags or numbers from 0 to 1, with 0 for blanks; NaN for a status of a few words; or None."""
    codes, texts = cells.distinct(column if column.dtype != object else column.map(str, "ignore"))
    levels = cells.levels_or_zero(texts)
    if ((levels >= 0) & (levels <= 1)).all():
        return levels[codes]
    if len(texts) <= 4 and texts.str.fullmatch(r"[^\d\s]*").all():
        return np.where(codes == codes[0], 0, np.nan)
    return None
