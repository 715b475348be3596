"""Finds rows that stand in a log twice, as where two exports overlap."""

import numpy as np
import pandas as pd

import rlsim
from rlsim import Mask
from rlsim_plugins.sheets import typed
from rlsim_plugins.sources.log.ordering import ByEpisode
from rlsim_plugins.sources.log.roles import Roles


def to_drop(view: ByEpisode, roles: Roles, asked: str | None) -> Mask:
    """The rows that repeat an earlier one of their episode, in `order` and in every other role."""
    if asked == "drop" and not roles.all("order"):
        raise rlsim.InputError("duplicates='drop' needs order, to tell a copy from a like step")
    repeats = np.zeros(len(view.rank), bool)
    if asked == "keep" or not view.tied.any():
        return repeats
    among = view.tied | np.roll(view.tied, -1)
    codes = {at: view(typed.coded(view.sheet[at])[0])[among] for at in roles.used}
    rows = pd.DataFrame(codes | {-1: view.rank[among]})
    repeats[among] = rows.duplicated()
    if asked == "drop":
        return repeats
    # A coarse order, such as the day, also ties rows, but most of those differ.
    if max(repeats.sum() / view.tied.sum(), rows.duplicated(keep=False).mean()) > 0.5:
        view.refuse(
            repeats,
            roles.all("order")[-1],
            "this row repeats an earlier one in every column that is used, as where two exports "
            "overlap; give duplicates='drop' to count such rows once, or duplicates='keep' if "
            "each is a step",
        )
    return np.zeros_like(repeats)
