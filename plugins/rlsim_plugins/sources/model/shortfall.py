"""Probabilities that sum to less than 1, by rounding or because a way out was left out."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rlsim
from rlsim import Floats, Ints, Mask
from rlsim_plugins.sheets import rounding
from rlsim_plugins.sheets.doubts import Doubt, answer

_MATERIAL = 0.025
"""The share of the episodes that must be at stake, for the two readings to differ."""
_FEWEST_STEPS, _MOST_STEPS, _WORK = 100, 10_000, 200_000_000


def model_of(
    states: rlsim.States,
    actions: rlsim.Array,
    shortfall: str | None,
    *,
    terminal: Mask,
    start: Any = None,
    on_arrival: bool = False,
    **given: Any,
) -> rlsim.Model:
    """As `Model.from_outcomes`, from probabilities that may be rounded or in percent."""
    columns = dict(zip(given, np.broadcast_arrays(*given.values()), strict=True))
    if terminal.any():
        columns = {name: column[~terminal[given["state"]]] for name, column in columns.items()}
    pair, chances = columns["state"] * len(actions) + columns["action"], columns["probability"]
    lacking = np.zeros(len(states) * len(actions))
    if chances.dtype.kind in "biuf":
        chances = rounding.as_shares(chances.astype(float), pair)
        totals = np.bincount(pair, chances, len(lacking))
        lacking = np.where((totals > 0) & (np.abs(totals - 1) > rounding.TOLERANCE), 1 - totals, 0)
        columns["probability"] = rounding.normalised(chances, pair)
    if shortfall == "ending":
        columns["probability"] = np.where(lacking[pair] > 0, chances, columns["probability"])
        endings = _endings(columns, pair, lacking, on_arrival)
        columns = {name: np.append(column, endings[name]) for name, column in columns.items()}
    try:
        model = rlsim.Model.from_outcomes(
            states, actions, **columns, terminal=terminal, start=start
        )
    except rlsim.InputError as error:
        if "probabilities sum to 0." not in str(error):
            raise
        raise rlsim.InputError(
            f"{error}; if the rest is a way out, give shortfall='ending'"
        ) from None
    # Rounding errs both ways, so rows that pass 1 explain those that fall short.
    if shortfall is None and np.count_nonzero(lacking > 0) > 2 * np.count_nonzero(lacking < 0):
        _ask(model, np.where(_is_even(pair, chances, len(lacking)), 0.0, lacking.clip(0)))
    return model


def _endings(
    columns: dict[str, Any], pair: Ints, lacking: Floats, on_arrival: bool
) -> dict[str, Any]:
    """One more outcome for each short row. It pays what the others pay, if they all pay alike."""
    short = np.flatnonzero((lacking[pair] > 0) & (columns["probability"] > 0))
    rewards = pd.Series(columns["reward"][short]).groupby(pair[short])
    example = short[np.unique(pair[short], return_index=True)[1]]
    is_common = (rewards.min() == rewards.max()).to_numpy() & (not on_arrival)
    return {
        "state": columns["state"][example],
        "action": columns["action"][example],
        "next_state": columns["state"][example],
        "probability": lacking[pair[example]],
        "reward": np.where(is_common, columns["reward"][example], 0.0),
        "terminated": np.ones(len(example), bool),
    }


def _is_even(pair: Ints, chances: Floats, size: int) -> Mask:
    """The rows that are split evenly, such as three of 0.33. A lone 0.9999 is no split."""
    terms, total, squares = (np.bincount(pair, x, size) for x in (chances > 0, chances, chances**2))
    return np.asarray(np.isclose(squares * terms, total**2) & (terms > 1))


def _ask(model: rlsim.Model, lacking: Floats) -> None:
    """Ask if, under some policy, many episodes would leave by what is `lacking`."""
    n, going = len(model.states), ~model.terminated
    entries = model.probability[going], (model.pair[going], model.next_state[going])
    moves = sparse.csr_array(entries, (len(lacking), n))
    is_left = np.bincount(model.state, model.next_state != model.state, n) > 0
    has_ends = model.terminated.any() or not is_left.all()
    goes_on = is_left | (np.bincount(model.state, model.reward != 0, n) > 0)
    lacking = lacking * goes_on.repeat(len(model.actions))  # to stay unpaid is as good as to end
    steps = np.clip(_WORK // len(going), _FEWEST_STEPS, _MOST_STEPS) if has_ends else _FEWEST_STEPS
    lost = np.zeros(n)
    for _ in range(steps):
        before, lost = lost, (lacking + (1 - lacking) * (moves @ lost)).reshape(n, -1).max(axis=1)
        if lost.max() > _MATERIAL:
            break
        if (lost - before).max() < _MATERIAL / _MOST_STEPS / 100:
            return
    else:
        return
    worst = int(lacking.argmax())
    raise Doubt(
        "shortfall",
        f"{model.name(*divmod(worst, len(model.actions)))}: probabilities sum to "
        f"{1 - lacking[worst]:.9g}, not 1. Over many steps that matters.",
        [
            answer("each short row is scaled up to 1", shortfall="rounding"),
            answer("what a row lacks is a chance of ending", shortfall="ending"),
        ],
    )
